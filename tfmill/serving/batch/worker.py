"""Asks a model about one part of the files or records. This is what runs on Beam's workers."""

import contextlib
import gzip
import itertools
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, NamedTuple, cast

import numpy as np

from tfmill.base import InputError, Unreadable, text
from tfmill.config.settings import Data
from tfmill.data.formats import record_features, record_pictures
from tfmill.data.formats.record_pictures import Picture
from tfmill.io import example_proto, files, tfrecord
from tfmill.io.example_proto import Features
from tfmill.io.savedmodel.session import Misfit, SavedModelSession
from tfmill.modalities.image.image_spec import remembered_bits
from tfmill.serving import predictor
from tfmill.tasks.model import Model
from tfmill.tasks.prediction import Prediction

_RECORDS, _RECORD_BYTES = 128, 2**21  # at once
_PROBED = 64
Answered = Iterator[Prediction]  # each with its `path`


class _Request(NamedTuple):
    about: Prediction  # its path, and its id if it has one
    record: bytes  # as the model takes it


@dataclass(frozen=True)
class BatchPredictor:
    model: SavedModelSession
    serving: Model[Any, Any]
    root: str
    answer_files: str  # the folder for answers that are files
    data: Data  # for how records hold their images

    def about_files(self, entries: Sequence[Sequence[str]]) -> Answered:
        """Each entry is a file's name, and that of its answer if that is a file."""
        found = [f"{self.root}/{name}" for name, _ in entries]
        targets = [self._out(out) for _, out in entries] if self.serving.WRITES_FILES else None
        for (name, _), answer in zip(
            entries, predictor.Predictor(self.serving, self.model).predict(found, targets), strict=True
        ):
            yield {"path": text.encodable(name), **answer}

    def about_records(self, name: str) -> Answered:
        """A damaged file keeps the answers for the records before the damage, and gets an error for the rest."""
        file, shown, batch = f"{self.root}/{name}", text.encodable(name), list[_Request]()
        size, problem = 0, "the file holds no records"
        try:
            picture = self._picture(file, shown)
            for row, payload in enumerate(_payloads(file)):
                about, problem = Prediction(path=f"{shown}#{row}"), ""
                try:
                    about |= _id_of(features := example_proto.parse(payload))
                    batch.append(_Request(about, self._raw(picture, features) if picture else payload))
                    size += len(batch[-1].record)
                except Unreadable as reason:
                    yield about | {"error": str(reason)}
                if len(batch) == _RECORDS or size >= _RECORD_BYTES:
                    yield from self._ask(batch)
                    batch, size = [], 0
        except (Unreadable, InputError) as damage:
            problem = str(damage)
        yield from self._ask(batch)
        if problem:
            yield {"path": shown, "error": problem}

    def _picture(self, file: str, shown: str) -> Picture | None:
        """How this file's records hold their images, if the task has any. data.input counts if they have it too."""
        probes: list[Features] = []
        with contextlib.suppress(Unreadable):  # the second reading will say so
            probes += map(example_proto.parse, itertools.islice(_payloads(file), _PROBED))
        if not (probes and self._bits):
            return None
        keys = record_features.choose_input(
            probes, self.data if any(self.data.input in one for one in probes) else Data(), shown
        )
        having = [one for one in probes if record_features.first(one, keys)]
        return record_pictures.picture(having, keys, self.data, shown, is_target=False)

    def _raw(self, picture: Picture, features: Features) -> bytes:
        if not record_features.first(features, picture.keys):
            raise Unreadable("the record has no image")
        pixels = picture.read(features, self._bits or 16).values
        sides = dict(zip(("height", "width", "channels"), pixels.shape, strict=True))
        return example_proto.serialize({"image": pixels.tobytes(), **sides})

    def _ask(self, batch: Sequence[_Request]) -> Answered:
        if not batch:
            return
        try:
            outputs = self.model("examples", {"examples": np.array([one.record for one in batch], object)})
            answers = self.serving.predictions(
                outputs, [self._out(str(one.about["path"]).replace("#", "/")) for one in batch]
            )
        except Unreadable as reason:
            if len(batch) > 1:  # to find the one at fault
                yield from (answer for one in batch for answer in self._ask([one]))
                return
            answers = [{"error": "it lacks the model's input" if isinstance(reason, Misfit) else str(reason)}]
        yield from (one.about | predictor.finite(answer) for one, answer in zip(batch, answers, strict=True))

    @property
    def _bits(self) -> int | None:
        return remembered_bits(self.serving.spec.input)

    def _out(self, name: str) -> Path:
        return files.path(self.answer_files) / name


def _id_of(features: Features) -> Prediction:
    """What a record calls itself."""
    if not (own := record_features.first(features, ("source", "id", "image/filename", "filename"))):
        return {}
    return {"id": text.encodable(own[0].decode(errors="replace") if isinstance(own[0], bytes) else str(own[0]))}


def _payloads(file: str) -> Iterator[bytes]:
    """Of a plain or gzipped file, one at a time."""
    try:
        with contextlib.ExitStack() as stack:
            stream: IO[bytes] = stack.enter_context(files.reading(file))
            head = stream.read(tfrecord.HEADER)
            stream.seek(0)
            if head.startswith(b"\x1f\x8b") and not tfrecord.starts(head):
                stream = cast(IO[bytes], stack.enter_context(gzip.GzipFile(fileobj=stream)))
            yield from (payload for _, payload in tfrecord.records(stream))
    except (tfrecord.Damaged, OSError, EOFError, zlib.error) as error:
        raise Unreadable(str(error)) from error
