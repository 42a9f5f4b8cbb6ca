"""The kinds of thing that a report shows. The template knows each by its class's name."""

from collections.abc import Sequence
from typing import NamedTuple


class Card(NamedTuple):
    caption: list[str]
    images: Sequence[str] = ()  # data URLs
    audio: str = ""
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
    image: str  # a data URL
    note: str = ""
    least_width: int = 0  # pixels; on a narrower screen it scrolls


class Code(NamedTuple):
    title: str
    text: str


Block = Gallery | Table | Chart | Code
