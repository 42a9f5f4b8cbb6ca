"""The source seam: how files on disk become examples."""

from typing import TYPE_CHECKING

from tfmill.base.registry import Registry

if TYPE_CHECKING:
    from tfmill.data.formats.base import Source

# The first that claims a tree reads it, so the more particular layouts come first.
_BUILT_IN = {
    "clean": f"{__name__}.degraded:Degraded",
    "cifar": f"{__name__}.cifar:Cifar",
    "arrays": f"{__name__}.arrays:Arrays",
    "sounds": f"{__name__}.sounds:LabelledSounds",
    "speech": f"{__name__}.speech:Speech",
    "tfrecords": f"{__name__}.tfrecords:TFRecords",
    "names": f"{__name__}.named:NamedPictures",
    "masks": f"{__name__}.masks:Masks",
    "pairs": f"{__name__}.pairs:Pairs",
    "csv": f"{__name__}.labelled:LabelTable",
    "folders": f"{__name__}.folders:ClassFolders",
}
SOURCES: "Registry[Source]" = Registry("tfmill.sources", "data.format", _BUILT_IN)
