"""tf.train.Example as plain Python values."""

import functools
from collections.abc import Mapping
from typing import Any

from tfmill.components.errors import Unreadable

Features = dict[str, list[Any]]


@functools.cache
def _message() -> Any:
    # Imported late, so that only data that is TFRecords makes a source load TensorFlow.
    from tensorflow.core.example import example_pb2

    return example_pb2.Example


def parse(payload: bytes) -> Features:
    from google.protobuf.message import DecodeError

    try:
        features = _message().FromString(payload).features.feature
    except DecodeError as error:
        raise Unreadable("a record is not a tf.train.Example") from error
    kinds = {name: feature.WhichOneof("kind") for name, feature in features.items()}
    return {name: list(getattr(features[name], kind).value) if kind else [] for name, kind in kinds.items()}


def serialize(values: Mapping[str, bytes | str | int]) -> bytes:
    example = _message()()
    features = example.features.feature
    for name, value in values.items():
        if isinstance(value, int):
            features[name].int64_list.value.append(value)
        else:
            features[name].bytes_list.value.append(value.encode() if isinstance(value, str) else value)
    return bytes(example.SerializeToString(deterministic=True))
