"""Answers as they are kept: shards of TF Serving's PredictionLog, as stock TFX writes them, and the rows of a table."""

import gzip
import json
from collections.abc import Iterable, Iterator
from pathlib import Path

from tensorflow.core.framework import tensor_pb2, types_pb2
from tensorflow_serving.apis import prediction_log_pb2

from tfmill.base import text
from tfmill.io import files, tfrecord
from tfmill.serving import prediction_table
from tfmill.tasks.prediction import Prediction

_KINDS = {
    str: (types_pb2.DT_STRING, "string_val"),
    bool: (types_pb2.DT_BOOL, "bool_val"),
    int: (types_pb2.DT_INT64, "int64_val"),
    float: (types_pb2.DT_FLOAT, "float_val"),
}


def write_part(answers: Iterable[Prediction], shard: Path, rows: Path, scratch: Path) -> None:
    """`rows` gets what belongs in the table, one JSON value to a line. Each class's probability stays out.

    It appears last, so a part that has its rows is done.
    """
    with (
        files.replacing(rows) as unfinished,
        unfinished.open("wb") as lines,
        files.replacing(shard, scratch) as partial,
        partial.open("wb") as packed,
        gzip.GzipFile("", "wb", 1, packed, mtime=0) as logs,
    ):
        for answer in answers:
            logs.write(tfrecord.frame(_logged(answer)))
            lines.write(
                json.dumps(
                    {
                        k: v
                        for k, v in answer.items()
                        if k != "probabilities" and (k == "labels" or not isinstance(v, list))
                    }
                ).encode()
                + b"\n"
            )


def _logged(answer: Prediction) -> bytes:
    log = prediction_log_pb2.PredictionLog()
    for name, value in answer.items():
        side = (
            log.predict_log.request.inputs
            if name in prediction_table.OF_THE_REQUEST
            else log.predict_log.response.outputs
        )
        value = list(value.values()) if isinstance(value, dict) else value
        values, shape = (value, [1, len(value)]) if isinstance(value, list) else ([value], [1])
        dtype, field = _KINDS[type(values[0]) if values else str]  # an image may have no tag
        if name == "value":
            dtype, field = types_pb2.DT_DOUBLE, "double_val"
        content = {field: [text.encodable(one).encode() if isinstance(one, str) else one for one in values]}
        side[name].CopyFrom(
            tensor_pb2.TensorProto(dtype=dtype, tensor_shape={"dim": [{"size": n} for n in shape]}, **content)
        )
    return bytes(log.SerializeToString())


def read_rows(parts: Iterable[Path]) -> Iterator[Prediction]:
    for part in parts:
        with part.open("rb") as lines:
            yield from map(json.loads, lines)
