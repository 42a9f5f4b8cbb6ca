"""The optimizer, the rate's schedule and the callbacks: the recipe's where it names them, else the model's own."""

import math
from collections.abc import Callable
from typing import Any

import keras

from tfmill.base import InputError
from tfmill.config import user_code
from tfmill.config.settings import Train
from tfmill.tasks.learner import ModelConfig

_WARM_UP = 0.05
SCHEDULES: dict[str, Callable[[float], float]] = {
    "constant": lambda progress: 1.0,
    "linear": lambda progress: 1 - progress,
    "cosine": lambda progress: min(1.0, 0.1 + progress / _WARM_UP) * (1 + math.cos(math.pi * progress)) / 2,
}
CALLBACKS: dict[str, Callable[[Train], keras.callbacks.Callback]] = {
    "early_stopping": lambda train: keras.callbacks.EarlyStopping(patience=train.patience, restore_best_weights=True),
    "reduce_on_plateau": lambda train: keras.callbacks.ReduceLROnPlateau(factor=0.3, patience=train.patience),
}


def optimizer(settings: Train, design: ModelConfig, steps: int) -> keras.Optimizer:
    chosen = settings.optimizer or design.optimizer
    if callable(chosen):
        made = chosen()
    elif user_code.is_reference(chosen):
        rate = settings.learning_rate if isinstance(settings.learning_rate, float) else 1e-3
        made = user_code.call(chosen, learning_rate=rate, steps=steps)
        if not isinstance(made, keras.Optimizer):
            raise InputError(f"{chosen} must return a Keras optimizer, not {made!r}.")
    else:
        (kind,) = (kind for name, kind in vars(keras.optimizers).items() if name.lower() == chosen.lower())
        made = kind(**({"momentum": 0.9, "nesterov": True} if kind is keras.optimizers.SGD else {}))
    return made


def rates(settings: Train, design: ModelConfig, made: keras.Optimizer, steps: int) -> Callable[[int], float] | None:
    """The learning rate by step; None if the optimizer follows a Keras schedule of its own."""
    if isinstance(made._learning_rate, keras.optimizers.schedules.LearningRateSchedule):
        return None
    # A model's rate goes with its own optimizer. Another optimizer keeps the rate that it came with.
    is_own = settings.optimizer in (None, design.optimizer)
    peak: Any = settings.learning_rate or (design.learning_rate if is_own else float(made.learning_rate))
    if isinstance(peak, str):
        peak = user_code.call(peak, steps=steps)
        if callable(peak):
            return lambda step: float(peak(step))
        if not isinstance(peak, int | float):
            raise InputError(f"{settings.learning_rate} must return a number or a Keras schedule, not {peak!r}.")
    name = settings.schedule or design.schedule
    shape = user_code.load(name) if user_code.is_reference(name) else SCHEDULES[name]
    return lambda step: float(peak * shape(step / steps))


def callbacks(settings: Train, folder: str) -> list[keras.callbacks.Callback]:
    made = []
    for name in settings.callbacks:
        if user_code.is_reference(name):
            result = user_code.call(name, folder=folder)
            made += list(result) if isinstance(result, list | tuple) else [result]
        else:
            made.append(CALLBACKS[name](settings))
        if not all(isinstance(callback, keras.callbacks.Callback) for callback in made):
            raise InputError(f"{name} must return a Keras callback, or a list of them.")
    return made
