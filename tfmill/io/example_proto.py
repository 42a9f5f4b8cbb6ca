"""tf.train.Example as plain Python values."""

import functools
import struct
from collections.abc import Mapping
from typing import Any

from tfmill.base import Unreadable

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


def bytes_of(payload: bytes, name: str) -> bytes:
    """One feature of one of our own records, without the cost of converting the others."""
    return bytes(_message().FromString(payload).features.feature[name].bytes_list.value[0])


def serialize(values: Mapping[str, bytes | str | float]) -> bytes:
    return example(entries(values))


# Written in protobuf's wire format directly: building a message takes a quarter of the time of converting CIFAR.
def entries(values: Mapping[str, bytes | str | float]) -> bytes:
    """Features of one value each. Several results may be joined, and `example` makes a record of them."""
    parts = []
    for name, value in values.items():
        if isinstance(value, int):
            parts.append(_integer_entry(name, value))
        elif isinstance(value, float):
            parts += (_entry_start(name, 2, 4), struct.pack("<f", value))
        else:
            raw = value.encode() if isinstance(value, str) else value
            parts += (_bytes_entry_start(name, len(raw)), raw)
    return b"".join(parts)


def example(joined_entries: bytes) -> bytes:
    return _start(1, len(joined_entries)) + joined_entries


@functools.lru_cache(maxsize=4096)
def _integer_entry(name: str, value: int) -> bytes:
    number = _varint(value % 2**64)
    return _entry_start(name, 3, len(number)) + number


@functools.lru_cache(maxsize=4096)
def _bytes_entry_start(name: str, length: int) -> bytes:
    return _entry_start(name, 1, length)


def _entry_start(name: str, kind: int, length: int) -> bytes:
    """All of a map entry but the value's own bytes. `kind` is the field of Feature: 1 bytes, 2 float, 3 int64."""
    start = b""
    for field in (1, kind, 2):  # from the inside out: the list's value, the feature's list, the entry's feature
        start = _start(field, len(start) + length) + start
    start = _start(1, len(name.encode())) + name.encode() + start
    return _start(1, len(start) + length) + start


@functools.lru_cache(maxsize=4096)
def _start(field: int, length: int) -> bytes:
    return bytes([field << 3 | 2]) + _varint(length)


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + _varint(number >> 7)
