"""The registry's entry for segmentation."""

from tfmill.base.registry import Lazy
from tfmill.config.choices import FUNCTION, PRETRAINED, Choices
from tfmill.data.formats.annotations import Annotation
from tfmill.tasks.task import Task

TASK = Task(
    input=Lazy("tfmill.modalities.image.grid_spec:GridImageSpec"),
    annotation=Annotation.MASK,
    target=Lazy("tfmill.tasks.segmentation.target:SegmentationTarget"),
    model=Lazy("tfmill.tasks.segmentation.model:SegmentationModel"),
    metrics=Lazy("tfmill.tasks.segmentation.metrics:SegmentationMetrics"),
    report=Lazy("tfmill.tasks.segmentation.report:SegmentationReport"),
    choices=Choices(
        metrics=("miou", "iou.", "recall.", "precision."),
        models=("unet", PRETRAINED, FUNCTION),
        convertible=("unet", PRETRAINED, FUNCTION),
        losses=("crossentropy", "crossentropy_dice"),
        augmentations=("flip", "flip_vertical", "shift", "crop", "brightness", "contrast", "colour"),
    ),
    no_class_mark="mask_png",
)
