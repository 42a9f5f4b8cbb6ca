"""Which source reads a tree."""

from pathlib import Path

from tfmill.core.base import InputError, some
from tfmill.core.sources import SOURCES, archives
from tfmill.core.sources.base import Data, Scan, Tree


def scan(tree: Tree, data: Data, scratch: Path) -> tuple[str, Scan]:
    """The layout's name, and what the tree holds."""
    if not tree.names:
        raise InputError(f"{tree.shown} holds no data files.")
    chosen = data.format or ("clean" if data.noise or data.downscale else None)
    tried = {name: SOURCES.get(name) for name in ([chosen] if chosen else SOURCES.references())}
    for name, source in tried.items():
        if source.claims(tree, data):
            return name, source.scan(tree, data, scratch)
    packed = [name for name in tree.names if name.lower().endswith(archives.SUFFIXES)]
    raise InputError(
        f"Unknown layout in {tree.shown}, which holds {some(tree.names)}. "
        + (f"Point at the archive itself, {packed[0]}, or arrange" if packed else "Arrange")
        + " the data as:",
        *(f"  - {source.LOOKS_LIKE}" for source in tried.values()),
    )
