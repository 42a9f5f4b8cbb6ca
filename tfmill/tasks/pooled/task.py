"""Makes a pooled task for both images and audio."""

import dataclasses
from collections.abc import Sequence

from tfmill.config.choices import FUNCTION, PRETRAINED, Choices
from tfmill.tasks.task import AUDIO, Task

_MODELS = ("fast", "linear", "dense", PRETRAINED, FUNCTION)
_IMAGE_AUGMENTATIONS = (
    *("flip", "flip_vertical", "shift", "crop", "rotate"),
    *("brightness", "contrast", "colour", "cutout", "mixup", FUNCTION),
)
_AUDIO_AUGMENTATIONS = ("shift", "gain", "mask", "mixup", FUNCTION)


def for_images_and_audio(task: Task) -> Task:
    """Adds the shared models and augmentations to a task on `IMAGE`, and its variant for audio.

    The models that the task names itself are taken not to be exportable.
    """

    def choices(augmentations: Sequence[str]) -> Choices:
        all_models = (*_MODELS, *task.choices.models)
        return task.choices._replace(models=all_models, convertible=_MODELS, augmentations=augmentations)

    for_audio = dataclasses.replace(task, input=AUDIO, choices=choices(_AUDIO_AUGMENTATIONS))
    return dataclasses.replace(task, choices=choices(_IMAGE_AUGMENTATIONS), variants={"sound": for_audio})
