"""Asks a model about one part of the files or records. This is what runs on Beam's workers."""

import contextlib
import gzip
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, cast

import numpy as np
import tensorflow as tf

from tfmill.core.base import Unreadable, files, text
from tfmill.core.formats import example_proto, tfrecord
from tfmill.core.formats.served import Served
from tfmill.core.sources.record_pictures import Picture
from tfmill.core.tasks.serving import Answer, Serving

_FILES, _RECORDS, _RECORD_BYTES = 128, 128, 2**21  # at once
Answered = Iterator[Answer]  # each with its `path`


@dataclass(frozen=True)
class Asker:
    model: Served
    serving: Serving[Any]
    root: str
    answer_files: str  # the folder for answers that are files
    picture: Picture | None = None  # how records hold their pictures, if the task has any

    def about_files(self, entries: Sequence[Sequence[str]]) -> Answered:
        """Each entry is a file's name, and that of its answer if that is a file."""
        for start in range(0, len(entries), _FILES):
            names, outs = zip(*entries[start : start + _FILES], strict=True)
            found, targets = [f"{self.root}/{name}" for name in names], [self._out(name) for name in outs]
            answers = self.serving.predict_all(self.model, found, targets)
            yield from ({"path": text.clean(name), **answer} for name, answer in zip(names, answers, strict=True))

    def about_records(self, name: str) -> Answered:
        """A damaged file keeps the answers for the records before the damage, and gets an error for the rest."""
        rows, batch, size = 0, list[tuple[str, dict[str, str], bytes]](), 0
        try:
            for payload in payloads(f"{self.root}/{name}"):
                path, rows = f"{text.clean(name)}#{rows}", rows + 1
                try:
                    batch.append((path, *self._request(payload)))
                    size += len(batch[-1][2])
                except Unreadable as reason:
                    yield {"path": path, "error": str(reason)}
                if len(batch) == _RECORDS or size >= _RECORD_BYTES:
                    yield from self._ask(batch)
                    batch, size = [], 0
            problem = "" if rows else "the file holds no records"
        except Unreadable as damage:
            problem = str(damage)
        yield from self._ask(batch)
        if problem:
            yield {"path": text.clean(name), "error": problem}

    def _request(self, payload: bytes) -> tuple[dict[str, str], bytes]:
        """What the record calls itself, and the record as the model takes it."""
        features = example_proto.parse(payload)
        (own, *_) = next(
            (features[key] for key in ("source", "id", "image/filename", "filename") if features.get(key)), [""]
        )
        known_as = (
            {"id": text.clean(own.decode(errors="replace") if isinstance(own, bytes) else str(own))}
            if own != ""
            else {}
        )
        if not self.picture:
            return known_as, payload
        pixels = self.picture.read(features, self.serving.layout.picture_bits() or 16).values
        sides = dict(zip(("height", "width", "channels"), pixels.shape, strict=True))
        return known_as, example_proto.serialize({"image": pixels.tobytes(), **sides})

    def _ask(self, batch: Sequence[tuple[str, dict[str, str], bytes]]) -> Answered:
        if not batch:
            return
        paths, names, records = zip(*batch, strict=True)
        try:
            outputs = self.model("examples", {"examples": np.array(records, object)})
            answers = self.serving.answers(outputs, [self._out(path.replace("#", "/")) for path in paths])
        except (Unreadable, tf.errors.InvalidArgumentError) as reason:
            if len(batch) > 1:  # to find the one at fault
                yield from (answer for one in batch for answer in self._ask([one]))
                return
            answers = [{"error": str(reason) if isinstance(reason, Unreadable) else "it lacks the model's input"}]
        yield from ({"path": path, **name, **answer} for path, name, answer in zip(paths, names, answers, strict=True))

    def _out(self, name: str) -> Path:
        return files.path(self.answer_files) / name


def payloads(file: str) -> Iterator[bytes]:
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
