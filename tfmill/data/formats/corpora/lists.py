"""The text files of a speech corpus, which have one entry on each line."""

from typing import NamedTuple

from tfmill.base import InputError, text
from tfmill.config.settings import Data
from tfmill.data.formats.common import documents
from tfmill.data.formats.tree import Tree

KALDI_RECORDINGS = "wav.scp"
SPHINX_RECORDINGS = ".fileids"
SPHINX_TRANSCRIPTS = ".transcription"
SPHINX_SUFFIXES = (SPHINX_RECORDINGS, SPHINX_TRANSCRIPTS)


class Line(NamedTuple):
    """A line that is not blank, and what messages call its place."""

    where: str
    content: str


def read(tree: Tree, name: str, data: Data) -> list[Line]:
    """Returns the lines of a file in the tree."""
    shown = text.normalize_name(name)
    return [
        Line(f"{shown}, line {number}", line) for number, line in documents.lines(tree, name, data.encoding).items()
    ]


def read_keyed(tree: Tree, name: str, data: Data) -> dict[str, Line]:
    """Returns the rest of each line by the line's first word, as Kaldi's tables have them.

    Raises:
        InputError: If two lines of one key differ.
    """
    table: dict[str, Line] = {}
    for line in read(tree, name, data):
        key, *rest = line.content.split(maxsplit=1)
        entry = Line(line.where, "".join(rest))
        if table.setdefault(key, entry).content != entry.content:
            raise InputError(f"{key} is listed twice, differently: in {table[key].where}, and in {line.where}.")
    return table
