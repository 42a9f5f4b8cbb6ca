"""Files past a limit are refused from their headers, and work done in pieces gives what it gives whole."""

import struct
import threading
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

from tests.making import by_source, converted, encoded, noise, pairs, put, sound
from tests.modalities import bound_tasks, oversized
from tfmill.base import InputError, Unreadable, limits, threads
from tfmill.data.records import sampling
from tfmill.io import example_proto
from tfmill.modalities.audio import audio_codec, audio_ops
from tfmill.modalities.image import header_ops, image_codec, image_ops, strips

PHOTO = noise(0, (21, 300, 3))
MOVING = {"save_all": True, "append_images": [Image.fromarray(255 - PHOTO)]}
BMP, GIF = encoded(PHOTO, "BMP"), encoded(PHOTO, "GIF", comment=b"," * 300, **MOVING)
THUMBNAIL = encoded(PHOTO[:8, :8], "JPEG")
FILES = {
    "jpeg": encoded(PHOTO, "JPEG"),
    "progressive": encoded(PHOTO, "JPEG", progressive=True),
    "long-header": encoded(PHOTO, "JPEG", exif=b"Exif\0\0" + THUMBNAIL, icc_profile=THUMBNAIL * 1000),
    "png": encoded(PHOTO),
    "png-16": oversized.png(300, 21, "RGBA", 16),
    "bmp": BMP,
    "bmp-top-down": BMP[:22] + struct.pack("<i", -21) + BMP[26:],
    "gif": GIF,
    "gif-small-screen": GIF[:6] + struct.pack("<HH", 1, 1) + GIF[10:],
    "webp": encoded(PHOTO, "WEBP"),
    "webp-lossless": encoded(PHOTO, "WEBP", lossless=True),
    "webp-extended": encoded(noise(0, (21, 300, 4)), "WEBP"),
}


@pytest.fixture
def retrace():
    """Graphs are kept, with the limits that they were traced under."""
    image_ops._traced.cache_clear()
    yield image_ops._traced.cache_clear
    image_ops._traced.cache_clear()


def refused(reason):
    return pytest.raises(tf.errors.InvalidArgumentError, match=reason)


def call_signature(task, network, name, *inputs):
    fitted = bound_tasks.fitted(lambda network_inputs, training=False: network(network_inputs))
    return task.model.signatures(fitted)[name].function(*map(tf.constant, inputs))


@pytest.mark.parametrize("name", FILES)
@pytest.mark.slow
def test_an_image_is_served_at_the_limit_and_refused_past_it(name, monkeypatch, retrace):
    monkeypatch.setattr(limits, "SERVED_PIXELS", 6300)
    assert image_ops.decode(tf.constant(FILES[name])).shape[:2] == (21, 300)
    monkeypatch.setattr(limits, "SERVED_PIXELS", 6299)
    retrace()
    with refused("limit of 6,299 pixels"):
        image_ops.decode(tf.constant(FILES[name]))


def claiming(width, height):
    """A PNG's header alone, so that decoding it would fail otherwise."""
    file = oversized.png(1, 1)
    return file[:8] + oversized.chunk(b"IHDR", struct.pack(">II", width, height) + file[24:29]) + file[33:]


TEXT = oversized.chunk(b"zTXt", b"key\0\0" + zlib.compress(b"text"))
REFUSED = {
    "large": (claiming(15_000, 15_000), "limit of 120,000,000 pixels"),
    "wraps-around": (claiming(2**32 - 1, 2**32 - 1), "limit of 120,000,000 pixels"),
    "long": (claiming(1, 1_000_001), "1 to 1,000,000 pixels"),
    "texts": (oversized.png(1, 1, extra=TEXT * 65), "limit of 64 texts"),
    "header-not-first": (FILES["png"][:8] + TEXT + FILES["png"][8:], "Send a JPEG"),
    "webp-moving": (encoded(PHOTO, "WEBP", **MOVING), "not animated"),
    "jpeg-xl": (b"\xff\x0a" + bytes(40), "Send a JPEG"),
    "empty-extension": (GIF.replace(b"!\xfe", b"!\xfe\0!\xfe", 1), "GIF is damaged"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_the_refusal_says_why(name):
    with refused(REFUSED[name][1]):
        image_ops.decode(tf.constant(REFUSED[name][0]))


def test_a_gif_loses_all_frames_but_the_first():
    whole, first = (tf.io.decode_gif(file).numpy() for file in (GIF, header_ops.first_frame_on_white(tf.constant(GIF))))
    assert (len(whole), len(first)) == (2, 1)
    assert (first[0] == whole[0]).all()


@pytest.mark.parametrize("how", ["stretch", "crop"])
@pytest.mark.parametrize("axes", [(0, 1, 2), (1, 0, 2)], ids=["flat", "tall"])
def test_a_thin_image_keeps_its_middle(how, axes):
    halves = np.repeat(np.uint8([0, 200]), 500_000).reshape(1, -1, 1)
    fitted = image_ops.fit_array(halves.transpose(axes), (64, 64, 1), how).transpose(axes)[..., 0].astype(int)
    assert (fitted[:, 0] < 100).all()
    assert np.abs(fitted + fitted[:, ::-1] - 200).max() <= 1


@pytest.mark.parametrize(("given", "wanted"), [(1, 3), (3, 1), (3, 3)])
def test_a_large_image_is_fitted_as_a_small_one_is(given, wanted, monkeypatch):
    small = image_ops.fit_array(PHOTO[..., :given], (9, 7, wanted), "crop")
    monkeypatch.setattr(image_ops, "_LARGE", 0)
    np.testing.assert_array_equal(image_ops.fit_array(PHOTO[..., :given], (9, 7, wanted), "crop"), small)


def test_a_classifier_takes_a_large_batch_in_groups():
    sizes = []

    def network(images):
        sizes.append(len(images))
        return tf.stack([images[:, 0, 0, 0], 255 - images[:, 0, 0, 0]], 1)

    task = bound_tasks.classifier(("light", "dark"), (1024, 1024, 1), "stretch")
    outputs = call_signature(task, network, "tensor", np.uint8([0, 255, 255]).reshape(3, 1, 1, 1))
    assert (outputs["label"].numpy().tolist(), sizes) == ([b"dark", b"light", b"light"], [2, 1])


@pytest.mark.parametrize(
    ("name", "given"),
    [
        ("serving_default", [claiming(4000, 4000)]),
        ("serving_default", [claiming(2000, 2000)] * 4),
        ("tensor", np.zeros((1, 4000, 4000, 1), np.uint8)),
    ],
    ids=["file", "files", "tensor"],
)
def test_a_restorer_refuses_what_it_would_enlarge_past_the_limit(name, given):
    with refused("limit of 15,625,000 pixels"):
        call_signature(bound_tasks.grey_upscaler(4), tf.identity, name, given)


def record(seconds):
    return example_proto.wrap_features(
        example_proto.serialize_features({"audio": bytes(2000 * seconds), "sample_rate": 1000})
    )


@pytest.mark.parametrize(
    ("name", "clip"), [("serving_default", oversized.wav(301)), ("examples", record(301))], ids=["file", "record"]
)
def test_a_long_clip_is_refused(name, clip):
    with refused("limit of 300 seconds"):
        call_signature(bound_tasks.speech_recognizer(8000), lambda inputs: inputs[0][..., :3], name, [clip])


def test_short_clips_are_not_all_padded_to_a_long_one(monkeypatch):
    monkeypatch.setattr(limits, "CLIP_SECONDS", 2)
    sizes = []

    def lengths(waveforms):
        sizes.append(int(waveforms.nrows()))
        return waveforms.row_lengths()

    files = bound_tasks.speech_recognizer(8000).modality.signature_inputs()["serving_default"]
    clips = tf.constant([oversized.wav(seconds, 8000) for seconds in (0.1, 1, 0.1)])
    assert (files.in_groups(lengths, tf.int64, clips).numpy().tolist(), sizes) == ([800, 8000, 800], [2, 1])


def test_many_channels_are_mixed_piece_by_piece(monkeypatch):
    file = sound(np.random.default_rng(0).uniform(-1, 1, (50, 20)), subtype="PCM_24")
    whole = audio_codec.decode(file).waveform
    monkeypatch.setattr(audio_codec, "_AT_ONCE", 400)
    monkeypatch.setattr(audio_ops, "_PIECE", 400)
    assert (audio_codec.decode(file).waveform == whole).all()
    np.testing.assert_allclose(audio_ops.decode_wav(tf.constant(file))[0], whole, atol=1e-6)


STRIPED = {
    "rgba": encoded(noise(1, (21, 30, 4))),
    "palette": encoded(Image.fromarray(PHOTO).quantize(9), transparency=1),
    "deep": encoded(noise(2, (21, 30)).astype(np.uint16) * np.arange(21, dtype=np.uint16)[:, None]),
    "deep-colour": oversized.png(30, 21, "RGBA", 16),
}


@pytest.mark.parametrize("name", STRIPED)
@pytest.mark.slow
def test_strips_give_the_pixels_of_the_whole(name, monkeypatch, retrace):
    file = tf.constant(STRIPED[name])
    whole, served = (
        image_codec.decode(file.numpy(), image_codec.PREVIEW),
        image_ops.with_channels(image_ops.decode(file), 1),
    )
    monkeypatch.setattr(strips, "_PIXELS", 120)
    monkeypatch.setattr(image_ops, "_PIECE", 500)
    retrace()
    np.testing.assert_equal(image_codec.decode(file.numpy(), image_codec.PREVIEW).pixels, whole.pixels)
    np.testing.assert_array_equal(image_ops.with_channels(image_ops.decode(file), 1), served)


def test_strips_leave_the_added_noise_as_it_is(monkeypatch):
    for at in range(4):
        put(f"clean/{at}.png", noise(at, (9, 7, 3)))
    whole = by_source(converted("clean", noise=10)[1])
    monkeypatch.setattr(strips, "_PIXELS", 7)
    np.testing.assert_equal(by_source(converted("clean", "again", noise=10)[1]), whole)


def test_conversion_skips_an_image_with_too_long_a_side():
    with pytest.raises(Unreadable, match="1,000,000 pixels on a side"):
        image_codec.decode(claiming(1, 1_000_001))


def test_conversion_skips_a_pair_too_large_for_a_record(monkeypatch):
    monkeypatch.setattr(limits, "SERVED_PIXELS", 24 * 24)
    with pytest.raises(InputError, match="limit of 576 pixels for a pair"):
        converted(pairs(Path("pairs")), max_skipped=0)


@pytest.mark.parametrize("channels", [1, 3])
def test_the_spec_is_the_same_when_samples_are_not_kept(channels, monkeypatch):
    for at in range(4):
        put(f"data/{at % 2}/{at}.png", noise(at, (9, 7, channels)).repeat(3 // channels, -1))
    monkeypatch.setattr(sampling, "_KEPT_BYTES", 0)
    assert {one["pixels"].shape for one in by_source(converted("data")[1]).values()} == {(9, 7, channels)}


def test_a_thread_waits_for_room_in_the_budget_unless_it_is_first():
    budget, admitted = threads.Budget(10), threading.Event()

    def take(amount):
        with budget.sharing():
            budget.claim(amount)
            admitted.set()

    with ThreadPoolExecutor(1) as pool, budget.sharing():
        budget.claim(6)
        pool.submit(take, 4).result(5)
        admitted.clear()
        pool.submit(take, 5)
        assert not admitted.wait(0.2)
        budget.claim(100)
    assert admitted.is_set()
