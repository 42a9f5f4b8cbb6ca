"""Which of a tree's files are tables about its images or clips."""

import re
from collections.abc import Iterator, Sequence

from tfmill.data.formats import litter, splits
from tfmill.data.formats.base import Data, Tree
from tfmill.data.formats.tables import formats, sheet, table
from tfmill.data.formats.tables.finder import Finder, is_named_like_data
from tfmill.data.formats.tables.sheet import key
from tfmill.data.formats.tables.table import Table
from tfmill.data.formats.tree import stem

_TELLING = re.compile(r"label|annotation|metadata|manifest|transcript|split|class|truth|\.trans\.txt$", re.IGNORECASE)
_MOST_UNTOLD = 10


def tables(tree: Tree, names: Sequence[str], data: Data) -> list[Table]:
    """Those that name files of this kind, whether or not the files are there."""
    if not names or not any(name.lower().endswith(litter.TABLES) for name in tree.names):
        return []

    def read_all() -> list[Table]:
        finder = Finder(tree, names)
        return [one for file in _candidates(tree, names) for one in _read(tree, finder, file, data)]

    found = tree.once((__name__, names[0], data.input, data.encoding), read_all)
    if data.input and found and not any(key(one.title(one.file_column)) == key(data.input) for one in found):
        raise found[0].lacks(data.input)
    return found


def _candidates(tree: Tree, names: Sequence[str]) -> list[str]:
    if tree.focus:
        return [tree.focus]
    stems = {stem(name) for name in names}
    files = [name for name in tree.names if name.lower().endswith(litter.TABLES) and "submission" not in name.lower()]
    loose = [name for name in files if name.lower().endswith((".txt", ".json"))]  # may be anything, by the thousand
    top = [name for name in loose if name.count("/") <= 1 and stem(name) not in stems]
    told = [name for name in loose if _TELLING.search(stem(name) + name[-4:]) or splits.role(stem(name))]
    told = [name for name in told if stem(name) not in stems]
    others = [name for name in set(files) - set(loose) if stem(name) not in stems or name.count("/") <= 1]
    return sorted({*others, *told, *(top if len(top) <= _MOST_UNTOLD else ())})


def _read(tree: Tree, finder: Finder, file: str, data: Data) -> Iterator[Table]:
    sheets_by = formats.opened(tree, file, data.encoding)
    for knows in (finder.knows, is_named_like_data):
        sheets = sheets_by(knows)
        each = (one if len(sheets) > 1 or splits.role(one.part) else one._replace(part="") for one in sheets)
        found = [one for raw in each if (one := table.understand(tree, finder, file, raw, knows, data.input))]
        if found:
            yield from found
            return
    # Labels for about as many ids as there are files are theirs, though the ids fit no name.
    for raw in sheets_by(str.isdecimal) if "label" in file.lower() else ():
        one = table.understand(tree, finder, file, raw._replace(part=""), str.isdecimal, None)
        if one and key(one.title(one.file_column)) in sheet.FILE_TITLES | {"id"} and 2 * len(one.rows) > finder.count:
            yield one
