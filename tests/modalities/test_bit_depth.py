"""Images that use only some of their 16 bits keep their contrast, from the files to the served model."""

import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import tfmill
from tests.making import CLASSES, FAST, by_source, converted, encoded, noise, put, shape
from tfmill.io.savedmodel.session import SavedModelSession
from tfmill.modalities.image import image_codec, image_ops
from tfmill.modalities.image.decoding import Decoding

PIXELS = noise(0, (6, 6, 3)) | np.uint8([128, 0, 0])


def widened(pixels, bits):
    return pixels.astype(np.uint16) << (bits - 8) | (2 ** (bits - 8) - 1)


def png(values):
    return tf.io.encode_png(np.atleast_3d(values)).numpy()


def colour_tiff(values, order, compressed):
    body = values.astype(f"{order}u2").tobytes()
    body = zlib.compress(body) if compressed else body
    tags = {256: 6, 257: 6, 258: 16, 259: 8 if compressed else 1, 262: 2, 273: 8, 277: 3, 278: 6, 279: len(body)}
    entries = b"".join(struct.pack(f"{order}HHIHH", tag, 3, 1, value, 0) for tag, value in tags.items())
    header = {"<": b"II", ">": b"MM"}[order] + struct.pack(f"{order}HI", 42, 8 + len(body))
    return header + body + struct.pack(f"{order}H", len(tags)) + entries + bytes(4)


@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
@pytest.mark.parametrize("channels", [slice(1), slice(3)], ids=["grey", "colour"])
def test_ingest_and_the_served_decoder_give_the_highest_eight_bits_in_use(bits, channels):
    data = png(widened(PIXELS[..., channels], bits))
    put("data/train/a/1.png", data)
    assert (by_source(converted("data")[1])["train/a/1.png"]["pixels"] == PIXELS[..., channels]).all()
    served = image_ops.with_channels(image_ops.decode(tf.constant(data), Decoding(bits)), 3).numpy()
    assert (served == PIXELS[..., channels]).all()


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("compressed", [False, True])
def test_colour_tiffs_keep_their_low_bytes(order, compressed):
    data = colour_tiff(widened(PIXELS, 12), order, compressed)
    assert (image_codec.decode(data, Decoding(bits=12)).pixels == PIXELS).all()


def test_one_bit_depth_holds_for_the_data_set_and_the_recipe_may_set_it():
    put("data/train/a/bright.tif", encoded(np.full((4, 4), 4095, np.uint16), "TIFF"))
    put("data/train/a/dark.tif", encoded(np.full((4, 4), 160, np.uint16), "TIFF"))

    def levels_and_warnings(**settings):
        summary, records = converted("data", **settings)
        levels = [by_source(records)[f"train/a/{name}.tif"]["image"][0] for name in ("bright", "dark")]
        return levels, str(summary["warnings"])

    levels, warnings = levels_and_warnings()
    assert levels == [255, 10]
    assert "12 bits" in warnings
    levels, _ = levels_and_warnings(bits=16)
    assert levels == [15, 0]
    levels, warnings = levels_and_warnings(bits=10)
    assert levels == [255, 40]
    assert "1 image has values beyond" in warnings


def test_arrays_of_twelve_bits_keep_their_contrast():
    tfmill.convert((widened(PIXELS, 12)[None], [0]), "out")
    assert PIXELS.tobytes() in next(Path("out").glob("*/*.tfrecord")).read_bytes()


@pytest.mark.slow
def test_predict_and_the_served_model_use_the_data_sets_bit_depth():
    random = np.random.default_rng(0)
    for number in range(150):
        put(f"data/{CLASSES[number % 3]}/{number}.png", png(widened(shape(CLASSES[number % 3], random), 10)))
    model = tfmill.run("data", settings=FAST)["model"]
    pixels = shape("dots", random)
    deep = put("deep.png", png(widened(pixels, 10)))
    plain = put("plain.png", pixels)
    of_deep, of_plain = tfmill.predict(model, [deep, plain])
    assert of_deep["label"] == "dots"
    assert of_deep["probability"] == of_plain["probability"]
    with SavedModelSession(Path(model)) as served:
        outputs = served("serving_default", {"image_bytes": [deep.read_bytes()]})
    assert outputs["probabilities"].max() == pytest.approx(of_deep["probability"], abs=1e-6)
