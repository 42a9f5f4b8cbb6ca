"""The registry's entry for regression."""

from tfmill.base.registry import Lazy
from tfmill.config.choices import FUNCTION, KERAS_LOSS, Choices
from tfmill.data.formats.annotations import Annotation
from tfmill.tasks.pooled.task import for_images_and_audio
from tfmill.tasks.task import IMAGE, Task

TASK = for_images_and_audio(
    Task(
        input=IMAGE,
        annotation=Annotation.VALUE,
        target=Lazy("tfmill.tasks.regression.target:RegressionTarget"),
        model=Lazy("tfmill.tasks.regression.model:RegressionModel"),
        metrics=Lazy("tfmill.tasks.regression.metrics:RegressionMetrics"),
        report=Lazy("tfmill.tasks.regression.report:RegressionReport"),
        choices=Choices(
            metrics=("mae", "rmse", "r2"),
            models=(),
            losses=(KERAS_LOSS, FUNCTION),
            unbounded=("mae", "rmse"),
        ),
        no_class_mark="target_value",
    )
)
