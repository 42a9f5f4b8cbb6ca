import pytest
import tensorflow as tf

from tfmill.base import Unreadable
from tfmill.io import example_proto


def test_a_record_keeps_the_bytes_whose_hash_is_stored():
    values = {"z": b"\x00\xff", "label": -1, "a": 0.5, "é": "", "zero": 0}
    assert example_proto.serialize(values).hex() == (
        "0a500a0b0a017a12060a040a0200ff0a170a056c6162656c120e1a0c0a0affffffffffffffffff010a0d0a01"
        "61120812060a040000003f0a0a0a02c3a912040a020a000a0d0a047a65726f12051a030a0100"
    )


def test_tensorflow_reads_our_records():
    payload = example_proto.serialize({"image": bytes(300), "label": 7, "weight": 0.25})
    features = tf.train.Example.FromString(payload).features.feature
    assert features["image"].bytes_list.value == [bytes(300)]
    assert features["label"].int64_list.value == [7]
    assert features["weight"].float_list.value == [0.25]


def test_tensorflows_records_are_read():
    example = tf.train.Example()
    features = example.features.feature
    features["names"].bytes_list.value.extend([b"a", b""])
    features["labels"].int64_list.value.extend([-1, 2**40])
    features["box"].float_list.value.extend([0.5, 2.0])
    features.get_or_create("empty")
    expected = {"names": [b"a", b""], "labels": [-1, 2**40], "box": [0.5, 2.0], "empty": []}
    assert example_proto.parse(example.SerializeToString()) == expected


def test_other_bytes_are_an_unreadable_item():
    with pytest.raises(Unreadable):
        example_proto.parse(b"\xff\xff")
