from tfmill.core.base.plugins import Lazy
from tfmill.core.recipe.choices import FUNCTION, Choices
from tfmill.core.tasks.base import Task

TASK = Task(
    Lazy(f"{__package__}.layout:Clips"),
    Lazy(f"{__package__}.preprocessing:Spectrograms"),
    Lazy(f"{__package__}.learner:Transcriber"),
    Lazy(f"{__package__}.serving:Signatures"),
    Lazy(f"{__package__}.scorer:Scores"),
    Lazy(f"{__package__}.presenter:Sounds"),
    Choices(("cer", "wer"), ("convolutions", FUNCTION), losses=("ctc",), augmentations=("mask", FUNCTION)),
)
