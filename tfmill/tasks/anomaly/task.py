"""The registry's entry for anomaly detection."""

from tfmill.base.registry import Lazy
from tfmill.config.choices import PRETRAINED, Choices
from tfmill.data.formats.annotations import Annotation
from tfmill.tasks.task import Task

TASK = Task(
    input=Lazy("tfmill.modalities.image.grid_spec:GridImageSpec"),
    annotation=Annotation.DEFECT,
    target=Lazy("tfmill.tasks.anomaly.target:AnomalyTarget"),
    model=Lazy("tfmill.tasks.anomaly.model:AnomalyModel"),
    metrics=Lazy("tfmill.tasks.anomaly.metrics:AnomalyMetrics"),
    report=Lazy("tfmill.tasks.anomaly.report:AnomalyReport"),
    choices=Choices(
        metrics=(
            *("auroc", "pixel_auroc", "recall", "false_alarm_rate", "synthetic_auroc", "synthetic_recall"),
            *("auroc.", "recall."),
        ),
        models=("pixels", PRETRAINED),
        convertible=("pixels", PRETRAINED),
    ),
)
