"""TFRecords with encoded or raw images."""

import io
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from tests.making import by_source, class_folders, contents, converted, encoded, noise, put
from tfmill import InputError
from tfmill.io import example_proto, tfrecord

PIXELS = noise(0, (32, 32, 3))


def write(image, compression="", name="train.tfrecord", **extra):
    Path("data").mkdir(exist_ok=True)
    with tf.io.TFRecordWriter(f"data/{name}", compression) as writer:
        for label in (10, 2):
            writer.write(example_proto.serialize({"image": image, "label": label, **extra}))
    return "data"


@pytest.mark.parametrize(
    ("image", "features", "settings"),
    [
        (encoded(PIXELS), {}, {}),
        (PIXELS.tobytes(), {"height": 32, "width": 32, "depth": 3}, {}),
        (PIXELS.tobytes(), {}, {"shape": [32, 32, 3]}),
        (PIXELS.transpose(2, 0, 1).tobytes(), {}, {"shape": [3, 32, 32]}),
        ((PIXELS / 255).astype("f4").tobytes(), {}, {"shape": [32, 32, 3], "dtype": "float32"}),
        (PIXELS.astype("f8").tobytes(), {}, {"shape": [32, 32, 3], "dtype": "float64"}),
    ],
    ids=["encoded", "sized", "shaped", "planes", "unit-floats", "floats"],
)
@pytest.mark.parametrize("compression", ["", "GZIP"])
def test_encoded_and_raw_images_are_read(image, features, settings, compression):
    summary, found = converted(write(image, compression, **features), **settings)
    assert summary["classes"] == ["2", "10"]
    assert [record["image"] for record in by_source(found).values()] == [PIXELS.tobytes()] * 2


@pytest.mark.parametrize("settings", [{}, {"shape": [32, 32, 3]}, {"dtype": "uint8"}])
def test_raw_bytes_are_never_guessed_at(settings):
    with pytest.raises(InputError, match=r"12,288 raw bytes.*data.shape.*data.dtype"):
        converted(write(np.zeros(12288, np.uint8).tobytes()), **settings)


def test_a_shape_that_does_not_fit_is_refused():
    with pytest.raises(InputError, match=r"3,072 bytes, and \[28, 28\] of uint8 takes 784"):
        converted(write(PIXELS.tobytes()), shape=[28, 28], dtype="uint8")


def test_a_cut_file_is_refused():
    file = Path(write(encoded(PIXELS)), "train.tfrecord")
    put(file, file.read_bytes()[:-9])
    with pytest.raises(InputError, match=r"train.tfrecord: record 1 is cut short"):
        converted("data")


def test_our_own_records_can_be_read_again():
    first = converted(class_folders("data"), "first")
    second = converted("first", "second")
    assert second[0]["classes"] == first[0]["classes"]
    assert contents(second[1]) == contents(first[1])


@given(st.lists(st.binary(max_size=40), min_size=1, max_size=5), st.integers(0, 10**6))
def test_framing_round_trips_and_notices_any_flipped_bit(payloads, bit):
    data = bytearray(b"".join(map(tfrecord.frame, payloads)))
    assert [payload for _, payload in tfrecord.records(io.BytesIO(data))] == payloads
    data[bit // 8 % len(data)] ^= 1 << bit % 8
    with pytest.raises(tfrecord.Damaged):
        list(tfrecord.records(io.BytesIO(data)))


@given(st.dictionaries(st.text(min_size=1), st.integers(-(2**63), 2**63 - 1) | st.binary(max_size=300)))
def test_our_records_are_what_protobuf_reads(values):
    assert example_proto.parse(example_proto.serialize(values)) == {name: [value] for name, value in values.items()}
