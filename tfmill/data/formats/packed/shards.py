"""What every packed format is read into: shards of examples, whose fields hold values, images or audio."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tfmill.data.formats import splits
from tfmill.data.formats.base import IMAGE, SOUND, Tree
from tfmill.io import files
from tfmill.modalities.audio import audio_codec
from tfmill.modalities.image import image_codec


class Blob(NamedTuple):
    """Where the bytes of an embedded image or audio file lie. A length of 0 stands for the whole of `file`."""

    file: str
    offset: int
    length: int

    def read(self, slices: files.Slices) -> bytes:
        """Returns the bytes.

        Raises:
            Unreadable: If a whole file cannot be read.
        """
        return slices.read(self.file, self.offset, self.length) if self.length else files.read_item(self.file)


@dataclass(slots=True)
class Example:
    """One row of a Parquet file, or one sample of a WebDataset.

    Attributes:
        source: Its name in messages and reports.
        values: Its fields other than images and audio, by title.
        role: Its split, as `splits` describes.
        problem: Why some of its fields could not be read.
    """

    source: str
    values: dict[str, Any] = field(default_factory=dict)
    role: str = ""
    problem: str = ""


@dataclass
class Shard:
    """One file of examples.

    Attributes:
        name: Its name in the tree.
        examples: Its examples, in order.
        media: `IMAGE` or `SOUND`, for each field that holds embedded files.
        locate: Returns each example's file in one of those fields, or None where it has none. It may have to copy them.
        class_names: The names of the class ids, for each field that declares them.
    """

    name: str
    examples: list[Example]
    media: dict[str, str]
    locate: Callable[[str], Sequence[Blob | None]]
    class_names: dict[str, list[str]] = field(default_factory=dict)


def media_kind(name: str) -> str:
    """Returns `IMAGE` or `SOUND` by a file's suffix, or "" if it is neither."""
    if image_codec.suffix(name) in image_codec.SUFFIXES:
        return IMAGE
    return SOUND if audio_codec.has_audio_suffix(name) else ""


def outnumber_loose_files(example_count: int, tree: Tree) -> bool:
    """Returns whether so many packed examples are the data set, and not an export that lies beside its files."""
    loose_count = sum(bool(media_kind(name)) for name in tree.names)
    return 2 * loose_count < example_count


def roles_of(names: Sequence[str]) -> dict[str, str]:
    """Returns the role of each shard, from its own name or else from its folders' names."""
    roles = splits.Roles(names)
    return {name: roles.of_last_part(name) or roles.of(name) for name in names}
