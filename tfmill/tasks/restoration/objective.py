"""How a restoration network is trained: on aligned patches of each pair."""

import math

import keras
import numpy as np
import tensorflow as tf

from tfmill.base import InputError
from tfmill.config import user_code
from tfmill.modalities.image import flipping, patches
from tfmill.modalities.image.pair_modality import ONE_SIZE, ImagePairModality
from tfmill.modalities.image.pair_spec import ImagePair
from tfmill.modalities.preprocessing import Tensors
from tfmill.models import losses
from tfmill.models.estimator import AnyData, Validator
from tfmill.models.gradient_descent import Batch, ModelConfig, Objective
from tfmill.store.records import Examples
from tfmill.tasks.restoration import linear_fits, metrics

_PATCH_SIDE = 48  # pixels of the target
_LONGEST_EPOCH = 500  # steps; large photos would otherwise make one epoch of hours
_BYTES_PER_PATCH = 2**18  # a larger record gives several patches each time that it is read
_BOTH_AXES = (flipping.VERTICAL, flipping.HORIZONTAL)


class RestorationObjective(Objective):
    def __init__(self, data: AnyData, config: ModelConfig) -> None:
        super().__init__(data, config)
        self._patch_size = config.params.size or patch_size(data)

        def unsafe_axes() -> tuple[int, ...]:
            return () if linear_fits.is_symmetric(sample_pairs(data, 40), data.spec.input.scale) else _BOTH_AXES

        proposed = _BOTH_AXES if "flip" in config.augment else ()
        flips = flipping.choose(data.settings, proposed, unsafe_axes, by_setting=_BOTH_AXES)
        self._flip_axes = flips.axes
        if flips.refused:
            data.runtime.note("Pairs are not flipped, as their degradation seems to have a direction (train.flip).")

    def setup(self) -> None:
        self._augmentations = [user_code.callable_or_factory(name) for name in self.config.augment if name != "flip"]
        self._loss = losses.lookup(self.config.loss).per_example

    def steps_per_epoch(self, batch_size: int) -> int:
        return steps_per_epoch(self.data, self._patch_size, batch_size)

    def order(self, random: np.random.Generator, steps: int, batch_size: int) -> np.ndarray:
        lengths = self.data.train.column("length")
        repeats = int(np.clip(lengths.mean() // _BYTES_PER_PATCH, 1, max(1, batch_size // 4)))
        passes = math.ceil(steps * batch_size / (len(lengths) * repeats))
        rows = np.concatenate([random.permutation(len(lengths)) for _ in range(passes)])
        return np.resize(np.repeat(rows, repeats), (steps, batch_size))

    def batch(self, rows: np.ndarray, noise: np.ndarray, epoch: int) -> Batch:
        distinct_rows, pair_of_row = np.unique(rows, return_inverse=True)
        pairs = [preprocessed_pair(self.data, record) for record in self.data.train.read(distinct_rows)]
        cut = [self._patches(pairs[int(index)], numbers) for index, numbers in zip(pair_of_row, noise, strict=True)]
        inputs, targets = map(np.stack, zip(*cut, strict=True))
        return {"inputs": inputs, "targets": targets}

    def losses(self, network: keras.Model, batch: Tensors) -> tf.Tensor:
        inputs = tf.cast(batch["inputs"], tf.float32)
        targets = tf.cast(batch["targets"], tf.float32)
        for augment in self._augmentations:
            inputs, targets = augment(inputs, targets)
        restored = tf.cast(network(self.data.constants.normalize(inputs), training=True), tf.float32)
        return self._loss(self.data.constants.normalize(targets), restored)

    def validator(self, network: keras.Model) -> Validator:
        spec = self.data.spec.input
        constants = self.data.constants
        size = self.config.params.size
        restore = ImagePairModality(spec).image_to_image(lambda x: network(x, training=False), constants, size)

        def validate(examples: Examples) -> dict[str, float]:
            if size:
                fits = (examples.column("height") == size[0]) & (examples.column("width") == size[1])
                if not fits.all():
                    raise InputError(f"Cannot score {examples.column('source')[fits.argmin()]}: {ONE_SIZE}.")
            pairs = map(spec.pair, examples.sample(128, 2**21).read())
            psnr = np.array([metrics.psnr(restore(image[None]).numpy()[0], target) for image, target in pairs])
            normalized_error = np.mean(10 ** (-psnr / 10)) * (255 / constants.deviation[0]) ** 2
            return {"loss": float(normalized_error), "psnr": float(psnr.mean())}

        return validate

    def _patches(self, pair: ImagePair, noise: np.ndarray) -> list[np.ndarray]:
        corners = (max(0, side - size + 1) for side, size in zip(pair.input.shape, self._patch_size, strict=False))
        corner = [int(number * count) for number, count in zip(noise, corners, strict=False)]
        flipped_axes = [axis for axis in self._flip_axes if noise[2 + axis] < 0.5]
        return patches.cut(pair, corner, self._patch_size, flipped_axes)


def patch_size(data: AnyData) -> tuple[int, int]:
    """In pixels of the input. The few images that are smaller get padded."""
    usual = _PATCH_SIDE // min(data.spec.input.scale, 2)
    height, width = (min(usual, int(np.quantile(data.train.column(side), 0.1))) for side in ("height", "width"))
    return height, width


def steps_per_epoch(data: AnyData, patch: tuple[int, int], batch_size: int) -> int:
    pixels = (data.train.column("height") * data.train.column("width")).sum()
    return int(min(_LONGEST_EPOCH, math.ceil(pixels / math.prod(patch) / batch_size)))


def preprocessed_pair(data: AnyData, record: bytes) -> ImagePair:
    """With the user's preprocessing applied to the whole input."""
    image, target = data.spec.input.pair(record)
    return ImagePair(np.asarray(data.constants.preprocess(image[None]))[0], target)


def sample_pairs(data: AnyData, count: int) -> list[ImagePair]:
    return [data.spec.input.pair(record) for record in data.train.sample(count, 2**26).read()]
