"""Runs a SavedModel as TF Serving does: in a Session. A model can load in Python and still fail here."""

import contextlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tensorflow as tf
from numpy.typing import NDArray

from tfmill.core.base import files

Outputs = dict[str, NDArray[Any]]


class Served(contextlib.AbstractContextManager["Served"]):
    def __init__(self, folder: Path) -> None:
        self._session = tf.compat.v1.Session(graph=tf.Graph())
        with self._session.graph.as_default():
            self._signatures = tf.compat.v1.saved_model.load(
                self._session, ["serve"], str(files.local(folder))
            ).signature_def

    def __call__(self, signature: str, inputs: Mapping[str, Any]) -> Outputs:
        spec = self._signatures[signature]
        fetches = {name: tensor.name for name, tensor in spec.outputs.items()}
        return dict(self._session.run(fetches, {spec.inputs[name].name: value for name, value in inputs.items()}))

    def describe(self) -> dict[str, Any]:
        return describe(self._signatures)

    def __exit__(self, *error: object) -> None:
        self._session.close()


def describe(signatures: Mapping[str, Any]) -> dict[str, Any]:
    def tensors(side: Mapping[str, Any]) -> dict[str, Any]:
        return {
            name: {
                "dtype": tf.as_dtype(info.dtype).name if info.dtype else "composite",
                "shape": [dim.size for dim in info.tensor_shape.dim],
            }
            for name, info in sorted(side.items())
        }

    return {
        name: {"inputs": tensors(spec.inputs), "outputs": tensors(spec.outputs)}
        for name, spec in sorted(signatures.items())
        if not name.startswith("__")
    }
