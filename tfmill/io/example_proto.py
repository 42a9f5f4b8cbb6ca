"""Reads and writes tf.train.Example records as plain Python values, without importing TensorFlow.

TensorFlow's own message classes import all of TensorFlow 2.21. That takes a process that helps to convert data from
0.3 to 4.6 seconds to start, and from 80 to 720 MB (two cores of an AMD EPYC). So protobuf makes the classes from the
schema below, which adds neither.
"""

import functools
from collections.abc import Mapping
from typing import Any

from tfmill.base import Unreadable

Features = dict[str, list[Any]]  # each feature's values, by its name

# The messages of tf.train.Example, as a FileDescriptorProto. A field's number and type are what is stored.
_SCHEMA = """
name: "example.proto" syntax: "proto3"
message_type { name: "BytesList" field { name: "value" number: 1 label: LABEL_REPEATED type: TYPE_BYTES } }
message_type { name: "FloatList" field { name: "value" number: 1 label: LABEL_REPEATED type: TYPE_FLOAT } }
message_type { name: "Int64List" field { name: "value" number: 1 label: LABEL_REPEATED type: TYPE_INT64 } }
message_type {
  name: "Feature"
  oneof_decl { name: "kind" }
  field { name: "bytes_list" number: 1 type: TYPE_MESSAGE type_name: "BytesList" oneof_index: 0 }
  field { name: "float_list" number: 2 type: TYPE_MESSAGE type_name: "FloatList" oneof_index: 0 }
  field { name: "int64_list" number: 3 type: TYPE_MESSAGE type_name: "Int64List" oneof_index: 0 }
}
message_type {
  name: "Features"
  field { name: "feature" number: 1 label: LABEL_REPEATED type: TYPE_MESSAGE type_name: "FeatureEntry" }
  nested_type {
    name: "FeatureEntry"
    options { map_entry: true }
    field { name: "key" number: 1 type: TYPE_STRING }
    field { name: "value" number: 2 type: TYPE_MESSAGE type_name: "Feature" }
  }
}
message_type { name: "Example" field { name: "features" number: 1 type: TYPE_MESSAGE type_name: "Features" } }
"""


@functools.cache
def _message_classes() -> Mapping[str, Any]:
    from google.protobuf import descriptor_pb2, message_factory, text_format

    schema = text_format.Parse(_SCHEMA, descriptor_pb2.FileDescriptorProto())
    return dict(message_factory.GetMessages([schema]))


def parse(payload: bytes) -> Features:
    """Returns all the features of a serialized tf.train.Example.

    Raises:
        Unreadable: If the payload is something else.
    """
    from google.protobuf.message import DecodeError

    try:
        message = _message_classes()["Example"].FromString(payload)
    except DecodeError as error:
        raise Unreadable("a record is not a tf.train.Example") from error
    features = {}
    for name, feature in message.features.feature.items():
        kind = feature.WhichOneof("kind")
        features[name] = list(getattr(feature, kind).value) if kind else []
    return features


def bytes_feature(payload: bytes, name: str) -> bytes:
    """Returns one feature of one of tfmill's own records, without the cost of converting the others."""
    message = _message_classes()["Example"].FromString(payload)
    return bytes(message.features.feature[name].bytes_list.value[0])


def serialize(values: Mapping[str, bytes | str | float]) -> bytes:
    """Returns a serialized tf.train.Example whose features have one value each."""
    return wrap_features(serialize_features(values))


def serialize_features(values: Mapping[str, bytes | str | float]) -> bytes:
    """Serializes features of one value each. Several results may be concatenated before `wrap_features`.

    Records' hashes are stored, so the bytes may not change. Protobuf writes a map in no fixed order; each feature is
    therefore serialized alone, in the order of `values`. Concatenated messages parse as their union.
    """
    return b"".join(
        (_serialize_recurring if isinstance(value, int | str) or value == b"" else _serialize_feature)(name, value)
        for name, value in values.items()
    )


def _serialize_feature(name: str, value: bytes | str | float) -> bytes:
    message = _message_classes()["Features"]()
    feature = message.feature[name]
    if isinstance(value, int):
        feature.int64_list.value.append(int(value))
    elif isinstance(value, float):
        feature.float_list.value.append(value)
    else:
        feature.bytes_list.value.append(value.encode() if isinstance(value, str) else value)
    return bytes(message.SerializeToString())


_serialize_recurring = functools.lru_cache(maxsize=256)(_serialize_feature)  # such as a label, or an image's height


def wrap_features(serialized_features: bytes) -> bytes:
    """Returns a serialized tf.train.Example that holds these features, byte for byte."""
    # An Example is written as a BytesList of one value is: as field 1, with a length. Parsing would reorder the map.
    return bytes(_message_classes()["BytesList"](value=[serialized_features]).SerializeToString())
