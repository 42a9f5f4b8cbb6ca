"""The readers: how files on disk become examples.

`fetch` turns `data.path` into a `Tree` of files. `detect` finds the `Source` that claims the tree, and the source's
`Scan` lists the examples as `Item`s. `base` defines these types.

The named formats lie in `drawn`, `benchmarks`, `exports`, `packed` and `corpora`, and what they share in `common`.
"""

from typing import TYPE_CHECKING

from tfmill.base.registry import Registry

if TYPE_CHECKING:
    from tfmill.data.formats.base import Source

# The keys are the values of data.format. The first source that claims a tree reads it, so the more specific come first.
_BUILT_IN = {
    "clean": f"{__name__}.degraded:DegradedImages",
    "label_studio": f"{__name__}.exports.label_studio:LabelStudio",
    "vertex": f"{__name__}.exports.vertex:VertexImport",
    "fiftyone": f"{__name__}.exports.fiftyone:FiftyOne",
    "roboflow": f"{__name__}.exports.roboflow:Roboflow",
    "coco": f"{__name__}.drawn.coco:Coco",
    "cvat": f"{__name__}.drawn.cvat:Cvat",
    "labelme": f"{__name__}.drawn.labelme:Labelme",
    "cityscapes": f"{__name__}.benchmarks.cityscapes:Cityscapes",
    "mvtec": f"{__name__}.benchmarks.mvtec:MVTec",
    "yolo": f"{__name__}.benchmarks.yolo:Yolo",
    "voc": f"{__name__}.benchmarks.voc:PascalVoc",
    "parquet": f"{__name__}.packed.parquet:Parquet",
    "webdataset": f"{__name__}.packed.webdataset:WebDataset",
    "kaldi": f"{__name__}.corpora.kaldi:Kaldi",
    "sphinx": f"{__name__}.corpora.sphinx:Sphinx",
    "cifar": f"{__name__}.cifar:Cifar",
    "arrays": f"{__name__}.arrays:Arrays",
    "sounds": f"{__name__}.labelled_audio:LabelledAudio",
    "speech": f"{__name__}.speech:Speech",
    "tfrecords": f"{__name__}.tfrecords:TFRecords",
    "names": f"{__name__}.name_labels:LabelsInNames",
    "masks": f"{__name__}.masks:Masks",
    "pairs": f"{__name__}.pairs:Pairs",
    "boxes": f"{__name__}.box_tables:BoxTable",
    "csv": f"{__name__}.label_tables:LabelTable",
    "good": f"{__name__}.good_images:GoodImages",
    "folders": f"{__name__}.folders:ClassFolders",
}
SOURCES: "Registry[Source]" = Registry("tfmill.sources", "data.format", _BUILT_IN)
