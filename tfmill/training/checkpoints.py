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
    FORMAT: ClassVar = 1
    FILE: ClassVar = "latest.json"

    step: int
    history: list[dict[str, int | float]]
    losses: list[float]  # of the current epoch
    factor: float  # what callbacks have made of the scheduled rate


@dataclass(frozen=True)
class Checkpoints:
    folder: Path
    variables: Mapping[str, keras.Variable]
    arrays: Mapping[str, np.ndarray] = field(default_factory=dict)  # which `restore` fills in place

    def save(self, progress: Progress, callbacks: Sequence[keras.callbacks.Callback]) -> None:
        """latest.json changes last, so a kill at any moment leaves a whole checkpoint."""
        lock.confirm()
        name, names = f"step-{progress.step}", [*self.variables, *self.arrays]
        tensors = [tf.convert_to_tensor(variable.value) for variable in self.variables.values()]
        tensors += self.arrays.values()
        with tf.device("/CPU:0"), files.filling(self.folder, keep=True) as local:
            tf.raw_ops.SaveV2(
                prefix=str(local / name), tensor_names=names, shape_and_slices=[""] * len(names), tensors=tensors
            )
        for number, callback in enumerate(callbacks):
            with (self.folder / f"{name}.callback-{number}.npz").open("wb") as stream:
                np.savez(stream, allow_pickle=False, **dict(_state(callback)))
        progress.write(self.folder / Progress.FILE)
        (self.folder / "checkpoint").write_text(f'model_checkpoint_path: "{name}"\n')
        for file in self.folder.glob("step-*"):
            if not file.name.startswith(f"{name}."):
                files.remove(file)

    def restore(self) -> Progress | None:
        """Loads the latest checkpoint and returns its progress. A damaged one counts as none."""
        try:
            progress = Progress.read(self.folder / Progress.FILE)
            reader = tf.train.load_checkpoint(str(files.local(self.folder) / f"step-{progress.step}"))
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
        for number, callback in enumerate(callbacks):
            file = self.folder / f"step-{step}.callback-{number}.npz"
            with contextlib.suppress(FileNotFoundError), file.open("rb") as stream:
                for key, value in np.load(stream).items():
                    name, _, at = key.partition("/")
                    before = getattr(callback, name) if at not in ("", "0") else []
                    setattr(callback, name, [*before, value] if at else value.item())


def _state(callback: keras.callbacks.Callback) -> Iterator[tuple[str, Any]]:
    """Its numbers, such as the epochs waited, and its lists of arrays, such as the best weights. Not its settings."""
    for name in vars(callback).keys() - inspect.signature(type(callback)).parameters.keys():
        if isinstance(value := getattr(callback, name), int | float | np.number):
            yield name, value
        elif isinstance(value, list) and all(isinstance(one, np.ndarray) and one.dtype != object for one in value):
            yield from ((f"{name}/{at}", one) for at, one in enumerate(value))


def by_name(network: keras.Model, optimizer: keras.Optimizer) -> dict[str, keras.Variable]:
    """Named by position, as Keras numbers its layers by how many were made before in the process."""

    def named(owner: str, variables: list[keras.Variable]) -> dict[str, keras.Variable]:
        return {f"{owner}/{at:03d}/{v.name.rpartition('_')[2]}": v for at, v in enumerate(variables)}

    return named("model", network.variables) | named("optimizer", optimizer.variables)
