from tfmill.base.registry import Lazy
from tfmill.config.choices import FUNCTION, KERAS_LOSS, Choices
from tfmill.tasks.base import Task

TASK = Task(
    Lazy(f"{__package__}.layout:Pairs"),
    Lazy(f"{__package__}.preprocessing:Pictures"),
    Lazy(f"{__package__}.learner:Restorer"),
    Lazy(f"{__package__}.serving:Signatures"),
    Lazy(f"{__package__}.scorer:Scores"),
    Lazy(f"{__package__}.presenter:Pictures"),
    Choices(
        metrics=("psnr", "ssim", "input_psnr", "input_ssim"),
        unbounded=("psnr", "input_psnr"),
        models=("local", "global", FUNCTION),
        convertible=("local", "global", FUNCTION),
        losses=(KERAS_LOSS, FUNCTION),
        augmentations=("flip", FUNCTION),
    ),
    no_class_mark="label_height",
)
