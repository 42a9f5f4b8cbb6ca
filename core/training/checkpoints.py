"""Checkpoints of the model, the optimizer and the step. `tf.train.load_checkpoint` reads them."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf

from tfmill.core.base import files

FORMAT = 1
_LATEST = "latest.json"


@dataclass(frozen=True)
class Checkpoints:
    folder: Path
    variables: Mapping[str, keras.Variable]

    def save(self, step: int, state: Mapping[str, Any]) -> None:
        """latest.json changes last, so a kill at any moment leaves a whole checkpoint."""
        name = f"step-{step}"
        tensors = [tf.convert_to_tensor(variable.value) for variable in self.variables.values()]
        with tf.device("/CPU:0"), files.filling(self.folder, keep=True) as local:
            tf.raw_ops.SaveV2(
                prefix=str(local / name),
                tensor_names=list(self.variables),
                shape_and_slices=[""] * len(tensors),
                tensors=tensors,
            )
        files.write_json(self.folder / _LATEST, {**state, "format": FORMAT, "step": step})
        (self.folder / "checkpoint").write_text(f'model_checkpoint_path: "{name}"\n')
        for file in self.folder.glob("step-*"):
            if not file.name.startswith(f"{name}."):
                files.remove(file)

    def restore(self) -> dict[str, Any] | None:
        """Loads the latest checkpoint and returns its state. A damaged one counts as none."""
        try:
            state: dict[str, Any] = files.read_json(self.folder / _LATEST)
            reader = tf.train.load_checkpoint(str(files.local(self.folder) / f"step-{state['step']}"))
            values = [reader.get_tensor(name) for name in self.variables]
        except (OSError, ValueError, KeyError, RuntimeError, IndexError, tf.errors.OpError):
            return None
        for variable, value in zip(self.variables.values(), values, strict=True):
            variable.assign(value)
        return state


def by_name(network: keras.Model, optimizer: keras.Optimizer) -> dict[str, keras.Variable]:
    """Named by position, as Keras numbers its layers by how many were made before in the process."""

    def named(owner: str, variables: list[keras.Variable]) -> dict[str, keras.Variable]:
        return {f"{owner}/{at:03d}/{v.name.rpartition('_')[2]}": v for at, v in enumerate(variables)}

    return named("model", network.variables) | named("optimizer", optimizer.variables)
