"""A SavedModel without variables."""

import tensorflow as tf


class Frozen:
    file = "frozen/saved_model.pb"
    is_lossy = False
    most_examples = 100

    def prepare(self):
        pass

    def write(self, model, folder, scratch):
        model.freeze(tf.uint8, folder / "frozen")

    def run(self, folder, inputs):
        loaded = tf.saved_model.load(str(folder / "frozen"))
        for pixels in inputs:
            (output,) = loaded.signatures["serving_default"](pixels=pixels).values()
            yield output.numpy()
