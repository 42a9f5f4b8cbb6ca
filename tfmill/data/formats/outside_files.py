"""Files beyond the data's folder that its tables name, by absolute paths, two dots, or URLs in its own bucket."""

import contextlib
import dataclasses
import os
from collections.abc import Iterator

from tfmill.base import InputError
from tfmill.config.settings import Data
from tfmill.data.formats import file_names
from tfmill.data.formats.common import documents, paths
from tfmill.data.formats.corpora import outside_audio
from tfmill.data.formats.tree import Tree
from tfmill.io import files


def added_to(tree: Tree, data: Data) -> Tree:
    """Returns the tree with those files in it, so that they are read and hashed like the others.

    The caller vouches that the tree is the user's own: a table in a download must not reach this machine's files.
    """
    return _with_objects(tree, data) if files.is_remote(tree.root) else _with_local_files(tree, data)


def _with_local_files(tree: Tree, data: Data) -> Tree:
    cells = [(table, cell) for table, cell in _named_files(tree, data) if cell.startswith(("/", "../"))]
    named = [os.path.normpath(os.path.join(os.path.dirname(tree.file(table)), cell)) for table, cell in cells]
    named += outside_audio.paths_in(tree, data)
    real_root = os.path.realpath(tree.root)
    in_tree = set(tree.names) if named else set()
    outside: dict[str, str] = {}
    names = set()
    for path in named:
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


def _with_objects(tree: Tree, data: Data) -> Tree:
    """Returns the tree from the folder that holds those objects too. No other bucket is opened."""
    bucket = "/".join(tree.root.split("/")[:3])
    urls = {cell for _, cell in _named_files(tree, data) if cell.startswith(f"{bucket}/") and "/../" not in cell}
    folders = sorted({file_names.folder_of(url) for url in urls if not url.startswith(f"{tree.root}/")})
    listings = files.map_concurrently(lambda folder: files.checksums(files.path(folder)), folders, tree.root)
    found = {url: checksum for listing in listings for url, checksum in listing.items() if url in urls}
    if not found:
        return tree
    root = tree.root
    for url in found:
        while not url.startswith(f"{root}/"):
            root = file_names.folder_of(root)

    def from_root(url: str) -> str:
        return url.removeprefix(f"{root}/")

    return Tree(
        root=root,
        names=sorted(map(from_root, {*map(tree.file, tree.names), *found})),
        shown=tree.shown,
        focus=tree.focus and from_root(tree.file(tree.focus)),
        hidden=[from_root(tree.file(name)) for name in tree.hidden],
        checksums=tree.checksums | found,
    )


def _named_files(tree: Tree, data: Data) -> Iterator[tuple[str, str]]:
    """Yields each table with each of its cells that names an image or an audio file.

    Tables are searched if the user pointed at one, or if the folder holds nothing but tables.
    """
    if tree.focus or all(map(file_names.is_table, tree.names)):
        for table in documents.candidates(tree, *file_names.TABLE_SUFFIXES):
            with contextlib.suppress(InputError):  # the reader will report it
                yield from ((table, cell) for cell in _file_cells(tree, table, data))


def _file_cells(tree: Tree, table: str, data: Data) -> set[str]:
    from tfmill.data.formats.tables import finder, loading  # and NumPy, which a run on unchanged folders does without

    if table.lower().endswith(".parquet"):
        from tfmill.data.formats.packed import parquet_files

        if (linked := parquet_files.linked_paths(tree, table)) is not None:
            return set(filter(finder.has_data_suffix, linked))
    sheets = loading.load(tree, table, data.encoding)(finder.has_data_suffix)
    return {cell for sheet in sheets for row in sheet.rows for cell in row.cells if finder.has_data_suffix(cell)}


def _has_copy(path: str, in_tree: set[str]) -> bool:
    """A data set that was copied with its table still names the original's files. The copies count."""
    return not in_tree.isdisjoint(paths.endings(path)[1:-1])
