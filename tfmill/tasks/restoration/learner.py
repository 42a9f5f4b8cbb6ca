"""Aligned patches of pairs, and a restorer's loss."""

from collections.abc import Callable

import keras
import numpy as np
import tensorflow as tf

from tfmill.base import InputError
from tfmill.config import user_code
from tfmill.modalities.image.image_codec import Pixels
from tfmill.store.records import Examples
from tfmill.store.results import Tuned
from tfmill.tasks.learner import Batch, Context, Learner, ModelConfig
from tfmill.tasks.preprocessing import Tensors, normalize
from tfmill.tasks.restoration import models, probes, scorer, serving
from tfmill.tasks.restoration.layout import Pairs

_READ_PER_PATCH = 2**18  # bytes; a larger record gives several patches each time that it is read


class Restorer(Learner[Pairs]):
    def __init__(self, context: Context[Pairs]) -> None:
        super().__init__(context)
        self._patch = self.design.size or models.patch_size(context)
        self._flips = "flip" in self.design.augment if context.settings.flip is None else context.settings.flip
        is_ours = context.settings.flip is None and context.settings.augment is None
        if is_ours and self._flips and not probes.flips_hold(models.sampled(context, 40), context.layout.scale):
            self._flips = False
            self.notes.append("Pairs are not flipped, as their degradation seems to have a direction (train.flip).")

    def choose(self) -> ModelConfig:
        return models.MODELS[self.context.settings.model_choice or models.suitable(self.context)](self.context)

    def setup(self) -> None:
        self._augmentations = [user_code.callable_or_factory(name) for name in self.design.augment if name != "flip"]
        name = self.design.loss
        loss = user_code.callable_or_factory(name) if user_code.is_reference(name) else keras.losses.get(name)
        self._loss = getattr(loss, "call", loss)

    def steps_per_epoch(self, batch_size: int) -> int:
        return models.steps_per_epoch(self.context, self._patch, batch_size)

    def order(self, random: np.random.Generator, steps: int, batch_size: int) -> np.ndarray:
        lengths = self.context.train.column("length")
        repeats = int(np.clip(lengths.mean() // _READ_PER_PATCH, 1, max(1, batch_size // 4)))
        rounds = -(-steps * batch_size // (len(lengths) * repeats))
        rows = np.concatenate([random.permutation(len(lengths)) for _ in range(rounds)])
        return np.resize(np.repeat(rows, repeats), (steps, batch_size))

    def prepare(self, rows: np.ndarray, noise: np.ndarray, epoch: int) -> Batch:
        unique, which = np.unique(rows, return_inverse=True)
        pairs: list[probes.Pair] = [models.pair(self.context, record) for record in self.context.train.read(unique)]
        patches = [self._cut(*pairs[int(at)], numbers) for at, numbers in zip(which, noise, strict=True)]
        inputs, targets = map(np.stack, zip(*patches, strict=True))
        return {"inputs": inputs, "targets": targets}

    def _cut(self, given: Pixels, target: Pixels, noise: np.ndarray) -> list[Pixels]:
        (height, width), halves = self._patch, []
        top = int(noise[0] * max(0, given.shape[0] - height + 1))
        left = int(noise[1] * max(0, given.shape[1] - width + 1))
        for half, n in ((given, 1), (target, self.context.layout.scale)):
            patch = half[top * n : (top + height) * n, left * n : (left + width) * n]
            if patch.shape[:2] != (height * n, width * n):
                lacking = [(0, height * n - patch.shape[0]), (0, width * n - patch.shape[1]), (0, 0)]
                patch = np.pad(patch, lacking, "symmetric")
            halves.append(np.flip(patch, tuple(np.flatnonzero(noise[2:4] < 0.5))) if self._flips else patch)
        return halves

    def losses(self, network: keras.Model, batch: Tensors) -> tf.Tensor:
        inputs, targets = (tf.cast(batch[name], tf.float32) for name in ("inputs", "targets"))
        for augmentation in self._augmentations:
            inputs, targets = augmentation(inputs, targets)
        restored = tf.cast(network(normalize(inputs, self.context.constants), training=True), tf.float32)
        return self._loss(normalize(targets, self.context.constants), restored)

    def validator(self, network: keras.Model) -> Callable[[Examples], dict[str, float]]:
        layout, constants = self.context.layout, self.context.constants
        restore = serving.restorer(lambda x: network(x, training=False), layout, constants, self.design.size)

        def validate(examples: Examples) -> dict[str, float]:
            if size := self.design.size:
                fits = (examples.column("height") == size[0]) & (examples.column("width") == size[1])
                if not fits.all():
                    raise InputError(f"Cannot score {examples.column('source')[fits.argmin()]}: {serving.ONE_SIZE}.")
            pairs = map(layout.decode, examples.sample(128, 2**21).read())
            values = np.array([scorer.psnr(restore(given[None]).numpy()[0], target) for given, target in pairs])
            error = np.mean(10 ** (-values / 10)) * (255 / constants["deviation"][0]) ** 2
            return {"loss": float(error), "psnr": float(values.mean())}

        return validate

    def tune(self, network: keras.Model, validation: Examples | None, metric: str | None) -> Tuned:
        return {"size": [*self.design.size] if self.design.size else None}
