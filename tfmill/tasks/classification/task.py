"""The registry's entry for classification."""

from tfmill.base.registry import Lazy
from tfmill.config.choices import FUNCTION, KERAS_LOSS, Choices
from tfmill.data.formats.annotations import Annotation
from tfmill.tasks.pooled.task import for_images_and_audio
from tfmill.tasks.task import IMAGE, Task

TASK = for_images_and_audio(
    Task(
        input=IMAGE,
        annotation=Annotation.CLASS,
        target=Lazy("tfmill.tasks.classification.target:ClassificationTarget"),
        model=Lazy("tfmill.tasks.classification.model:ClassificationModel"),
        metrics=Lazy("tfmill.tasks.classification.metrics:ClassificationMetrics"),
        report=Lazy("tfmill.tasks.classification.report:ClassificationReport"),
        choices=Choices(
            metrics=("accuracy", "balanced_accuracy", "macro_f1", "pr_auc", "recall.", "precision.", "f1."),
            models=("forest",),
            losses=(
                "crossentropy",
                "smoothed_crossentropy",
                "lightly_smoothed_crossentropy",
                "focal",
                KERAS_LOSS,
                FUNCTION,
            ),
        ),
    )
)
