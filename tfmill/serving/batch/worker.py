"""Predicts for one part of the files or records. This is what runs on Beam's workers."""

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
from tfmill.data.formats import record_features
from tfmill.io import example_proto, files, tfrecord
from tfmill.io.example_proto import Features
from tfmill.io.savedmodel.session import InvalidFeed
from tfmill.modalities.modality import RunSignature
from tfmill.serving import predictor
from tfmill.serving.batch import record_adapters
from tfmill.tasks.model import Model
from tfmill.tasks.prediction import Prediction

_BATCH_RECORDS = 128
_BATCH_BYTES = 2**21
_PROBED_RECORDS = 64  # from which an adapter learns how a file's records hold their input
_ID_FEATURES = ("source", "id", "image/filename", "filename")
_GZIP_MAGIC = b"\x1f\x8b"


class _Request(NamedTuple):
    identity: Prediction  # the record's `path`, and its `id` if it has one
    record: bytes  # as the model takes it


@dataclass(frozen=True)
class BatchPredictor:
    """Predicts for files below one folder. Every prediction has its `path`, and a failed one its `error`.

    Attributes:
        session: Runs the served version.
        model: The task's model.
        root: The folder that the files' names are relative to.
        output_folder: Where predictions that are files go.
        data: The recipe's `data` settings, which say how records hold their inputs.
    """

    session: RunSignature
    model: Model[Any, Any]
    root: str
    output_folder: str
    data: Data

    def predict_files(self, entries: Sequence[Sequence[str]]) -> Iterator[Prediction]:
        """Each entry is a file's name, and the name of its prediction if that is a file."""
        names = [name for name, _ in entries]
        inputs = [f"{self.root}/{name}" for name in names]
        outs = [self._output_file(output_name) for _, output_name in entries] if self.model.WRITES_FILES else None
        predictions = predictor.Predictor(self.model, self.session).predict(inputs, outs)
        for name, prediction in zip(names, predictions, strict=True):
            yield {"path": text.escape_undecodable(name), **prediction}

    def predict_records(self, name: str) -> Iterator[Prediction]:
        """Predicts for each record of a TFRecord file, under the path NAME#ROW.

        A damaged file keeps the predictions for the records before the damage, and gets one error for the rest.
        """
        file = f"{self.root}/{name}"
        shown = text.escape_undecodable(name)
        batch: list[_Request] = []
        batch_bytes = 0
        file_error = "the file holds no records"
        try:
            adapter = record_adapters.choose(self.model.spec.input, _probes(file), self.data, shown)
            for row, record in enumerate(_read_records(file)):
                file_error = ""
                identity = Prediction(path=f"{shown}#{row}")
                try:
                    features = example_proto.parse(record)
                    identity |= _id_of(features)
                    request = _Request(identity, adapter.adapt(features) if adapter else record)
                except Unreadable as reason:
                    yield identity | {"error": str(reason)}
                    continue
                batch.append(request)
                batch_bytes += len(request.record)
                if len(batch) == _BATCH_RECORDS or batch_bytes >= _BATCH_BYTES:
                    yield from self._predict_batch(batch)
                    batch = []
                    batch_bytes = 0
        except (Unreadable, InputError) as damage:
            file_error = str(damage)
        yield from self._predict_batch(batch)
        if file_error:
            yield {"path": shown, "error": file_error}

    def _predict_batch(self, batch: Sequence[_Request]) -> Iterator[Prediction]:
        if not batch:
            return
        records = np.array([request.record for request in batch], object)
        outs = [self._output_file(str(request.identity["path"]).replace("#", "/")) for request in batch]
        try:
            predictions = self.model.predictions(self.session("examples", {"examples": records}), outs)
        except Unreadable as reason:
            if len(batch) > 1:  # one by one, to find those at fault
                for request in batch:
                    yield from self._predict_batch([request])
                return
            predictions = [{"error": "it lacks the model's input" if isinstance(reason, InvalidFeed) else str(reason)}]
        for request, prediction in zip(batch, predictions, strict=True):
            yield request.identity | predictor.finite(prediction)

    def _output_file(self, name: str) -> Path:
        return files.path(self.output_folder) / name


def _id_of(features: Features) -> Prediction:
    """What a record calls itself, if anything."""
    values = record_features.first_present(features, _ID_FEATURES)
    if not values:
        return {}
    name = values[0].decode(errors="replace") if isinstance(values[0], bytes) else str(values[0])
    return {"id": text.escape_undecodable(name)}


def _probes(file: str) -> Iterator[Features]:
    """The first records, up to any damage, which the second reading will report."""
    with contextlib.suppress(Unreadable):
        for record in itertools.islice(_read_records(file), _PROBED_RECORDS):
            yield example_proto.parse(record)


def _read_records(file: str) -> Iterator[bytes]:
    """Streams the records of a plain or gzipped file."""
    try:
        with contextlib.ExitStack() as stack:
            stream: IO[bytes] = stack.enter_context(files.open_binary(file))
            head = stream.read(tfrecord.HEADER)
            stream.seek(0)
            if head.startswith(_GZIP_MAGIC) and not tfrecord.starts_record(head):  # a length can have those bytes
                stream = cast(IO[bytes], stack.enter_context(gzip.GzipFile(fileobj=stream)))
            for _, record in tfrecord.records(stream):
                yield record
    except (tfrecord.Damaged, OSError, EOFError, zlib.error) as error:
        raise Unreadable(str(error)) from error
