"""The segmenters that `train.model` can name."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import keras

from tfmill.base import InputError
from tfmill.config.choices import FUNCTION, PRETRAINED
from tfmill.models import custom, model_selection, probing, transfer
from tfmill.tasks.learner import Build, Context, ModelConfig
from tfmill.tasks.segmentation.hints import Hints, learn
from tfmill.tasks.segmentation.layout import CELL, Masks
from tfmill.tasks.segmentation.unet import UNet


class Preset(NamedTuple):
    widths: tuple[int, ...]
    steps: int
    cells: int  # at most, in a backbone's grid


UNET = "unet"
PRESETS = {
    "quick": Preset((16, 24, 32, 48), 240, 200),
    "standard": Preset((16, 32, 48, 96), 1200, 440),
    "best": Preset((24, 48, 96, 128), 4800, 1024),
}
_PATCH = 8 * CELL  # pixels
_EPOCHS, _BATCH = 8, 16
_SMALLEST, _MOST = 96, 20_000  # pixels on the longer side, and images, for a backbone to be worth its cost


@dataclass(frozen=True, kw_only=True)
class Patched(ModelConfig):
    patch: tuple[int, int]
    steps: int  # in an epoch
    hints: Hints | None = None


def suitable(layout: Masks, examples: int) -> tuple[str, str]:
    if max(layout.shape[:2]) < _SMALLEST:
        return UNET, f"images of {layout.shape[1]}x{layout.shape[0]} are too small for a pretrained model"
    if examples > _MOST:
        return UNET, f"{examples:,} masks are enough to learn from scratch"
    return model_selection.BACKBONE, f"{examples:,} masks are too few to learn from scratch"


def unet(context: Context[Masks]) -> Patched:
    layout, widths = context.layout, PRESETS[context.settings.preset].widths
    title = f"unet, widths {'-'.join(map(str, widths))}"
    return _design(context, title, lambda: UNet(layout.shape[2], widths, layout.outputs))


def pretrained(context: Context[Masks]) -> Patched:
    layout, settings, preset = context.layout, context.settings, PRESETS[context.settings.preset]
    if settings.freeze is False:
        raise InputError("For segmentation the pretrained model stays frozen, so train.freeze cannot be false.")
    backbone, scale = (
        probing.load(context).in_depth(),
        min(1, math.sqrt(preset.cells * CELL**2 / math.prod(layout.shape[:2]))),
    )
    rows, columns = (max(1, round(side / CELL * scale)) * backbone.stride for side in layout.shape[:2])
    size: Any = (rows, columns) if backbone.stride else backbone.size
    if (eye := transfer.FeatureExtractor(backbone, layout.shape, size)).graph.structured_outputs[1] is None:
        raise InputError(f"{settings.model} gives one vector for an image, and segmentation needs a grid of them.")
    hints = learn(context, eye)

    def build() -> keras.Model:
        body = transfer.Body(
            transfer.FeatureExtractor(probing.load(context).in_depth(), layout.shape, size), context.constants
        )
        return UNet(layout.shape[2], preset.widths, layout.outputs, body, hints.head)

    return _design(context, f"{settings.model}, pretrained, with a unet", build, pretrained=True, hints=hints)


def own(context: Context[Masks]) -> Patched:
    layout, reference = context.layout, str(context.settings.model)
    size = layout.shape[:2]
    return _design(context, reference, lambda: custom.network(reference, layout, size), patch=size, learning_rate=1e-3)


MODELS = {UNET: unet, PRETRAINED: pretrained, FUNCTION: own}


def _design(context: Context[Masks], title: str, build: Build, **options: Any) -> Patched:
    """An epoch has about the pixels of the training split, and at least an eighth of the preset's steps."""
    sides, steps = context.layout.shape[:2], PRESETS[context.settings.preset].steps
    steps //= 2 if "hints" in options else 1
    patch = options.pop("patch", (min(_PATCH, sides[0]), min(_PATCH, sides[1])))
    batch_size = context.asked_batch_size() or max(2, min(_BATCH, _BATCH * _PATCH**2 // math.prod(patch)))
    per_epoch = math.ceil(len(context.train) * math.prod(sides) / math.prod(patch) / batch_size)
    usual: dict[str, Any] = {"learning_rate": 5e-3, "augment": ("flip", "flip_vertical", "brightness", "contrast")}
    epochs = min(_EPOCHS, max(context.by_preset(1, 2, 8), round(steps / per_epoch)))
    design = {"patch": patch, "steps": max(per_epoch, steps // _EPOCHS), "mixed_precision": False}
    return Patched(title, build, epochs, batch_size, loss="crossentropy_dice", **design | usual | options)
