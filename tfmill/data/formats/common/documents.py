"""Finds the annotation files that bear a format's marks, and reads them: JSON, CSV and lists."""

import contextlib
import csv
import io
import itertools
import json
import math
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from tfmill.base import InputError, text
from tfmill.config.settings import Data
from tfmill.data.formats.tree import Tree
from tfmill.io import files

_START_BYTES = 2**16
_MAX_PROBED = 64  # files that are opened to learn that a data set is not in a format
_MAX_CELL = 2**31 - 1  # a brush's run lengths exceed the csv module's default
_COMMON_MEDIA = (".jpg", ".png", ".jpeg", ".JPG", ".JPEG", ".tif", ".bmp", ".wav", ".flac", ".mp3", ".ogg")
_DIGITS = re.compile(r"\d+")
_NON_SPACE = re.compile(r"\S")


def names_in(tree: Tree) -> list[str]:
    """Returns the names that may be annotation files. It spares each format a pass over a million images."""
    return tree.once(__name__, lambda: [name for name in tree.names if not name.endswith(_COMMON_MEDIA)])


def with_suffix(tree: Tree, *suffixes: str) -> list[str]:
    """Returns the names that end in one of these suffixes, which are in lower case."""
    return [name for name in names_in(tree) if name.lower().endswith(suffixes)]


def candidates(tree: Tree, *suffixes: str) -> list[str]:
    """Does what `with_suffix` does, but if the user pointed at a file, only that one counts."""
    if tree.focus:
        return [tree.focus] if tree.focus.lower().endswith(suffixes) else []
    return with_suffix(tree, *suffixes)


def marked(tree: Tree, names: Sequence[str], is_marked: Callable[[str], bool]) -> list[str]:
    """Returns the files that pass a test. If none of the few nearest to the root does, the rest are not opened."""

    def among(tested: Sequence[str]) -> list[str]:
        return list(itertools.compress(tested, files.map_concurrently(is_marked, tested, tree.root)))

    probed = _nearest_to_root(names)
    found = among(probed)
    return among(names) if found and len(probed) < len(names) else found


def find(tree: Tree, suffixes: Sequence[str], has_marks: Callable[[str], bool]) -> list[str]:
    """Returns the `candidates` whose start bears a format's marks. `has_marks` tests that text."""
    return marked(tree, candidates(tree, *suffixes), lambda name: has_marks(start_of(tree, name)))


def start_of(tree: Tree, name: str) -> str:
    """Returns the text with which a file starts, whatever its encoding. Several formats ask for the same files."""
    starts: dict[str, str] = tree.once((__name__, "starts"), dict)
    if name in starts:
        return starts[name]
    block = next(_blocks(tree, name), b"")
    start = block.decode(json.detect_encoding(block), errors="replace").lstrip("\ufeff \t\r\n")
    if len(starts) < 4 * _MAX_PROBED:
        starts[name] = start
    return start


def has_marks(tree: Tree, name: str, first: str, *others: str) -> bool:
    """Returns whether a file matches the first pattern near its start, and the others anywhere. All are in ASCII."""
    start = start_of(tree, name)
    if not re.search(first, start):
        return False
    missing = [mark for mark in others if not re.search(mark, start)]
    window = b""
    for block in _blocks(tree, name) if missing else ():
        window = window[-1024:] + block.replace(b"\0", b"")  # without its zero bytes, UTF-16 reads the same
        missing = [mark for mark in missing if not re.search(mark.encode(), window)]
        if not missing:
            break
    return not missing


def lines(tree: Tree, name: str, encoding: str | None = None) -> dict[int, str]:
    """Returns a text file's lines that are not blank, by their numbers.

    Raises:
        InputError: If the file cannot be read as text.
    """
    numbered = enumerate(text.read_text(tree.path(name), encoding).split("\n"), 1)
    stripped = ((number, line.lstrip("\ufeff").strip()) for number, line in numbered)  # `cat` leaves marks inside
    return {number: text.normalize_name(line) for number, line in stripped if line}


def listed(tree: Tree, name: str, data: Data) -> list[str]:
    """Returns the entries in a list of classes or files: its `lines` without comments."""
    return [line for line in lines(tree, name, data.encoding).values() if not line.startswith("# ")]


def as_number(written: str) -> float:
    """Returns the number in a text, or NaN."""
    try:
        return float(written)
    except ValueError:
        return math.nan


def read_json(tree: Tree, name: str, data: Data) -> Any:
    """Returns a JSON file's content.

    Raises:
        InputError: If the file cannot be read, or is not valid.
    """
    content = text.read_text(tree.path(name), data.encoding)
    with _decoding_json(name):
        return json.loads(content, strict=False)


def json_records(tree: Tree, name: str, data: Data) -> Iterator[tuple[str, Any]]:
    """Yields each entry of a list in JSON, or each value in JSON Lines, after its place for messages.

    Raises:
        InputError: If the file cannot be read, or is not valid.
    """
    content = text.read_text(tree.path(name), data.encoding)
    decoder = json.JSONDecoder(strict=False)
    start = 0
    end = 0
    line = 1
    while non_space := _NON_SPACE.search(content, end):
        line += content.count("\n", start, non_space.start())
        start = non_space.start()
        with _decoding_json(name):
            value, end = decoder.raw_decode(content, start)
        if isinstance(value, list):
            yield from ((f"entry {number}", entry) for number, entry in enumerate(value, 1))
        else:
            yield f"line {line}", value


def csv_rows(tree: Tree, name: str, data: Data, sample: str) -> Iterator[tuple[int, list[str]]]:
    """Yields the cells of each row that is not empty, with the number of its line.

    Args:
        tree: The data set's files.
        name: The file's name in the tree.
        data: The recipe's `data` section.
        sample: A line of the file, which shows the delimiter: a comma, a tab, or a spreadsheet's semicolon.

    Raises:
        InputError: If the file cannot be read, or its quotes are unbalanced.
    """
    content = text.read_text(tree.path(name), data.encoding)
    csv.field_size_limit(_MAX_CELL)
    delimiter = max(",\t;", key=sample.count)
    reader = csv.reader(io.StringIO(content), delimiter=delimiter, skipinitialspace=True, strict=True)
    line = 1
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                yield line, [cell.strip() for cell in cells]
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{name} line {line}: {error}. Check the quotes there.") from error


@contextlib.contextmanager
def parsing(where: str, tool: str) -> Iterator[None]:
    """Turns the errors that a record of the wrong shape causes into an `InputError` that names its place."""
    try:
        yield
    except (KeyError, IndexError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise InputError(f"{where} is not as {tool} writes it: {cause}.") from error


def _nearest_to_root(names: Sequence[str]) -> list[str]:
    """Returns a few of the names. Of those in one folder that differ only by number, the first stands for all."""
    if len(names) <= _MAX_PROBED:
        return list(names)
    first_by_pattern: dict[str, str] = {}
    for name in names:
        first_by_pattern.setdefault(_DIGITS.sub("0", name), name)
    return sorted(first_by_pattern.values(), key=lambda name: name.count("/"))[:_MAX_PROBED]


def _blocks(tree: Tree, name: str) -> Iterator[bytes]:
    with contextlib.suppress(OSError), files.open_binary(tree.file(name)) as stream:  # it is reported as left out
        yield from iter(lambda: stream.read(_START_BYTES), b"")


@contextlib.contextmanager
def _decoding_json(name: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, RecursionError) as error:
        raise InputError(f"{name} is not valid JSON: {error}.") from error
