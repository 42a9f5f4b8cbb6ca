"""The optimizer, the learning rate and the callbacks: the recipe's where it names them, and else the model's own."""

import math
from collections.abc import Callable
from typing import Any

import keras

from tfmill.base import InputError
from tfmill.config import user_code
from tfmill.config.settings import Train
from tfmill.models.gradient_descent import ModelConfig
from tfmill.workarounds import keras_internals

_WARM_UP = 0.05  # of the steps
SCHEDULES: dict[str, Callable[[float], float]] = {  # from the fraction of the steps taken to that of the peak rate
    "constant": lambda progress: 1.0,
    "linear": lambda progress: 1 - progress,
    "cosine": lambda progress: min(1.0, 0.1 + progress / _WARM_UP) * (1 + math.cos(math.pi * progress)) / 2,
}
CALLBACKS: dict[str, Callable[[Train], keras.callbacks.Callback]] = {
    "early_stopping": lambda train: keras.callbacks.EarlyStopping(patience=train.patience, restore_best_weights=True),
    "reduce_on_plateau": lambda train: keras.callbacks.ReduceLROnPlateau(factor=0.3, patience=train.patience),
}


def optimizer(settings: Train, config: ModelConfig, steps: int) -> keras.Optimizer:
    chosen = settings.optimizer or config.optimizer
    if callable(chosen):
        return chosen()
    if user_code.is_reference(chosen):
        rate = settings.learning_rate if isinstance(settings.learning_rate, float) else 1e-3
        made = user_code.call(chosen, learning_rate=rate, steps=steps)
        if not isinstance(made, keras.Optimizer):
            raise InputError(f"{chosen} must return a Keras optimizer, not {made!r}.")
        return made
    (optimizer_class,) = (value for name, value in vars(keras.optimizers).items() if name.lower() == chosen.lower())
    if optimizer_class is keras.optimizers.SGD:
        return optimizer_class(momentum=0.9, nesterov=True)
    return optimizer_class()


def learning_rates(
    settings: Train, config: ModelConfig, made_optimizer: keras.Optimizer, steps: int
) -> Callable[[int], float] | None:
    """The learning rate by step; None if the optimizer follows a Keras schedule of its own."""
    if keras_internals.has_schedule(made_optimizer):
        return None
    # A model's rate goes with its own optimizer. Another optimizer keeps the rate that it came with.
    is_models_own = settings.optimizer in (None, config.optimizer)
    peak: Any = settings.learning_rate or (
        config.learning_rate if is_models_own else float(made_optimizer.learning_rate)
    )
    if isinstance(peak, str):
        peak = user_code.call(peak, steps=steps)
        if callable(peak):
            return lambda step: float(peak(step))
        if not isinstance(peak, int | float):
            raise InputError(f"{settings.learning_rate} must return a number or a Keras schedule, not {peak!r}.")
    name = settings.schedule or config.schedule
    schedule = user_code.load(name) if user_code.is_reference(name) else SCHEDULES[name]
    return lambda step: float(peak * schedule(step / steps))


def callbacks(settings: Train, folder: str) -> list[keras.callbacks.Callback]:
    made = []
    for name in settings.callbacks:
        if not user_code.is_reference(name):
            made.append(CALLBACKS[name](settings))
            continue
        result = user_code.call(name, folder=folder)
        users = list(result) if isinstance(result, list | tuple) else [result]
        if not all(isinstance(callback, keras.callbacks.Callback) for callback in users):
            raise InputError(f"{name} must return a Keras callback, or a list of them.")
        made += users
    return made
