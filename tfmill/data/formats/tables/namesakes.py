"""Tells a table's files from others that only have their names.

Cameras give many photos one name, so a name without a folder can match the wrong file once the right one is gone.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence

from tfmill.data.formats import splits
from tfmill.data.formats.base import Tree
from tfmill.data.formats.file_names import folder_of
from tfmill.data.formats.tables.finder import FileFinder, Resolved
from tfmill.data.formats.tables.sheet import Row

_NEARLY_ALL = 0.9


def find(
    tree: Tree, finder: FileFinder, rows: Sequence[Row], file_column: int, resolved: Resolved, role: str
) -> set[str]:
    """Returns the files that rows without a folder match, in folders that the table does not seem to be about.

    A table is about the folder with most of its files, and about those like it: part_2 beside part_1, or test beside
    train. It is about any other folder if a column tells the folders apart, or if it lists nearly all of that folder.

    Args:
        tree: The data set's files.
        finder: The index of the files that the table may name.
        rows: The table's rows.
        file_column: The column that names the files.
        resolved: The files that it matches.
        role: The split that the whole table stands for, or "".
    """
    matched = [
        (row, name)
        for row, name in zip(rows, resolved.unambiguous(), strict=True)
        if name and not re.search(r"[/\\]", row.cell(file_column))
    ]
    listed = Counter(map(folder_of, {name for _, name in matched}))
    if len(listed) < 2:
        return set()
    main = max(sorted(listed), key=listed.__getitem__)
    is_lopsided = listed[main] >= _NEARLY_ALL * listed.total()
    is_in_its_split = bool(role) and tree.roles.of(main) == role
    # A list for one split names only a part of each folder.
    is_partial = bool(role) and not is_in_its_split and listed[main] < _NEARLY_ALL * finder.count_in(main)

    def belongs(folder: str) -> bool:
        if is_in_its_split and tree.roles.of(folder) != role:
            return False
        if _kind_of(folder) == _kind_of(main):
            return True
        return not is_lopsided and (is_partial or listed[folder] >= _NEARLY_ALL * finder.count_in(folder))

    strays = {folder for folder in listed if not belongs(folder)}
    if not strays or _a_column_gives_folders(matched, file_column):
        return set()
    return {name for _, name in matched if folder_of(name) in strays}


def _kind_of(folder: str) -> list[str]:
    """Returns the words of a folder's path without numbers and splits."""
    return [word for word in splits.words(folder) if not splits.is_split_word(word)]


def _a_column_gives_folders(matched: Sequence[tuple[Row, str]], file_column: int) -> bool:
    """Whether each value of some column, such as the class or the speaker, has its files in one folder."""
    width = max(len(row.cells) for row, _ in matched)
    for column in set(range(width)) - {file_column}:
        folders_by_value = defaultdict(set)
        for row, name in matched:
            folders_by_value[row.cell(column)].add(folder_of(name))
        values_repeat = 2 * len(folders_by_value) <= len(matched)
        names_folders = all(f"/{row.cell(column)}/" in f"/{name}" for row, name in matched)
        if names_folders or (values_repeat and all(len(folders) == 1 for folders in folders_by_value.values())):
            return True
    return False
