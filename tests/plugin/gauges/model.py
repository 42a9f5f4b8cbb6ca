"""A linear model of the level, trained by gradient descent."""

import keras
import numpy as np

from tfmill.plugins import GradientDescent, HeadConfig, ModelConfig, Objective, PooledModel, PortableSpec


class LevelModel(PooledModel):
    head = HeadConfig(outputs=1)
    FROM_SCRATCH = "line"

    def estimator(self):
        return GradientDescent(configure, SquaredError)

    def postprocess(self, fitted, inputs):
        return 100 * fitted.infer(inputs)

    def outputs(self, rows):
        return {"level": rows[:, 0]}

    def agree(self, from_record, other):
        return all(same_levels(from_record, other))

    def portable(self, params):
        def function(fitted):
            return lambda pixels: self.postprocess(fitted, self.modality.network_input(pixels, fitted.constants))

        return PortableSpec("level", (None, *self.modality.values_shape), function, self.outputs, same_levels)


class SquaredError(Objective):
    def batch(self, rows, noise, epoch):
        return self._batch_of(self.data.train.take(rows))

    def losses(self, network, batch):
        inputs = self.data.modality.network_input(batch["pixels"], self.data.constants)
        return (network(inputs)[:, 0] - batch["level"] / 100) ** 2

    def validator(self, network):
        return lambda examples: {"loss": float(np.mean(self.losses(network, self._batch_of(examples))))}

    def _batch_of(self, examples):
        return {"pixels": self.data.modality.parse(examples.read()), "level": np.float32(examples.column("level"))}


def configure(data):
    def build():
        line = keras.layers.Dense(1, kernel_initializer="zeros")
        return keras.Sequential([keras.Input(data.modality.network_shape), keras.layers.Flatten(), line])

    return ModelConfig("a line", build, epochs=20, batch_size=16, learning_rate=0.01, mixed_precision=False)


def same_levels(first, second):
    return list(abs(first["level"] - second["level"]) < 0.01)
