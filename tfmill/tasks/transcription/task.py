"""The registry's entry for transcription."""

from tfmill.base.registry import Lazy
from tfmill.config.choices import FUNCTION, PRETRAINED, Choices
from tfmill.data.formats.annotations import Annotation
from tfmill.tasks.task import VARIABLE_AUDIO, Task

_MODELS = ("convolutions", PRETRAINED, FUNCTION)
TASK = Task(
    input=VARIABLE_AUDIO,
    annotation=Annotation.TEXT,
    target=Lazy("tfmill.tasks.transcription.target:TranscriptionTarget"),
    model=Lazy("tfmill.tasks.transcription.model:TranscriptionModel"),
    metrics=Lazy("tfmill.tasks.transcription.metrics:TranscriptionMetrics"),
    report=Lazy("tfmill.tasks.transcription.report:TranscriptionReport"),
    choices=Choices(
        metrics=("cer", "wer"),
        models=_MODELS,
        convertible=_MODELS,
        losses=("ctc",),
        augmentations=("mask", FUNCTION),
    ),
)
