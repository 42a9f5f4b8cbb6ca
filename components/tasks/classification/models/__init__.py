"""The classifiers that `train.model` can name."""

from tfmill.components.tasks.classification.models import custom, fast

__all__ = ["MODELS", "custom"]
MODELS = {"fast": fast.design}
