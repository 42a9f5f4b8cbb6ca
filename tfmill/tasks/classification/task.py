from tfmill.config.choices import FUNCTION, KERAS_LOSS, Choices
from tfmill.tasks.headed.task import task

_CHOICES = Choices(
    metrics=("accuracy", "balanced_accuracy", "macro_f1", "pr_auc", "recall.", "precision.", "f1."),
    models=("forest",),
    losses=("crossentropy", "smoothed_crossentropy", "lightly_smoothed_crossentropy", "focal", KERAS_LOSS, FUNCTION),
)
TASK = task(__package__, ("Classes", "SoundClasses"), "Classifier", _CHOICES)
