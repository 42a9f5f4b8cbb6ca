"""Inputs as data URLs, so that the report is one file."""

import base64
import io
from collections.abc import Sequence
from typing import NamedTuple

from PIL import Image

from tfmill.modalities.audio import audio_codec
from tfmill.modalities.image.image_codec import Pixels, viewable

_LONGEST_CLIP = 10  # seconds
_TELEPHONE_RATE = 8000  # which keeps the page small


class Preview(NamedTuple):
    """Data URLs that show one example."""

    images: Sequence[str] = ()
    audio: str = ""


def data_url(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def image_url(pixels: Pixels, longest_side: int) -> str:
    """A PNG of the exact pixels if the image is small enough, and else a smaller JPEG."""
    pixels = viewable(pixels)
    image = Image.fromarray(pixels[..., 0] if pixels.shape[-1] == 1 else pixels)
    is_exact = max(image.size) <= longest_side
    image.thumbnail((longest_side, longest_side))
    return _file_url(image, "PNG") if is_exact else photo_url(image)


def photo_url(image: Image.Image) -> str:
    """A JPEG of the image as it is."""
    return _file_url(image, "JPEG")


def _file_url(image: Image.Image, file_format: str) -> str:
    stream = io.BytesIO()
    image.save(stream, file_format, quality=88)
    return data_url(f"image/{file_format.lower()}", stream.getvalue())


def audio_url(waveform: audio_codec.Waveform, rate: int) -> str:
    """The start of the clip as a WAV file."""
    start = audio_codec.resample(waveform[: _LONGEST_CLIP * rate], rate, _TELEPHONE_RATE)
    return data_url("audio/wav", audio_codec.encode_wav(start, _TELEPHONE_RATE))
