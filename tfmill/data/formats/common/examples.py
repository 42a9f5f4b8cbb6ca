"""Which files are images, by their names alone, and how an image with its label or its mask becomes an item."""

from collections.abc import Sequence
from typing import NamedTuple

from tfmill.base import text
from tfmill.data.formats import splits
from tfmill.data.formats.base import Columns, Item, Scan, Tree
from tfmill.modalities.image import image_codec


class Example(NamedTuple):
    """An annotated image. Its files are names in the tree, and its role is the split as the data names it."""

    image: str
    role: str
    label: str = ""
    mask: str = ""
    group: str = ""
    columns: Columns = ()


def is_image(name: str) -> bool:
    """Returns whether the name has an image's suffix. Unlike `Tree.images`, this opens no annotation file."""
    suffix = image_codec.suffix(name)
    return suffix in image_codec.SUFFIXES or suffix in image_codec.UNSUPPORTED


def images(tree: Tree) -> list[str]:
    """Returns the names that have an image's suffix."""
    return tree.once(__name__, lambda: list(filter(is_image, tree.names)))


def add_items(examples: Sequence[Example], tree: Tree, scan: Scan) -> None:
    """Adds an item to the scan for each example."""
    split_of = splits.split_by_role(example.role for example in examples)
    for example in examples:
        item = Item(
            source=text.normalize_name(example.image),
            split=split_of[example.role],
            label=example.label,
            file=tree.file(example.image),
            target=example.mask and tree.file(example.mask),
            group=example.group,
            columns=example.columns,
        )
        scan.items.append(item)


def skip(name: str, reason: str, scan: Scan) -> None:
    """Reports a file as an example that cannot be used."""
    scan.skipped.append((text.normalize_name(name), text.normalize_name(reason)))
