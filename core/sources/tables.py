"""Tables that name files, however a spreadsheet or a script saved them."""

import csv
import io
import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from tfmill.core.base import InputError, nearest, some, text
from tfmill.core.sources import splits
from tfmill.core.sources.base import Item
from tfmill.core.sources.tree import TABLES, Tree

_DELIMITERS = (",", ";", "\t", "|", " ")
_FILE_COLUMNS = "path file filename filepath image imagepath imagename img audio wav wavfilename id imageid".split()
_SPLIT_COLUMNS = ("split", "set", "subset", "partition", "usage", "dataset")
_DEBRIS = re.compile(r"\x1b\[[\d;]*m|^```\w*$", re.MULTILINE)  # terminal colours, Markdown fences
_PROBED_ROWS = 200


class Row(NamedTuple):
    line: int
    cells: list[str]


class Entry(NamedTuple):
    where: str  # the table and the line
    written: str  # the file's name as the table has it
    name: str | None  # its name in the tree, if it is there
    role: str
    value: str
    group: str


class Finder:
    """Finds a file by the ways that tables spell it: any ending of its path, any case, with or without suffix."""

    def __init__(self, names: Iterable[str]) -> None:
        self._by_stem: dict[str, list[str]] = defaultdict(list)
        for name in names:
            self._by_stem[_stem(_folded(name))].append(name)
        self.empty = not self._by_stem

    def find(self, written: str, table: str) -> list[str]:
        """The files that fit best. More than one means that the table is ambiguous."""
        wanted = _folded(written)
        base = wanted.rpartition("/")[2]
        fits = [name for name in self._by_stem.get(_stem(wanted), []) if _folded(name).rpartition("/")[2] == base]
        fits = fits or self._by_stem.get(base, [])
        if len(fits) < 2:
            return fits
        home = table.rpartition("/")[0]

        def rank(name: str) -> tuple[int, bool, bool, bool]:
            pairs = zip(reversed(_folded(name).split("/")[:-1]), reversed(wanted.split("/")[:-1]), strict=False)
            shared = len(list(itertools.takewhile(lambda pair: pair[0] == pair[1], pairs)))
            beside = _folded(name) == _folded(f"{home}/{written}")
            return (shared, beside, role_of(name) == role_of(table) != "", name.endswith(written.rpartition("/")[2]))

        best = max(map(rank, fits))
        return [name for name in fits if rank(name) == best]


@dataclass(frozen=True)
class Table:
    name: str
    header: list[str]  # empty if there is none
    rows: list[Row]
    file_column: int

    @property
    def width(self) -> int:
        return len(self.header) or Counter(len(row.cells) for row in self.rows).most_common(1)[0][0]

    def column(self, names: Sequence[str]) -> int | None:
        """The column with the first of these names."""
        keys = {_key(cell): at for at, cell in reversed(list(enumerate(self.header))) if at != self.file_column}
        return next((keys[_key(name)] for name in names if _key(name) in keys), None)

    def value_column(self, chosen: str | None, usual: Sequence[str]) -> int | None:
        """The column of labels: the one chosen, the one with a usual name, or the only one left."""
        if chosen and not self.header and chosen.isdecimal() and 1 <= int(chosen) <= self.width:
            return int(chosen) - 1
        if chosen:
            if (found := self.column([chosen])) is None:
                hint = nearest(chosen, self.header) or f" Its columns are: {', '.join(self.header) or 'unnamed'}."
                raise InputError(f"{self.name} has no column {chosen}.{hint}")
            return found
        if (found := self.column(usual)) is not None:
            return found
        taken = (self.file_column, self.column(_SPLIT_COLUMNS))
        left = [at for at in range(self.width) if at not in taken and (not self.header or self.header[at])]
        if len(left) > 1:
            listed = ", ".join(self.header[at] for at in left if self.header) or "it has no header row, so count from 1"
            raise InputError(f"Which column of {self.name} is the {usual[0]} ({listed})? Name it in data.label.")
        return left[0] if left else None

    def entries(self, finder: Finder, column: int, group_by: str | None = None) -> Iterator[Entry]:
        split_column, group_column, width = (self.column(_SPLIT_COLUMNS), self.column([group_by or "\0"]), self.width)
        if split_column is not None and not any(splits.role(_cell(row, split_column)) for row in self.rows):
            split_column = None
        for row in self.rows:
            where, written = f"{self.name} line {row.line}", _cell(row, self.file_column)
            if len(row.cells) > width:
                advice = "Put quotes around text that holds the separator."
                raise InputError(f"{where} has {len(row.cells)} cells, and the table has {width} columns. {advice}")
            found = finder.find(written, self.name)
            if len(found) > 1:
                raise InputError(f"{where}: {written} could be any of {some(found)}. Give its folder and suffix.")
            role = role_of(self.name) or (role_of(found[0].rpartition("/")[0]) if found else "")
            if split_column is not None and not (role := splits.role(_cell(row, split_column))):
                raise InputError(f"{where}: the split is {_cell(row, split_column)!r}, not train, val or test.")
            group = "" if group_column is None else _cell(row, group_column)
            yield Entry(where, written, found[0] if found else None, role, _cell(row, column), group)


def role_of(name: str) -> str:
    """The split that a path speaks of."""
    return next(filter(None, map(splits.role, name.split("/"))), "")


def find(tree: Tree, finder: Finder, eligible: Callable[[str], bool] = bool) -> list[Table]:
    """The tables near the top of the tree that name the finder's files."""
    if finder.empty:
        return []
    names = [name for name in tree.names if name.lower().endswith(TABLES) and name.count("/") <= 1 and eligible(name)]
    if len(plain := [name for name in names if name.lower().endswith(".txt")]) > 10:  # one beside each file
        names = sorted(set(names) - set(plain))
    names = sorted({*names, *(name for name in tree.names if name.endswith(".trans.txt"))})  # LibriSpeech's
    names = [tree.focus] if tree.focus else [name for name in names if "submission" not in name.lower()]
    return [table for name in names if (table := _read(tree, name, finder)) and table.width > 1]


def entries(
    found: list[Table], finder: Finder, chosen: str | None, usual: Sequence[str], group_by: str | None
) -> Iterator[Entry]:
    """Of the tables that have a column of labels by name, or failing that of all."""
    named = [table for table in found if table.column([chosen] if chosen else usual) is not None]
    columns = [(table, table.value_column(chosen, usual)) for table in named or found]
    if found and all(column is None for _, column in columns):
        raise InputError(f"{found[0].name} names files, and has no {usual[0]} column.")
    for table, column in columns:
        if column is not None:
            yield from table.entries(finder, column, group_by)


def as_item(entry: Entry, tree: Tree, split: str) -> Item:
    """For an entry whose file is there."""
    assert entry.name is not None
    return Item(text.clean(entry.name), split, entry.value, tree.file(entry.name), group=entry.group)


def merged(entries: Iterable[Entry]) -> Iterator[Entry]:
    """Each file once. Rows that disagree about a file are refused."""
    seen: dict[str, Entry] = {}
    for entry in entries:
        first = seen.setdefault(entry.name or entry.where, entry)
        if (first.value, first.role) != (entry.value, entry.role):
            raise InputError(
                f"{entry.written} is listed twice, differently: {first.where} has {first.value!r} {first.role}, "
                f"and {entry.where} has {entry.value!r} {entry.role}. Remove one, or point at one table."
            )
        if first is entry:
            yield entry


def _read(tree: Tree, name: str, finder: Finder) -> Table | None:
    content = _DEBRIS.sub("", text.read_text(tree.path(name)))
    best: tuple[int, str, int] = (0, "", 0)
    for delimiter in _DELIMITERS:
        rows = list(itertools.islice(_rows(content, delimiter, None), _PROBED_ROWS))
        named = {at for row in rows[:10] for at, cell in enumerate(row.cells) if _key(cell) in _FILE_COLUMNS}
        hits = {(at, cell) for row in rows for at, cell in enumerate(row.cells) if finder.find(cell, name)}
        # Row numbers can match files named 1.jpg, 2.jpg by chance, so a full name or a fitting title counts more.
        scores = Counter(at for at, cell in hits for _ in range(1 + 2 * ("." in cell) + (at in named)))
        for at, score in scores.items():
            best = max(best, (score, delimiter, at), key=lambda candidate: candidate[0])
    if not best[0]:
        return None
    _, delimiter, column = best
    rows = list(_rows(content, delimiter, name))
    if delimiter == " " and column == 0:  # a name, and then a label that may have spaces of its own
        rows = [Row(row.line, [row.cells[0], " ".join(row.cells[1:])][: len(row.cells)]) for row in rows]
    first = next(at for at, row in enumerate(rows) if finder.find(_cell(row, column), name))
    above = rows[:first]
    titled = [at for at, row in enumerate(above) if _key(_cell(row, column)) in _FILE_COLUMNS and row.cells[1:]]
    while above and not titled and re.search(r"\.\w{3,4}$", _cell(above[-1], column)) and above[-1].cells[1:]:
        above.pop()  # a row whose file is missing, not a header
    if titled:
        above = above[: titled[-1] + 1]
    header = above[-1].cells if above and len(above[-1].cells) > max(1, column) else []
    body = [row for row in rows[len(above) :] if row.cells != header and not _is_comment(row, finder, name)]
    return Table(name, header, body, column)


def _is_comment(row: Row, finder: Finder, table: str) -> bool:
    return row.cells[0].startswith("#") and not any(finder.find(cell, table) for cell in row.cells)


def _rows(content: str, delimiter: str, strict_for: str | None) -> Iterator[Row]:
    """Rows with any content. Broken quoting is an error if `strict_for` names the table, and else the end."""
    # Tab- and bar-separated manifests are written without quoting, unless a spreadsheet saved them.
    quotings: list[Any] = [csv.QUOTE_MINIMAL, csv.QUOTE_NONE]
    content = re.sub(r'(?<=") +(?=[,;\t|]|$)', "", content, flags=re.MULTILINE) if strict_for else content
    for quoting in quotings[delimiter == " " : 1 + (delimiter in "\t| ")]:
        stream, strict = io.StringIO(content), bool(strict_for)
        reader = csv.reader(stream, delimiter=delimiter, skipinitialspace=True, quoting=quoting, strict=strict)
        rows, line = [], 1
        try:
            for raw in itertools.islice(reader, None if strict_for else 10 * _PROBED_ROWS):
                cells = [text.clean(cell).strip().strip("\ufeff\u200b") for cell in raw]
                while cells and not cells[-1]:
                    cells.pop()
                if cells:
                    rows.append(Row(line, cells))
                line = reader.line_num + 1
        except csv.Error as error:
            problem = error
            if strict_for:
                continue
        return iter(rows)
    raise InputError(f"{strict_for} line {line}: {problem}. Check the quotes there.")


def _cell(row: Row, column: int) -> str:
    return row.cells[column] if column < len(row.cells) else ""


def _key(title: str) -> str:
    return re.sub(r"[\W_]", "", title.casefold()) or title


def _folded(name: str) -> str:
    return text.clean(name).casefold().replace("\\", "/").removeprefix("./").lstrip("/")


def _stem(name: str) -> str:
    base = name.rpartition("/")[2]
    return base.rpartition(".")[0] or base
