"""Stores predictions as shards of TF Serving's PredictionLog, as stock TFX does, and as the rows of a table."""

import gzip
import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from tensorflow.core.framework import tensor_pb2, types_pb2
from tensorflow_serving.apis import prediction_log_pb2

from tfmill.base import text
from tfmill.io import files, tfrecord
from tfmill.serving import prediction_table
from tfmill.tasks.prediction import Prediction

# For each Python type, the TensorProto's dtype and the field that holds its values.
_TENSOR_TYPES = {
    str: (types_pb2.DT_STRING, "string_val"),
    bool: (types_pb2.DT_BOOL, "bool_val"),
    int: (types_pb2.DT_INT64, "int64_val"),
    float: (types_pb2.DT_FLOAT, "float_val"),
}
_DOUBLE = (types_pb2.DT_DOUBLE, "double_val")
_DETECTION_KEYS = {"labels": "label", "scores": "score", "boxes": "box"}
_ROW_WIDTHS = {"boxes": 4, "word_times": 2}  # of the fields that are lists of rows


def write_part(predictions: Iterable[Prediction], shard: Path, rows: Path, scratch: Path) -> None:
    """Writes one part's predictions.

    Args:
        predictions: Each with its `path`.
        shard: Gets them in full, as gzipped PredictionLog records.
        rows: Gets what belongs in the table, as lines of JSON. It appears last, so a part that has it is done.
        scratch: Holds the shard until it is complete.
    """
    with (
        files.atomic_write(rows) as partial_rows,
        partial_rows.open("wb") as lines,
        files.atomic_write(shard, scratch) as partial_shard,
        partial_shard.open("wb") as compressed,
        gzip.GzipFile("", "wb", compresslevel=1, fileobj=compressed, mtime=0) as logs,
    ):
        for prediction in predictions:
            logs.write(tfrecord.frame(_prediction_log(prediction)))
            lines.write(json.dumps(_table_row(prediction)).encode() + b"\n")


def read_rows(row_files: Iterable[Path]) -> Iterator[Prediction]:
    """Streams the rows that `write_part` wrote."""
    for file in row_files:
        with file.open("rb") as lines:
            yield from map(json.loads, lines)


def _table_row(prediction: Prediction) -> dict[str, object]:
    """Each class's probability stays out, and so does every list but `labels` and `detections`."""
    return {
        key: value
        for key, value in prediction.items()
        if key != "probabilities" and (key in ("labels", "detections") or not isinstance(value, list))
    }


def _prediction_log(prediction: Prediction) -> bytes:
    log = prediction_log_pb2.PredictionLog()
    for key, value in _fields(prediction).items():
        is_input = key in prediction_table.INPUT_COLUMNS
        tensors = log.predict_log.request.inputs if is_input else log.predict_log.response.outputs
        tensors[key].CopyFrom(_tensor(key, value))
    return bytes(log.SerializeToString())


def _fields(prediction: Prediction) -> dict[str, Any]:
    """Detections and words become the lists that the SavedModel gives."""
    fields: dict[str, Any] = dict(prediction)
    if "detections" in prediction:
        detections = fields.pop("detections")
        fields |= {name: [one[key] for one in detections] for name, key in _DETECTION_KEYS.items()}
    if "words" in prediction:
        fields["word_times"] = [(word["start"], word["end"]) for word in fields.pop("words")]
    return fields


def _tensor(key: str, value: Any) -> tensor_pb2.TensorProto:
    """One field of a prediction as a batch of one. A dictionary gives its values, in order."""
    if isinstance(value, dict):
        value = list(value.values())
    if key in _ROW_WIDTHS:
        values = [number for row in value for number in row]
        shape = [1, len(value), _ROW_WIDTHS[key]]
    elif isinstance(value, list):
        values = value
        shape = [1, len(values)]
    else:
        values = [value]
        shape = [1]
    value_type = type(values[0]) if values else str if key == "labels" else float
    dtype, field = _DOUBLE if key == "value" else _TENSOR_TYPES[value_type]
    encoded = [text.escape_undecodable(item).encode() if isinstance(item, str) else item for item in values]
    dimensions = [{"size": size} for size in shape]
    return tensor_pb2.TensorProto(dtype=dtype, tensor_shape={"dim": dimensions}, **{field: encoded})
