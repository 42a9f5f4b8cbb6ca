"""scikit-learn's random forest, copied into plain TensorFlow operations so that it serves like any other model."""

import dataclasses
import math
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfmill.base import events
from tfmill.modalities.windows import Values, Windows
from tfmill.models import window_pooling
from tfmill.models.estimator import AnyData, FittedModel

_LONGEST_SIDE = 48  # larger inputs are averaged down
_MOST_VALUES = 2**29  # the forest needs its data in memory
_TREES_AT_ONCE = 10


@dataclasses.dataclass(frozen=True)
class RandomForest:
    """An estimator for classes, whose ids it reads from the index's column `label`.

    Attributes:
        classes: How many there are.
        is_balanced: Whether each class counts the same, however many examples it has.
    """

    classes: int
    is_balanced: bool

    def fit(self, data: AnyData) -> FittedModel:
        from sklearn.ensemble import RandomForestClassifier

        modality = data.modality
        width = flat_features(tf.zeros((1, *modality.network_shape))).shape[1]
        examples = data.train.sample(_MOST_VALUES // width, 2**62)
        if len(examples) < len(data.train):
            events.listener().warn(f"The forest is grown on {len(examples):,} of the examples, to fit in memory.")
        batches = (modality.network_input(modality.parse(batch.read()), data.constants) for batch in examples.batches())
        features = np.concatenate([_example_features(batch) for batch in batches])
        labels = examples.column("label")
        weights = 1 / np.bincount(labels)[labels] if self.is_balanced else None

        trees = data.by_preset(30, 100, 300)
        forest = RandomForestClassifier(n_jobs=-1, random_state=data.settings.seed, warm_start=True)
        with events.listener().progress("Growing trees", trees) as advance:
            for grown in range(_TREES_AT_ONCE, trees + 1, _TREES_AT_ONCE):
                forest.set_params(n_estimators=grown).fit(features, labels, weights)
                advance(_TREES_AT_ONCE)
        return FittedModel(f"forest of {trees} trees", ForestNetwork(forest, self.classes), data.constants)


def _example_features(inputs: Values) -> tf.Tensor:
    return window_pooling.peaks(inputs.map(flat_features)) if isinstance(inputs, Windows) else flat_features(inputs)


def flat_features(inputs: tf.Tensor) -> tf.Tensor:
    step = math.ceil(max(inputs.shape[1:3]) / _LONGEST_SIDE)
    small = inputs if step == 1 else tf.nn.avg_pool2d(inputs, step, step, "SAME")
    return tf.reshape(small, [-1, math.prod(small.shape[1:])])


class ForestNetwork(keras.Model):
    """All trees' nodes in one table. A leaf points at itself, and votes for its most common class."""

    def __init__(self, forest: Any, classes: int) -> None:
        super().__init__()
        trees = [estimator.tree_ for estimator in forest.estimators_]
        roots = np.cumsum([0] + [tree.node_count for tree in trees])[:-1]
        self._classes = classes
        self._depth = max(tree.max_depth for tree in trees)
        self.roots = self._table("roots", [roots])
        self.children = self._table("children", list(map(_children, trees, roots)))
        self.feature = self._table("feature", [tree.feature.clip(0) for tree in trees])
        self.threshold = self._table("threshold", [tree.threshold for tree in trees], "float32")
        self.vote = self._table("vote", [forest.classes_[tree.value[:, 0].argmax(1)] for tree in trees])
        self.built = True

    def _table(self, name: str, parts: list[np.ndarray], dtype: str = "int64") -> keras.Variable:
        values = np.concatenate(parts).astype(dtype)
        return self.add_weight(values.shape, lambda shape, dtype: values, dtype, trainable=False, name=name)

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        return self.logits(self.features(inputs))

    def features(self, inputs: tf.Tensor, training: bool = False) -> tf.Tensor:
        return flat_features(inputs)

    def logits(self, features: tf.Tensor) -> tf.Tensor:
        """The logarithm of each class's fraction of the votes."""
        nodes = self.roots + tf.zeros([tf.shape(features)[0], 1], tf.int64)
        for _ in range(self._depth):
            tested = tf.gather(features, tf.gather(self.feature, nodes), batch_dims=1)
            goes_right = tf.cast(tested > tf.gather(self.threshold, nodes), tf.int64)
            nodes = tf.gather(self.children, 2 * nodes + goes_right)
        votes = tf.one_hot(tf.gather(self.vote, nodes), self._classes)
        return tf.math.log(tf.reduce_mean(votes, 1) + 1e-9)


def _children(tree: Any, root: int) -> np.ndarray:
    """Each node's left and right child, by their places in the table."""
    children = np.stack([tree.children_left, tree.children_right], 1)
    itself = np.arange(tree.node_count)[:, None]
    return np.asarray(root + np.where(children < 0, itself, children)).ravel()
