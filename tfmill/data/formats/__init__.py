"""The readers: how files on disk become examples.

`fetch` turns `data.path` into a `Tree` of files. `detect` finds the `Source` that claims the tree, and the source's
`Scan` lists the examples as `Item`s. `base` defines these types.
"""

from typing import TYPE_CHECKING

from tfmill.base.registry import Registry
from tfmill.data.formats import collections, corpora, drawn, exports, packed

if TYPE_CHECKING:
    from tfmill.data.formats.base import Source

# The keys are the values of data.format. The first source that claims a tree reads it, so the more specific come first.
_BUILT_IN = {
    "clean": f"{__name__}.degraded:DegradedImages",
    **exports.SOURCES,
    **drawn.SOURCES,
    **collections.SOURCES,
    **packed.SOURCES,
    **corpora.SOURCES,
    "cifar": f"{__name__}.cifar:Cifar",
    "arrays": f"{__name__}.arrays:Arrays",
    "sounds": f"{__name__}.labelled_audio:LabelledAudio",
    "speech": f"{__name__}.speech:Speech",
    "tfrecords": f"{__name__}.tfrecords:TFRecords",
    "names": f"{__name__}.name_labels:LabelsInNames",
    "masks": f"{__name__}.masks:Masks",
    "pairs": f"{__name__}.pairs:Pairs",
    "csv": f"{__name__}.label_tables:LabelTable",
    "folders": f"{__name__}.folders:ClassFolders",
}
SOURCES: "Registry[Source]" = Registry("tfmill.sources", "data.format", _BUILT_IN)
