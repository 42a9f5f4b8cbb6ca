"""Files beyond the data's folder that its tables name, by absolute paths or by paths that begin with two dots."""

import dataclasses
import os
from collections.abc import Iterator

from tfmill.base import InputError
from tfmill.config.settings import Data
from tfmill.data.formats import file_names
from tfmill.data.formats.corpora import outside_audio
from tfmill.data.formats.exports import bucket_files
from tfmill.data.formats.tree import Tree
from tfmill.io import files


def added_to(tree: Tree, data: Data) -> Tree:
    """Returns the tree with those files in it, so that they are read and hashed like the others.

    The caller vouches that the tree is the user's own: a table in a download must not reach this machine's files.
    """
    if files.is_remote(tree.root):
        return bucket_files.added_to(tree, data)
    paths = [*_paths_in_tables(tree, data), *outside_audio.paths_in(tree, data)]
    real_root = os.path.realpath(tree.root)
    in_tree = set(tree.names) if paths else set()
    outside: dict[str, str] = {}
    names = set()
    for path in paths:
        if _has_copy(path, in_tree) or not os.path.isfile(path):
            continue
        folder, base = os.path.split(path)
        if folder not in outside:
            outside[folder] = os.path.relpath(os.path.realpath(folder), real_root)
        names.add(os.path.normpath(f"{outside[folder]}/{base}"))
    if not names:
        return tree
    folders = {path: "" if folder == "." else folder for path, folder in outside.items()}
    return dataclasses.replace(tree, names=sorted(in_tree | names), outside=folders)


def _paths_in_tables(tree: Tree, data: Data) -> Iterator[str]:
    """Tables are searched if the user pointed at one, or if the folder holds nothing but tables."""
    if tree.focus or all(map(file_names.is_table, tree.names)):
        for table in filter(file_names.is_table, [tree.focus] if tree.focus else tree.names):
            yield from _paths_in(tree, table, data)


def _paths_in(tree: Tree, table: str, data: Data) -> Iterator[str]:
    """Yields the full paths of the images and audio files that the table's cells name beyond its own folder."""
    from tfmill.data.formats.tables import finder  # and NumPy, which a run on unchanged folders does without

    try:
        cells = _cells_of(tree, table, data)
    except InputError:  # the reader will report it
        return
    table_folder = os.path.dirname(tree.file(table))
    for cell in cells:
        if cell.startswith(("/", "../")) and finder.has_data_suffix(cell):
            yield os.path.normpath(os.path.join(table_folder, cell))


def _cells_of(tree: Tree, table: str, data: Data) -> set[str]:
    from tfmill.data.formats.tables import finder, loading

    if table.lower().endswith(".parquet"):
        from tfmill.data.formats.packed import parquet_files

        if (paths := parquet_files.linked_paths(tree, table)) is not None:
            return set(paths)
    sheets = loading.load(tree, table, data.encoding)(finder.has_data_suffix)
    return {cell for sheet in sheets for row in sheet.rows for cell in row.cells}


def _has_copy(path: str, in_tree: set[str]) -> bool:
    """A data set that was copied with its table still names the original's files. The copies count."""
    parts = path.split("/")
    return any("/".join(parts[start:]) in in_tree for start in range(1, len(parts) - 1))
