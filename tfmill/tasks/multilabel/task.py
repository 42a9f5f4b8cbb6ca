"""The registry's entry for multi-label classification."""

from tfmill.base.registry import Lazy
from tfmill.config.choices import FUNCTION, Choices
from tfmill.data.formats.annotations import Annotation
from tfmill.tasks.pooled.task import for_images_and_audio
from tfmill.tasks.task import IMAGE, Task

TASK = for_images_and_audio(
    Task(
        input=IMAGE,
        annotation=Annotation.TAGS,
        target=Lazy("tfmill.tasks.multilabel.target:MultiLabelTarget"),
        model=Lazy("tfmill.tasks.multilabel.model:MultiLabelModel"),
        metrics=Lazy("tfmill.tasks.multilabel.metrics:MultiLabelMetrics"),
        report=Lazy("tfmill.tasks.multilabel.report:MultiLabelReport"),
        choices=Choices(
            metrics=("macro_f1", "map", "recall.", "precision.", "f1.", "ap."),
            models=(),
            losses=("crossentropy", "focal", FUNCTION),
        ),
        no_class_mark="tag_names",
    )
)
