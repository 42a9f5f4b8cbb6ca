"""The kinds of thing that a report shows. The template knows each by its class's name."""

import base64
import io
from collections.abc import Sequence
from typing import NamedTuple

from PIL import Image

from tfmill.modalities.audio import audio_codec
from tfmill.modalities.image.image_codec import Pixels

_LONGEST_SOUND = 10  # seconds


class Card(NamedTuple):
    caption: list[str]
    pictures: Sequence[str] = ()  # data URLs
    sound: str = ""
    marked: Sequence[tuple[str, str]] = ()  # pieces of text, each same, missed or added


class Gallery(NamedTuple):
    title: str
    cards: list[Card]
    note: str = ""


class Table(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]
    note: str = ""


class Chart(NamedTuple):
    title: str
    picture: str
    note: str = ""
    least_width: int = 0  # pixels; on a narrower screen it scrolls


class Code(NamedTuple):
    title: str
    text: str


Block = Gallery | Table | Chart | Code


def data_url(kind: str, content: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"


def picture(pixels: Pixels, longest: int = 128) -> str:
    image, stream = Image.fromarray(pixels[..., 0] if pixels.shape[-1] == 1 else pixels), io.BytesIO()
    is_exact = max(image.size) <= longest
    image.thumbnail((longest, longest))
    image.save(stream, "PNG" if is_exact else "JPEG", quality=88)
    return data_url("image/png" if is_exact else "image/jpeg", stream.getvalue())


def sound(waveform: audio_codec.Waveform, rate: int) -> str:
    """At telephone quality, which keeps the page small."""
    start = audio_codec.resample(waveform[: _LONGEST_SOUND * rate], rate, 8000)
    return data_url("audio/wav", audio_codec.encode_wav(start, 8000))
