"""The source seam: is this folder mine, what is in it, and how is one item read? No source imports TensorFlow."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar, NamedTuple, Protocol, TypeVar

from tfmill.config.settings import Data
from tfmill.data.formats.tree import Tree
from tfmill.io import files
from tfmill.modalities.image import image_codec
from tfmill.modalities.sample import Sample
from tfmill.store.plan import LeftOut

__all__ = ["Data", "Item", "Reader", "Sample", "Scan", "Source", "Tree", "read_picture"]  # all that a source needs

PICTURE, SOUND = "picture", "sound"
Columns = tuple[tuple[str, str], ...]  # titles and values


class Item(NamedTuple):
    """One example, found but not yet read."""

    source: str  # where it came from, as users see it
    split: str  # empty where a hash of the content decides
    label: str  # a class name, a transcript, a number, or tags as `tag_lists.packed` writes them
    file: str
    offset: int = 0
    length: int = 0
    target: str = ""  # the other half of a pair
    group: str = ""  # items of one group stay on one side of the split
    bits: int = 16  # how many of them the data set's 16-bit images use
    columns: Columns = ()  # what else its table or record says of it


class Reader(Protocol):
    """Travels to Beam's workers, so it must pickle."""

    def __call__(self, item: Item, slices: files.Slices) -> Sample:
        """Raises Unreadable for a bad item."""


R = TypeVar("R", bound=Reader)
SELF_CONTAINED: list[Reader] = []


@dataclass
class Scan:
    task: str
    items: list[Item]
    reader: Reader
    classes: list[str] = field(default_factory=list)  # in the data's own order, if it has one
    notes: list[str] = field(default_factory=list)
    skipped: list[tuple[str, str]] = field(default_factory=list)  # source and reason
    labels_from: str = "the files"  # these two are shown in the plan
    splits_from: str = "the files"
    used: set[str] = field(default_factory=set)  # the tree's names that were read, beside the items' own files
    unused: dict[str, str] = field(default_factory=dict)  # why a file is left out, where the source knows
    parts_left_out: list[LeftOut] = field(default_factory=list)  # of files that are used otherwise
    heeded: Collection[str] | None = None  # which of the keys that only some layouts take were followed
    guessed: dict[str, object] = field(default_factory=dict)  # the recipe's keys that would fix this reading
    aliases: dict[str, str] = field(default_factory=dict)  # each class's other name in the data: its id, or its folder
    relabelled: list[str] = field(default_factory=list)  # its classes that the recipe drops or renames
    input: str = PICTURE  # where the task takes either
    unit: str = ""  # of the numbers, if their cells name one
    legend: dict[int, str] = field(default_factory=dict)  # the class of each code in the masks; empty text for none

    def leave_out(self, names: Iterable[str], reason: str) -> None:
        """Any file that is neither used nor skipped is left out; this only says why. The first reason stands."""
        self.unused = dict.fromkeys(names, reason) | self.unused


class Source(Protocol):
    LOOKS_LIKE: ClassVar[str]

    def claims(self, tree: Tree, data: Data) -> bool: ...

    def scan(self, tree: Tree, data: Data, scratch: Path) -> Scan:
        """`scratch` is for unpacked copies, and lasts until the items have been read."""


def self_contained(reader: R) -> R:
    """Marks a reader whose sample depends only on the item and on the contents of its `file` and `target`."""
    SELF_CONTAINED.append(reader)
    return reader


@self_contained
def read_picture(item: Item, slices: files.Slices) -> Sample:
    return Sample(*image_codec.read(item.file, item.bits))
