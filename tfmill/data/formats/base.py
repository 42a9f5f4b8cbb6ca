"""The contract of a source: does it recognize this folder, which examples are in it, and how is one of them read?

No source imports TensorFlow.
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar, NamedTuple, Protocol, TypeVar

from tfmill.config.settings import Data
from tfmill.data.formats.annotations import Annotation
from tfmill.data.formats.tree import Tree
from tfmill.io import files
from tfmill.modalities.image import image_codec
from tfmill.modalities.sample import Sample
from tfmill.store.plan import LeftOut

# All that a source needs.
__all__ = ["Annotation", "Data", "Item", "ItemReader", "Sample", "Scan", "Source", "Tree", "read_image"]

# The values of `Scan.input`.
IMAGE = "picture"
SOUND = "sound"

Columns = tuple[tuple[str, str], ...]  # pairs of a title and a value


class Item(NamedTuple):
    """One example that has been found, but not yet read.

    Attributes:
        source: The example's name in messages and reports, usually its path in the tree.
        split: "train", "eval" or "test". If it is empty, a hash of the content decides.
        label: A class name, a transcript, a number as text, or several labels as `tag_lists.packed` writes them.
        file: The full path or URL of the file that holds the input, as `Tree.file` gives it.
        offset: Where the example starts, in a file that holds several. The unit is up to the scan's reader.
        length: How long the example is there.
        target: The full path or URL of its target image or mask, if it has one.
        group: Items of one group, such as a patient's scans, stay in one split.
        decoding: How the data set's images are decoded. The conversion sets it.
        columns: What else its table or record says about it, as pairs of a title and a value.

    Example:
        >>> Item(source="cats/1.jpg", split="", label="cat", file="/data/cats/1.jpg").label
        'cat'
    """

    source: str
    split: str
    label: str
    file: str
    offset: int = 0
    length: int = 0
    target: str = ""
    group: str = ""
    decoding: image_codec.Decoding = image_codec.DEFAULT_DECODING
    columns: Columns = ()


class ItemReader(Protocol):
    """Decodes one item. It is sent to other processes and to Beam's workers, so it must be picklable."""

    def __call__(self, item: Item, slices: files.Slices) -> Sample:
        """Returns the item's content.

        Args:
            item: The example to read.
            slices: Reads byte ranges, for files that hold many examples.

        Raises:
            Unreadable: If the item is bad. The run skips it and reports the reason.
        """


R = TypeVar("R", bound=ItemReader)
SELF_CONTAINED: list[ItemReader] = []  # the readers that `self_contained` has marked


@dataclass
class Scan:
    """What a source found in a tree: the examples, how to read them, and what to tell the user.

    Only the first three attributes are required.

    Attributes:
        annotation: What the data says about each example: an `Annotation`. A reader that is made for one task may give
            that task's name in its place.
        items: The examples.
        reader: Decodes one of the items.
        classes: The class names in the data's own order, if it has one.
        notes: Warnings for the user, in whole sentences.
        skipped: The name of each example that cannot be used, with the reason.
        labels_from: Where the labels come from, as the plan shows it.
        splits_from: Where the splits come from, as the plan shows it.
        used: The names in the tree that were read besides the items' own files, such as a table of labels.
        unused: Why a file is left out, by its name. `leave_out` adds to it.
        parts_left_out: What is left out of files that are otherwise used, such as rows without a label.
        heeded: Which of the format-specific `data` keys, such as "label" and "encoding", were followed. The user is
            told of any other that is set. None turns that check off.
        guessed: The recipe's keys and values that would pin this reading. `tfmill init` writes them out.
        aliases: Each class's other name in the data: its id, or its folder.
        relabelled: The classes that the recipe drops or renames. The conversion sets it.
        input: `IMAGE` or `SOUND`, for a task that takes either.
        unit: The unit of regression targets, if their cells name one.
        legend: For segmentation, the class of each code in the masks. An empty name marks pixels to ignore.

    Example:
        >>> item = Item("cats/1.jpg", "", "cat", "/data/cats/1.jpg")
        >>> scan = Scan(Annotation.CLASS, [item], read_image, labels_from="the folders' names")
        >>> scan.leave_out(["cover.jpg"], "in no class folder")
    """

    annotation: str
    items: list[Item]
    reader: ItemReader
    classes: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    skipped: list[tuple[str, str]] = field(default_factory=list)
    labels_from: str = "the files"
    splits_from: str = "the files"
    used: set[str] = field(default_factory=set)
    unused: dict[str, str] = field(default_factory=dict)
    parts_left_out: list[LeftOut] = field(default_factory=list)
    heeded: Collection[str] | None = None
    guessed: dict[str, object] = field(default_factory=dict)
    aliases: dict[str, str] = field(default_factory=dict)
    relabelled: list[str] = field(default_factory=list)
    input: str = IMAGE
    unit: str = ""
    legend: dict[int, str] = field(default_factory=dict)

    def leave_out(self, names: Iterable[str], reason: str) -> None:
        """Records why these files are left out, should they end up neither used nor skipped.

        Args:
            names: Names in the tree. Those that are used after all are not reported.
            reason: What the user is told. A file keeps the first reason that it was given.
        """
        self.unused = dict.fromkeys(names, reason) | self.unused


class Source(Protocol):
    """Reads one layout of data. Another package adds one with an entry point in the group `tfmill.sources`.

    Attributes:
        LOOKS_LIKE: Describes the layout in a phrase, for the message about data that no source claims.

    Example:
        >>> class PrefixedImages:
        ...     LOOKS_LIKE = "images named CLASS--NUMBER.jpg"
        ...
        ...     def claims(self, tree, data):
        ...         return all("--" in name for name in tree.names)
        ...
        ...     def scan(self, tree, data, scratch):
        ...         items = [Item(name, "", name.partition("--")[0], tree.file(name)) for name in tree.images]
        ...         return Scan(Annotation.CLASS, items, read_image)
    """

    LOOKS_LIKE: ClassVar[str]

    def claims(self, tree: Tree, data: Data) -> bool:
        """Returns whether the files are in this layout. The first source that says so reads them.

        Args:
            tree: The data set's files.
            data: The recipe's `data` section.
        """

    def scan(self, tree: Tree, data: Data, scratch: Path) -> Scan:
        """Lists the examples. They are decoded later, by the scan's reader.

        Args:
            tree: The data set's files.
            data: The recipe's `data` section.
            scratch: A folder for unpacked copies. It may not exist yet, and lasts until the items have been read.

        Raises:
            InputError: If the data cannot be used. The message names the cause and the fix.
        """


def self_contained(reader: R) -> R:
    """Marks a reader whose sample depends only on the item and on the contents of its `file` and `target`.

    Incremental conversion can then reuse the record of an item whose files have not changed.
    """
    SELF_CONTAINED.append(reader)
    return reader


@self_contained
def read_image(item: Item, slices: files.Slices) -> Sample:
    """Decodes `item.file` as an image. This is the `ItemReader` for data that has one image in each file.

    Raises:
        Unreadable: If the file is missing, damaged, or not an image.
    """
    return Sample(*image_codec.read(item.file, item.decoding))
