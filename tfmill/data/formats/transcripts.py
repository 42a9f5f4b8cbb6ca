"""Transcripts in text files, their one spelling, and the times in a manifest."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence

from tfmill.base import InputError, text
from tfmill.data.formats.base import Data, Scan, Tree
from tfmill.data.formats.tables.finder import Finder
from tfmill.data.formats.tables.table import Entry, Table
from tfmill.data.formats.tree import stem
from tfmill.io import files

_SUFFIXES = (".txt", ".lab")
_SAMPLE_NUMBERS = re.compile(r"^(\d+)[ \t]+(\d{3,})[ \t]+(?=\S)", re.MULTILINE)  # as in TIMIT
_STARTS = ("offset", "start", "start_time", "begin", "begin_time")
_ENDS = ("end", "end_time", "stop", "stop_time")
_UNITS = {"": 1e6, "_s": 1e6, "_sec": 1e6, "_seconds": 1e6, "_ms": 1e3}  # in microseconds


def tidy(transcript: str) -> str:
    """Without invisible characters, such as direction marks and soft hyphens, which no sound could teach."""
    if not transcript.isascii():
        transcript = "".join(c for c in transcript if c in text.JOINERS or unicodedata.category(c) != "Cf")
    return " ".join(text.clean(transcript).split())


def beside(tree: Tree, sounds: Sequence[str], data: Data, scan: Scan) -> list[Entry]:
    """From a text file of each clip's name: in its folder, or in a parallel one. Empty if there are none."""
    by_stem = defaultdict(list)
    for name in sorted(tree.names, key=lambda name: name.lower().endswith(".lab")):
        if name.lower().endswith(_SUFFIXES):
            by_stem[stem(name)].append(name)
    sound_folders = {sound.rpartition("/")[0] for sound in sounds}

    def text_file(sound: str) -> str | None:
        named, home = by_stem.get(stem(sound), []), sound.rpartition("/")[0]
        if own := next((name for name in named if name.rpartition("/")[0].casefold() == home.casefold()), None):
            return own
        apart = (name for name in named if name.rpartition("/")[0] not in sound_folders)
        parallel = [name for name in apart if _differences(name.split("/")[:-1], sound.split("/")[:-1]) <= 1]
        return parallel[0] if len(parallel) == 1 else None

    found = {sound: text_file(sound) for sound in sounds}
    texts = read(tree, list(filter(None, found.values())), data, scan)
    return [
        Entry(
            text.clean(file or "no .txt beside it"),
            text.clean(sound),
            sound,
            tree.roles.of(sound),
            texts.get(file or "", ""),
        )
        for sound, file in (found.items() if texts else ())
    ]


def in_named_files(table: Table, cells: Sequence[str], data: Data, scan: Scan) -> list[str] | None:
    """The texts, if the cells name text files."""
    if 2 * sum(cell.lower().endswith(_SUFFIXES) for cell in cells) <= len(cells):
        return None
    finder = Finder(table.tree, (name for name in table.tree.names if name.lower().endswith(_SUFFIXES)))
    found = [names[0] if len(names) == 1 else "" for names in finder.resolve(cells, table.file, table.role).files]
    texts = read(table.tree, list(filter(None, found)), data, scan)
    return [texts.get(file, "") for file in found]


def read(tree: Tree, names: Sequence[str], data: Data, scan: Scan) -> dict[str, str]:
    scan.used.update(names)
    read = files.each(lambda name: text.decoded(tree.path(name), data.encoding), names, tree.root)
    decoded = dict(zip(names, read, strict=True))
    if guess := next((name for name, one in decoded.items() if one.is_guess), None):
        shown = f"{text.clean(guess)} is not Unicode, and as Windows-1252 it has {tidy(decoded[guess].text)[:80]!r}."
        scan.notes.append(f"{shown} If that is wrong, set data.encoding.")
    texts = {name: one.text.strip() for name, one in decoded.items()}
    starts = [_SAMPLE_NUMBERS.match(one) for one in texts.values() if one]
    if all(start and int(start[1]) < int(start[2]) for start in starts):
        texts = {name: _SAMPLE_NUMBERS.sub("", one) for name, one in texts.items()}
    return {name: tidy(one) for name, one in texts.items()}


def time_columns(table: Table) -> list[tuple[int, float] | None]:
    """Those of the start, the end and the duration, each with its unit."""

    def find(titles: Sequence[str]) -> tuple[int, float] | None:
        each = ((table.column([title + ending]), unit) for title in titles for ending, unit in _UNITS.items())
        return next(((column, unit) for column, unit in each if column is not None), None)

    return [find(_STARTS), find(_ENDS), find(["duration"])]


def parts(table: Table) -> list[tuple[int, int]]:
    """Each row's start and length in microseconds. A length of 0 goes to the end."""
    columns, found = time_columns(table), []
    if not columns[0]:
        return [(0, 0)] * len(table.rows)
    for row in table.rows:
        try:
            start, end, duration = (one and _microseconds(row.cell(one[0]), one[1]) for one in columns)
            length = duration if end is None else end - (start or 0)
            is_sound = end is None if start is None else start >= 0 and (length is None or length > 0)
        except (ValueError, OverflowError):
            is_sound = False
        if not is_sound:
            times = ", ".join(f"{table.title(one[0])} {row.cell(one[0])!r}" for one in columns if one)
            raise InputError(f"{table.where(row)} gives no stretch of time: {times}.")
        found.append((0, 0) if start is None else (start, length or 0))
    return found


def _microseconds(cell: str, unit: float) -> int | None:
    """Of a number, or of a time such as 1:02.5."""
    figures = [float(one) for one in unicodedata.normalize("NFKC", cell).replace(",", ".").split(":")] if cell else []
    return round(sum(one * 60**at for at, one in enumerate(reversed(figures))) * unit) if figures else None


def _differences(one: list[str], other: list[str]) -> int:
    return sum(a != b for a, b in zip(one, other, strict=False)) + abs(len(one) - len(other))
