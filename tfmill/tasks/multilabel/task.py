from tfmill.config.choices import FUNCTION, Choices
from tfmill.tasks.headed.task import task

_CHOICES = Choices(
    metrics=("macro_f1", "map", "recall.", "precision.", "f1.", "ap."),
    models=(),
    losses=("crossentropy", "focal", FUNCTION),
)
TASK = task(__package__, ("Tags", "SoundTags"), "Tagger", _CHOICES, no_class_mark="tag_names")
