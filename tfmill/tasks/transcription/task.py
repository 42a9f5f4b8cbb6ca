from tfmill.base.registry import Lazy
from tfmill.config.choices import FUNCTION, Choices
from tfmill.tasks.base import Task

TASK = Task(
    Lazy(f"{__package__}.layout:Clips"),
    Lazy(f"{__package__}.preprocessing:Spectrograms"),
    Lazy(f"{__package__}.learner:Transcriber"),
    Lazy(f"{__package__}.serving:Signatures"),
    Lazy(f"{__package__}.scorer:Scores"),
    Lazy(f"{__package__}.presenter:Sounds"),
    Choices(("cer", "wer"), ("convolutions", FUNCTION), losses=("ctc",), augmentations=("mask", FUNCTION)),
)
