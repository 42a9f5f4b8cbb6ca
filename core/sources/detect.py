"""The table of sources, and which of them reads a tree."""

from pathlib import Path

from tfmill.core.base.errors import InputError, nearest, some
from tfmill.core.recipe.settings import Data
from tfmill.core.sources import archives, arrays, cifar, degraded, folders, labelled, pairs, speech, tfrecords
from tfmill.core.sources.base import Scan, Source
from tfmill.core.sources.tree import Tree

# The first that claims a tree reads it, so the more particular layouts come first.
SOURCES: dict[str, Source] = {
    "clean": degraded.Degraded(),
    "cifar": cifar.Cifar(),
    "arrays": arrays.Arrays(),
    "speech": speech.Speech(),
    "tfrecords": tfrecords.TFRecords(),
    "pairs": pairs.Pairs(),
    "csv": labelled.LabelTable(),
    "folders": folders.ClassFolders(),
}


def scan(tree: Tree, data: Data, scratch: Path) -> tuple[str, Scan]:
    """The layout's name, and what the tree holds."""
    if data.format and data.format not in SOURCES:
        hint = nearest(data.format, SOURCES)
        raise InputError(f"data.format must be one of {', '.join(SOURCES)}, not {data.format!r}.{hint}")
    if not tree.names:
        raise InputError(f"{tree.shown} holds no data files.")
    chosen = data.format or ("clean" if data.noise or data.downscale else None)
    tried = {chosen: SOURCES[chosen]} if chosen else SOURCES
    for name, source in tried.items():
        if source.claims(tree, data):
            return name, source.scan(tree, data, scratch)
    packed = [name for name in tree.names if name.lower().endswith(archives.SUFFIXES)]
    raise InputError(
        f"Unknown layout in {tree.shown}, which holds {some(tree.names)}. "
        + (f"Point at the archive itself, {packed[0]}, or arrange" if packed else "Arrange")
        + " the data as:"
        + "".join(f"\n  - {source.LOOKS_LIKE}" for source in tried.values())
    )
