from tfmill.base.registry import Lazy
from tfmill.config.choices import FUNCTION, PRETRAINED, Choices
from tfmill.tasks.base import Task

TASK = Task(
    Lazy(f"{__package__}.layout:Masks"),
    Lazy(f"{__package__}.preprocessing:WithMasks"),
    Lazy(f"{__package__}.learner:Segmenter"),
    Lazy(f"{__package__}.serving:Signatures"),
    Lazy(f"{__package__}.scorer:Scores"),
    Lazy(f"{__package__}.presenter:Results"),
    Choices(
        metrics=("miou", "iou.", "recall.", "precision."),
        models=("unet", PRETRAINED, FUNCTION),
        convertible=("unet", PRETRAINED, FUNCTION),
        losses=("crossentropy", "crossentropy_dice"),
        augmentations=("flip", "flip_vertical", "brightness", "contrast", "colour"),
    ),
    no_class_mark="mask_png",
)
