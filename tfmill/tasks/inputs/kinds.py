"""The input that goes with a layout."""

from typing import Any

from tfmill.tasks.inputs.base import Input
from tfmill.tasks.inputs.layout import Joined
from tfmill.tasks.inputs.picture import Picture
from tfmill.tasks.inputs.pictured import Pictured
from tfmill.tasks.inputs.sound import Sound
from tfmill.tasks.inputs.sounded import Sounded

_KINDS: dict[type, type[Input[Any]]] = {Pictured: Picture, Sounded: Sound}


def input_of(layout: Joined) -> Input[Any]:
    return next(kind(layout) for half, kind in _KINDS.items() if isinstance(layout, half))
