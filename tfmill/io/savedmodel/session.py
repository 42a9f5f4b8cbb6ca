"""Runs a SavedModel as TF Serving does: in a Session. A model can load in Python and still fail here."""

import contextlib
import functools
import re
import uuid
import weakref
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import tensorflow as tf
from tensorflow.python.util import deprecation

from tfmill.base import InputError, Unreadable
from tfmill.io import files
from tfmill.io.savedmodel.feeds import Outputs
from tfmill.io.savedmodel.signatures import Signatures, TensorType

Feed = Mapping[str, Any]  # whatever a Session takes for each input


class NoSuchSignature(KeyError):
    pass


class Misfit(Unreadable):
    """An operation cannot take what it was fed. The message is TensorFlow's."""


class SavedModelSession(contextlib.AbstractContextManager["SavedModelSession"]):
    """A pickled one is this very one within its process, and is loaded once in any other."""

    def __init__(self, folder: Path) -> None:
        self._place = str(folder), uuid.uuid4().hex  # a worker may outlive what a folder held
        _OPEN[self._place] = self
        self._session = tf.compat.v1.Session(graph=tf.Graph())
        with self._session.graph.as_default(), loading(folder) as path, deprecation.silence():
            graph = tf.compat.v1.saved_model.load(self._session, ["serve"], path)
            self.signatures = graph.signature_def

    def __call__(self, signature: str, inputs: Feed) -> Outputs:
        if signature not in self.signatures:
            raise NoSuchSignature(signature)
        spec = self.signatures[signature]
        fetches = {name: tensor.name for name, tensor in spec.outputs.items()}
        try:
            return dict(self._session.run(fetches, {spec.inputs[name].name: value for name, value in inputs.items()}))
        except (tf.errors.InvalidArgumentError, tf.errors.OutOfRangeError) as error:
            if reason := re.search(r"assertion failed: \[(.*?)\]", error.message):  # the model refuses this input
                raise Unreadable(reason[1]) from error
            if shapes := re.search(r"(\[\S*\]) is not compatible with expected shape (\[\S*\])", error.message):
                raise Unreadable(f"this model takes only the size {shapes[2]}, not {shapes[1]}") from error
            raise Misfit(_cause(error.message)) from error
        except UnicodeDecodeError as error:  # TensorFlow's message quotes the bytes that it could not take
            raise Misfit(_cause(error.object.decode(errors="replace"))) from error

    def variables(self, types: Mapping[str, int]) -> Outputs:
        """The values of the variables that have these names and types in the graph."""
        with self._session.graph.as_default() as graph:
            reads = {
                name: tf.raw_ops.ReadVariableOp(resource=graph.get_tensor_by_name(f"{name}:0"), dtype=dtype)
                for name, dtype in types.items()
            }
        return dict(self._session.run(reads))

    def describe(self) -> Signatures:
        return describe(self.signatures)

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, self._place

    def __exit__(self, *error: object) -> None:
        _OPEN.pop(self._place, None)
        self._session.close()


@contextlib.contextmanager
def loading(folder: Path) -> Iterator[str]:
    """Yields the path for one of TensorFlow's loaders, and names the model if that fails."""
    path = str(files.local(folder))
    try:
        yield path
    except (tf.errors.OpError, OSError, LookupError, ValueError, RuntimeError) as error:
        advice = "If its files are damaged, copy them again, go back with `tfmill rollback`, or remove the folder."
        raise InputError(f"The model in {folder} does not load: {_cause(str(error))}", advice) from error


def _cause(message: str) -> str:
    """Without the places in the graph and in the code that made it."""
    lines = (re.sub(r"\{\{.*?\}\}|^\s*\(0\) \w+:", "", line).strip() for line in message.splitlines())
    noise = ("Graph execution error", "Detected at node", "Node: ", "[[", "File ", "<stack traces")
    return next((line for line in lines if line and not line.startswith(noise) and "root error" not in line), "")[:300]


_OPEN = weakref.WeakValueDictionary[tuple[str, str], SavedModelSession]()


def _unpickled(folder: str, token: str) -> SavedModelSession:
    return _OPEN.get((folder, token)) or _loaded(folder, token)


@functools.lru_cache(maxsize=1)
def _loaded(folder: str, token: str) -> SavedModelSession:
    return SavedModelSession(files.path(folder))


def describe(signatures: Mapping[str, Any]) -> Signatures:
    def typed(info: Any) -> TensorType:
        dtype = tf.as_dtype(info.dtype).name if info.dtype else "composite"
        return {"dtype": dtype, "shape": [dim.size for dim in info.tensor_shape.dim]}

    def side(tensors: Mapping[str, Any]) -> dict[str, TensorType]:
        return {key: typed(one) for key, one in sorted(tensors.items())}

    own = ((name, spec) for name, spec in sorted(signatures.items()) if not name.startswith("__"))
    return {name: {"inputs": side(spec.inputs), "outputs": side(spec.outputs)} for name, spec in own}
