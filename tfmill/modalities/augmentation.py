"""What the augmentations of all modalities share.

An augmentation works on a whole batch inside the training step. Its random numbers are drawn beforehand, from the seed
and the step, so that a resumed run repeats and the number of replicas does not matter.
"""

from collections.abc import Callable, Mapping

import tensorflow as tf

from tfmill.config import user_code

Augmentation = Callable[[tf.Tensor, tf.Tensor], tf.Tensor]  # of float values, and batch x NUMBERS uniform numbers
NUMBERS = 18  # for each example; every augmentation takes columns of its own
FLIP_NUMBER = 0
PARTNER_NUMBER = 17  # chooses the example that mixup blends in
_MIXUP_NUMBER = 16
MIXUP = "mixup"  # which changes the labels too, so the objective applies it


def mixup(values: tf.Tensor, partners: tf.Tensor, noise: tf.Tensor) -> tf.Tensor:
    """Blends inputs or targets with their partners' (Zhang et al., 2018): by up to half, and mostly by little."""
    weights = 0.5 * noise[:, _MIXUP_NUMBER] ** 3
    return values + tf.reshape(weights, [-1] + [1] * (values.shape.rank - 1)) * (partners - values)


def lookup(name: str, built_in: Mapping[str, Augmentation]) -> Augmentation:
    """The augmentation that `train.augment` names: a built-in one, or the user's function or Keras layer."""
    if not user_code.is_reference(name):
        return built_in[name]
    function = user_code.callable_or_factory(name)
    is_layer = hasattr(function, "trainable")
    options = {"training": True} if is_layer else {}
    return lambda values, noise: tf.cast(function(values, **options), tf.float32)
