"""Transfer learning: a head on the frozen backbone, and then fine-tuning if it promises to help."""

import functools
import math
from dataclasses import dataclass
from typing import Any

import keras

from tfmill.models import probing, transfer, transformer
from tfmill.models.labelled import Labelled
from tfmill.tasks.learner import Context, ModelConfig

_AFFORDABLE = 0, 4e7, 2e8  # by preset: the pixels that a CPU goes through on a trial that nobody asked for
_FEWEST = 100  # families, of which a fifth must tell whether it helped
_PIXELS_PER_STEP = 2**20  # a step keeps every layer's output


@dataclass(frozen=True, kw_only=True)
class Probed(ModelConfig):
    probe: probing.Probe
    obstacle: str  # why no fine-tuning is tried, where it might have helped


def frozen(probe: probing.Probe, context: Context[Any]) -> keras.Model:
    return transfer.Network(transfer.Body(probe.eye, context.constants), probe.view, probe.head.final)


def design(context: Context[Any], data: Labelled) -> Probed:
    probe, settings = probing.search(context, data), context.settings
    pixels = math.prod(probe.view.size)
    batch_size = context.batch_size(min(32, max(4, _PIXELS_PER_STEP // pixels)))
    epochs = context.epochs(context.by_preset(1, 3, 10), batch_size, context.by_preset(10, 40, 120))
    is_cheap = context.device != "CPU" or 0.8 * len(context.train) * epochs * pixels <= context.by_preset(*_AFFORDABLE)
    obstacles = {
        "the quick preset tries no fine-tuning": settings.preset == "quick",
        f"judging fine-tuning takes over {_FEWEST} unrelated training images": probe.data.families.max() < _FEWEST,
        "fine-tuning would take long on a CPU": not is_cheap,
        "train.minutes is used up": context.seconds_left() <= 0,
    }
    is_open = settings.freeze is None and probe.score < probing.GOOD
    obstacle = next((text for text, holds in obstacles.items() if holds and is_open), "")
    takes_steps = settings.freeze is False or settings.about_steps() or (is_open and not obstacle)

    def build() -> keras.Model:
        eye = transfer.FeatureExtractor(probing.load(context), context.layout.shape, probe.view.size)
        network = transfer.Network(transfer.Body(eye, context.constants), probe.view, probe.head.trial)
        network.body.trainable = not settings.freeze
        return network

    return Probed(
        f"{settings.model}, pretrained",
        build if takes_steps else functools.cache(lambda: frozen(probe, context)),
        epochs if takes_steps else 0,
        batch_size,
        learning_rate=1e-5 if isinstance(probe.eye.backbone.layer, transformer.Transformer) else 1e-4,
        augment=("flip", "shift") if takes_steps else (),
        mixed_precision=not settings.model_folder,  # a SavedModel's types are fixed
        pretrained=True,
        single_view=True,
        probe=probe,
        obstacle=obstacle,
    )
