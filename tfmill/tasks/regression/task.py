from tfmill.config.choices import FUNCTION, KERAS_LOSS, Choices
from tfmill.tasks.headed.task import task

_CHOICES = Choices(metrics=("mae", "rmse", "r2"), models=(), losses=(KERAS_LOSS, FUNCTION), unbounded=("mae", "rmse"))
TASK = task(__package__, ("Numbers", "SoundNumbers"), "Regressor", _CHOICES, no_class_mark="target_value")
