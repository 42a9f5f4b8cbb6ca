"""Checkpoints of the model, the optimizer and the step. `tf.train.load_checkpoint` reads them."""

import contextlib
import inspect
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

import keras
import numpy as np
import tensorflow as tf

from tfmill.base import InputError
from tfmill.io import files
from tfmill.store import lock
from tfmill.store.stored import Stored


class Progress(Stored):
    """How far a training run has come, as the latest checkpoint records it."""

    FORMAT: ClassVar = 1
    FILE: ClassVar = "latest.json"

    step: int
    history: list[dict[str, int | float]]
    losses: list[float]  # of the current epoch
    factor: float  # by which callbacks have multiplied the scheduled learning rate


@dataclass(frozen=True)
class Checkpoints:
    """Saves and restores the checkpoint of one training run. Only the latest is kept.

    Attributes:
        folder: Where the files lie, on this machine or in a bucket.
        variables: The model's and the optimizer's, by their names in the checkpoint.
        arrays: Further state by name, which `restore` fills in place.
    """

    folder: Path
    variables: Mapping[str, keras.Variable]
    arrays: Mapping[str, np.ndarray] = field(default_factory=dict)

    def save(self, progress: Progress, callbacks: Sequence[keras.callbacks.Callback]) -> None:
        """Writes a checkpoint with the callbacks' state, and removes the one before it.

        latest.json changes last, so a kill at any moment leaves a whole checkpoint.
        """
        lock.confirm()
        prefix = f"step-{progress.step}"
        names = [*self.variables, *self.arrays]
        tensors = [tf.convert_to_tensor(variable.value) for variable in self.variables.values()]
        tensors += self.arrays.values()
        with tf.device("/CPU:0"), files.writing_folder(self.folder, keep=True) as local:
            tf.raw_ops.SaveV2(
                prefix=str(local / prefix), tensor_names=names, shape_and_slices=[""] * len(names), tensors=tensors
            )
        for number, callback in enumerate(callbacks):
            with self._callback_file(progress.step, number).open("wb") as stream:
                np.savez(stream, allow_pickle=False, **dict(_callback_state(callback)))
        progress.write(self.folder / Progress.FILE)
        (self.folder / "checkpoint").write_text(f'model_checkpoint_path: "{prefix}"\n')
        for file in self.folder.glob("step-*"):
            if not file.name.startswith(f"{prefix}."):
                files.remove(file)

    def restore(self) -> Progress | None:
        """Loads the latest checkpoint and returns its progress, or None if it is missing or damaged."""
        try:
            progress = Progress.read(self.folder / Progress.FILE)
            reader = tf.train.load_checkpoint(str(files.local_path(self.folder) / f"step-{progress.step}"))
            values = [reader.get_tensor(name) for name in self.variables]
            arrays = {name: reader.get_tensor(name) for name in self.arrays}
        except (InputError, OSError, ValueError, KeyError, RuntimeError, IndexError, tf.errors.OpError):
            return None
        for variable, value in zip(self.variables.values(), values, strict=True):
            variable.assign(value)
        for name, value in arrays.items():
            self.arrays[name][:] = value
        return progress

    def restore_callbacks(self, step: int, callbacks: Sequence[keras.callbacks.Callback]) -> None:
        """Gives each callback the state that it had at this step, if any was saved."""
        for number, callback in enumerate(callbacks):
            with contextlib.suppress(FileNotFoundError), self._callback_file(step, number).open("rb") as stream:
                _set_callback_state(callback, np.load(stream))

    def _callback_file(self, step: int, number: int) -> Path:
        return self.folder / f"step-{step}.callback-{number}.npz"


def _callback_state(callback: keras.callbacks.Callback) -> Iterator[tuple[str, Any]]:
    """Its numbers, such as the epochs waited, and its lists of arrays, such as the best weights. Not its settings."""
    settings = inspect.signature(type(callback)).parameters.keys()
    for name in vars(callback).keys() - settings:
        value = getattr(callback, name)
        if isinstance(value, int | float | np.number):
            yield name, value
        elif isinstance(value, list) and all(map(_saves_without_pickle, value)):
            for index, array in enumerate(value):
                yield f"{name}/{index}", array


def _saves_without_pickle(value: object) -> bool:
    return isinstance(value, np.ndarray) and value.dtype != object


def _set_callback_state(callback: keras.callbacks.Callback, state: Mapping[str, np.ndarray]) -> None:
    for key, value in state.items():
        name, _, index = key.partition("/")
        if not index:
            setattr(callback, name, value.item())
        elif index == "0":
            setattr(callback, name, [value])
        else:
            setattr(callback, name, [*getattr(callback, name), value])


def variables_by_name(network: keras.Model, optimizer: keras.Optimizer) -> dict[str, keras.Variable]:
    """Returns the variables under their names in a checkpoint, such as `model/003/kernel`.

    They are named by position, as Keras numbers its layers by how many were made before in the process.
    """
    named = {}
    for owner, variables in (("model", network.variables), ("optimizer", optimizer.variables)):
        for position, variable in enumerate(variables):
            role = variable.name.rpartition("_")[2]
            named[f"{owner}/{position:03d}/{role}"] = variable
    return named
