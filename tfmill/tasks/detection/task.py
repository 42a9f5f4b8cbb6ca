"""The registry's entry for object detection."""

from tfmill.base.registry import Lazy
from tfmill.config.choices import PRETRAINED, Choices
from tfmill.data.formats.annotations import Annotation
from tfmill.tasks.task import IMAGE, Task

TASK = Task(
    input=IMAGE,
    annotation=Annotation.BOXES,
    target=Lazy("tfmill.tasks.detection.target:DetectionTarget"),
    model=Lazy("tfmill.tasks.detection.model:DetectionModel"),
    metrics=Lazy("tfmill.tasks.detection.metrics:DetectionMetrics"),
    report=Lazy("tfmill.tasks.detection.report:DetectionReport"),
    choices=Choices(
        metrics=("map", "map50", "precision", "recall", "ap.", "ap50.", "precision.", "recall."),
        models=("convnet", PRETRAINED),
        convertible=("convnet", PRETRAINED),
        augmentations=("flip", "flip_vertical", "shift", "crop", "brightness", "contrast", "colour"),
    ),
    no_class_mark="box_names",
)
