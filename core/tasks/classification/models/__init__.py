"""The classifiers that `train.model` can name."""

from tfmill.core.tasks.classification.models import custom, fast, forest, plain, pretrained

__all__ = ["MODELS", "custom", "pretrained"]
MODELS = {"fast": fast.design, "linear": plain.linear, "dense": plain.dense, "forest": forest.design}
