"""Images as for any target. Their masks pass through."""

import tensorflow as tf

from tfmill.tasks.inputs.preprocessing import Pictures


class WithMasks(Pictures):
    def features(self) -> dict[str, tf.DType]:
        return super().features() | {"mask_png": tf.string}
