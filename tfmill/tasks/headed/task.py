"""Makes a task of a target's package, for images and for sound."""

import dataclasses
from collections.abc import Sequence

from tfmill.base.registry import Lazy
from tfmill.config.choices import FUNCTION, PRETRAINED, Choices
from tfmill.tasks.base import Task

_INPUTS = "tfmill.tasks.inputs.preprocessing"
_MODELS = ("fast", "linear", "dense", PRETRAINED, FUNCTION)
_OF_PICTURES = (*"flip flip_vertical shift crop rotate brightness contrast colour cutout mixup".split(), FUNCTION)
_OF_SOUND = ("shift", "gain", "mask", "mixup", FUNCTION)


def task(package: str | None, layouts: Sequence[str], learner: str, own: Choices, no_class_mark: str = "") -> Task:
    """`layouts` are for an image and for a clip. `own.models` are those that the target adds, and do not convert."""

    def choices(models: Sequence[str], augmentations: Sequence[str]) -> Choices:
        return own._replace(models=(*models, *own.models), convertible=models, augmentations=augmentations)

    for_pictures = Task(
        Lazy(f"{package}.layout:{layouts[0]}"),
        Lazy(f"{_INPUTS}:Pictures"),
        Lazy(f"{package}.learner:{learner}"),
        Lazy(f"{package}.serving:Signatures"),
        Lazy(f"{package}.scorer:Scores"),
        Lazy(f"{package}.presenter:Results"),
        choices(_MODELS, _OF_PICTURES),
        no_class_mark,
    )
    for_sound = dataclasses.replace(
        for_pictures,
        layout=Lazy(f"{package}.layout:{layouts[1]}"),
        preprocessing=Lazy(f"{_INPUTS}:Clips"),
        choices=choices([name for name in _MODELS if name != PRETRAINED], _OF_SOUND),
    )
    return dataclasses.replace(for_pictures, for_sound=for_sound)
