"""Files elsewhere in the data's own bucket that its tables name by URL, as an import file of Vertex AI does."""

from collections.abc import Iterator

from tfmill.base import InputError
from tfmill.config.settings import Data
from tfmill.data.formats import file_names
from tfmill.data.formats.tree import Tree
from tfmill.io import files


def added_to(tree: Tree, data: Data) -> Tree:
    """Returns the tree from the folder that holds those files too, so that they are read and hashed like the others.

    Tables are searched if the user pointed at one, or if the folder holds nothing else. Only the files that they name
    are added, and no other bucket is opened.
    """
    if not (tree.focus or all(map(file_names.is_table, tree.names))):
        return tree
    tables = filter(file_names.is_table, [tree.focus] if tree.focus else tree.names)
    urls = {url for table in tables for url in _urls_in(tree, table, data)}
    folders = sorted(set(map(file_names.folder_of, urls)))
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
        names=sorted(map(from_root, [*map(tree.file, tree.names), *found])),
        shown=tree.shown,
        focus=tree.focus and from_root(tree.file(tree.focus)),
        hidden=[from_root(tree.file(name)) for name in tree.hidden],
        checksums=tree.checksums | found,
    )


def _urls_in(tree: Tree, table: str, data: Data) -> Iterator[str]:
    from tfmill.data.formats.tables import finder, loading  # and NumPy, which a run on unchanged folders does without

    try:
        sheets = loading.load(tree, table, data.encoding)(finder.has_data_suffix)
    except InputError:  # the reader will report it
        return
    bucket = "/".join(tree.root.split("/")[:3])
    for cell in {cell for sheet in sheets for row in sheet.rows for cell in row.cells}:
        is_outside = cell.startswith(f"{bucket}/") and not cell.startswith(f"{tree.root}/")
        if is_outside and finder.has_data_suffix(cell) and "/../" not in cell:
            yield cell
