"""The registry's entry for restoration."""

from tfmill.base.registry import Lazy
from tfmill.config.choices import FUNCTION, KERAS_LOSS, Choices
from tfmill.data.formats.annotations import Annotation
from tfmill.tasks.task import IMAGE_PAIR, Task

TASK = Task(
    input=IMAGE_PAIR,
    annotation=Annotation.IMAGE,
    target=Lazy("tfmill.tasks.restoration.target:RestorationTarget"),
    model=Lazy("tfmill.tasks.restoration.model:RestorationModel"),
    metrics=Lazy("tfmill.tasks.restoration.metrics:RestorationMetrics"),
    report=Lazy("tfmill.tasks.restoration.report:RestorationReport"),
    choices=Choices(
        metrics=("psnr", "ssim", "input_psnr", "input_ssim"),
        unbounded=("psnr", "input_psnr"),
        models=("local", "global", FUNCTION),
        convertible=("local", "global", FUNCTION),
        losses=(KERAS_LOSS, FUNCTION),
        augmentations=("flip", FUNCTION),
    ),
    no_class_mark="label_height",
)
