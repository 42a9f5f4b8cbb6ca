from tfmill.core.base.plugins import Lazy
from tfmill.core.recipe.choices import FUNCTION, KERAS_LOSS, PRETRAINED, Choices
from tfmill.core.tasks.base import Task

TASK = Task(
    Lazy(f"{__package__}.layout:Classes"),
    Lazy(f"{__package__}.preprocessing:Pictures"),
    Lazy(f"{__package__}.learner:Classifier"),
    Lazy(f"{__package__}.serving:Signatures"),
    Lazy(f"{__package__}.scorer:Scores"),
    Lazy(f"{__package__}.presenter:Pictures"),
    Choices(
        metrics=("accuracy", "balanced_accuracy", "macro_f1", "pr_auc", "recall.", "precision.", "f1."),
        models=("fast", "linear", "dense", "forest", PRETRAINED, FUNCTION),
        convertible=("fast", "linear", "dense", PRETRAINED, FUNCTION),
        losses=("crossentropy", "smoothed_crossentropy", "focal", KERAS_LOSS, FUNCTION),
        augmentations=(
            *"flip flip_vertical shift crop rotate brightness contrast colour cutout mixup".split(),
            FUNCTION,
        ),
    ),
)
