"""The classifiers that `train.model` can name."""

from tfmill.core.recipe.choices import FUNCTION, PRETRAINED
from tfmill.core.tasks.classification.models import custom, fast, forest, plain, pretrained

MODELS = {"fast": fast.design, "linear": plain.linear, "dense": plain.dense, "forest": forest.design}
MODELS |= {PRETRAINED: pretrained.design, FUNCTION: custom.design}
