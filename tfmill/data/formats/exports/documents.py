"""Finds the JSON and CSV files that bear a tool's marks, and parses them."""

import contextlib
import csv
import io
import json
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from tfmill.base import InputError, Unreadable, text
from tfmill.data.formats.base import Data, Tree
from tfmill.data.formats.drawn import orientation
from tfmill.io import files

_START_BYTES = 2**16
_MAX_PROBED = 64  # files that are opened to learn that a data set has no export
_MAX_CELL = 2**31 - 1  # a brush's run lengths exceed the csv module's default
_DIGITS = re.compile(r"\d+")
_NON_SPACE = re.compile(r"\S")


def find(tree: Tree, suffixes: tuple[str, ...], has_marks: Callable[[str], bool]) -> list[str]:
    """Returns the files whose start bears a format's marks: all in the tree, or the one that the user pointed at.

    Args:
        tree: The data set's files.
        suffixes: The format's suffixes, in lower case.
        has_marks: Tests the text with which a file starts.
    """
    names = [tree.focus] if tree.focus else tree.names
    candidates = [name for name in names if name.lower().endswith(suffixes)]
    starts = files.map_concurrently(lambda name: start_of(tree, name), _nearest_to_root(candidates), tree.root)
    if not any(list(map(has_marks, starts))):
        return []
    marks = files.map_concurrently(lambda name: has_marks(_read_start(tree, name)), candidates, tree.root)
    return [name for name, is_marked in zip(candidates, marks, strict=True) if is_marked]


def start_of(tree: Tree, name: str) -> str:
    """Returns the text with which a file starts. It is read once for all formats."""
    return tree.once((__name__, name), lambda: _read_start(tree, name))


def json_values(tree: Tree, name: str, data: Data) -> Iterator[tuple[int, Any]]:
    """Yields each value with the number of its line: one for JSON, and many for JSON Lines.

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
        try:
            value, end = decoder.raw_decode(content, start)
        except (ValueError, RecursionError) as error:
            raise InputError(f"{name} is not valid JSON: {error}. Export it again.") from error
        yield line, value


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


def image_size(tree: Tree, name: str) -> tuple[int, int]:
    """Returns an image's width and height, for an export that does not state them.

    Raises:
        Unreadable: If the file is no image.
    """
    size = orientation.read_header(tree.file(name)).upright_size
    if size is None:
        raise Unreadable("its size cannot be read")
    return size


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


def _read_start(tree: Tree, name: str) -> str:
    try:
        with files.open_binary(tree.file(name)) as stream:
            start = stream.read(_START_BYTES)
    except OSError:  # it is reported as left out
        return ""
    return start.decode(json.detect_encoding(start), errors="replace").lstrip("\ufeff \t\r\n")
