"""A number in 0..100 from an image."""

import keras
import numpy as np
import tensorflow as tf

from tfmill.modalities.blocks import Card, Table, picture
from tfmill.modalities.image import image_ops
from tfmill.tasks.given import picture as picture_of
from tfmill.tasks.learner import Learner, ModelConfig
from tfmill.tasks.preprocessing import Preprocessing, normalize, pixel_moments, pixel_sums
from tfmill.tasks.presenter import Presenter
from tfmill.tasks.scorer import LUCK, Metric, Scorer, luck_of_gains, trivial
from tfmill.tasks.serving import Convertible, Request, for_pictures, plain


def pixels_of(records):
    return image_ops.from_records(tf.convert_to_tensor(records), tf.identity, tf.uint8)


class Scaled(Preprocessing):
    def features(self):
        return {"image": tf.string, "level": tf.string}

    def analyze(self, inputs):
        return pixel_moments(pixel_sums(tf.io.decode_raw(inputs["image"], tf.uint8)[..., None]))

    def apply(self, inputs, constants):
        return {"image": normalize(tf.io.decode_raw(inputs["image"], tf.uint8, fixed_length=64), constants)}

    def batched(self, serialized, batch_size):
        return serialized.batch(batch_size).map(
            lambda some: (pixels_of(some), tf.strings.to_number(self.parse(some)["level"]))
        )


class Regressor(Learner):
    def choose(self):
        def build():
            line = keras.layers.Dense(1, kernel_initializer="zeros")
            return keras.Sequential([keras.Input((8, 8, 1)), keras.layers.Flatten(), line])

        return ModelConfig("a line", build, epochs=20, batch_size=16, learning_rate=0.01, mixed_precision=False)

    def prepare(self, rows, noise, epoch):
        return self._batch(self.context.train.take(rows))

    def losses(self, network, batch):
        return (network(normalize(batch["pixels"], self.context.constants))[:, 0] - batch["level"] / 100) ** 2

    def validator(self, network):
        return lambda examples: {"loss": float(np.mean(self.losses(network, self._batch(examples))))}

    def _batch(self, examples):
        return {"pixels": pixels_of(examples.read()), "level": examples.column("level").astype(np.float32)}


class Signatures(Convertible):
    OUTPUT = "level"

    def signatures(self, network, constants, tuned):
        level = self.portable(network, constants, tuned)

        def from_pixels(pixels):
            return {"level": level(image_ops.fit(pixels, (8, 8, 1), "stretch"))}

        def from_files(image_bytes):
            return from_pixels(tf.map_fn(image_ops.decode, image_bytes, fn_output_signature=tf.uint8))

        return for_pictures(from_files, from_pixels, lambda examples: from_pixels(pixels_of(examples)))

    def agree(self, one, other):
        return all(self.same_answers(one, other))

    def question(self, given, out):
        return Request({"pixels": picture_of(given).pixels[None]}, lambda outputs: plain(outputs)[0])

    def portable_shape(self, tuned):
        return (None, 8, 8, 1)

    def portable(self, network, constants, tuned):
        return lambda pixels: 100 * network(normalize(pixels, constants))[:, 0]

    def from_portable(self, output):
        return {"level": output}

    def same_answers(self, one, other):
        return list(abs(one["level"] - other["level"]) < 0.01)


class Errors(Scorer):
    def score(self, outputs, examples, owner):
        return {"said": outputs["level"], "level": examples.column("level")}

    def metrics(self):
        return {
            "error": Metric(lambda rows: float(abs(rows["said"] - rows["level"]).mean()), 1, higher_is_better=False)
        }

    def beats_trivial(self, columns):
        gains = abs(np.median(columns["level"]) - columns["level"]) - abs(columns["said"] - columns["level"])
        return trivial(luck_of_gains(gains) <= LUCK, f"a mean gain of {gains.mean():.1f}", "the median")


class Shown(Presenter):
    def facts(self, records):
        levels = records.everything.column("level")
        return {"levels": {"lowest": levels.min(), "highest": levels.max()}}

    def card(self, record, caption):
        return Card(caption, [picture(pixels_of([record]).numpy()[0])])

    def results(self, examples, columns, details, model):
        yield Table("Largest miss", [], [[f"{abs(columns['said'] - columns['level']).max():.1f}"]])
