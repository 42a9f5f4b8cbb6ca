"""scikit-learn's random forest, copied into plain TensorFlow operations so that it serves like any other model."""

import functools
import math
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfmill.base import events
from tfmill.tasks.classification.layout import OfClasses
from tfmill.tasks.inputs.kinds import input_of
from tfmill.tasks.learner import Context, ModelConfig

_LONGEST_SIDE = 48  # larger images are averaged down
_MOST_VALUES = 2**29  # the forest needs its data in memory


def design(context: Context[OfClasses]) -> ModelConfig:
    trees = context.by_preset(30, 100, 300)
    grown = functools.cache(lambda: _grow(context, trees))
    title, classes = f"forest of {trees} trees", len(context.layout.classes)
    return ModelConfig(
        title, lambda: Forest(grown(), classes), epochs=0, batch_size=0, mixed_precision=False, single_view=True
    )


def features(images: tf.Tensor) -> tf.Tensor:
    step = math.ceil(max(images.shape[1:3]) / _LONGEST_SIDE)
    small = images if step == 1 else tf.nn.avg_pool2d(images, step, step, "SAME")
    return tf.reshape(small, [-1, math.prod(small.shape[1:])])


def _grow(context: Context[OfClasses], count: int) -> Any:
    from sklearn.ensemble import RandomForestClassifier

    width = features(tf.zeros((1, *context.layout.shape))).shape[1]
    examples = context.train.sample(_MOST_VALUES // width, 2**62)
    if len(examples) < len(context.train):
        events.listener().warn(f"The forest is grown on {len(examples):,} of the examples, to fit in memory.")
    given = input_of(context.layout)
    parts = (given.for_network(given.parse(part.read()), context.constants) for part in examples.batches())
    values = np.concatenate([features(part) for part in parts])
    balance = context.settings.balance
    is_weighted = balance != "none" and (balance != "auto" or context.layout.is_imbalanced(examples))
    labels = examples.column("label")
    weights = 1 / np.bincount(labels)[labels] if is_weighted else None
    forest = RandomForestClassifier(n_jobs=-1, random_state=context.settings.seed, warm_start=True)
    with events.listener().progress("Growing trees", count) as advance:
        for grown in range(10, count + 1, 10):
            forest.set_params(n_estimators=grown).fit(values, labels, weights)
            advance(10)
    return forest


class Forest(keras.Model):
    """All trees' nodes in one table. A leaf points at itself, and votes for its most common class."""

    def __init__(self, forest: Any, classes: int) -> None:
        super().__init__()
        trees = [estimator.tree_ for estimator in forest.estimators_]
        roots = np.cumsum([0] + [tree.node_count for tree in trees])[:-1]
        self._classes, self._depth = classes, max(tree.max_depth for tree in trees)

        def table(name: str, parts: list[np.ndarray], dtype: str = "int64") -> keras.Variable:
            values = np.concatenate(parts).astype(dtype)
            return self.add_weight(values.shape, lambda shape, dtype: values, dtype, trainable=False, name=name)

        def children(tree: Any, root: int) -> np.ndarray:
            both = np.stack([tree.children_left, tree.children_right], 1)
            return np.asarray(root + np.where(both < 0, np.arange(tree.node_count)[:, None], both)).ravel()

        self.roots = table("roots", [roots])
        self.children = table("children", list(map(children, trees, roots)))
        self.feature = table("feature", [tree.feature.clip(0) for tree in trees])
        self.threshold = table("threshold", [tree.threshold for tree in trees], "float32")
        self.vote = table("vote", [forest.classes_[tree.value[:, 0].argmax(1)] for tree in trees])
        self.built = True

    def call(self, images: tf.Tensor) -> tf.Tensor:
        values = features(images)
        nodes = self.roots + tf.zeros([tf.shape(values)[0], 1], tf.int64)
        for _ in range(self._depth):
            seen = tf.gather(values, tf.gather(self.feature, nodes), batch_dims=1)
            nodes = tf.gather(self.children, 2 * nodes + tf.cast(seen > tf.gather(self.threshold, nodes), tf.int64))
        return tf.math.log(tf.reduce_mean(tf.one_hot(tf.gather(self.vote, nodes), self._classes), 1) + 1e-9)
