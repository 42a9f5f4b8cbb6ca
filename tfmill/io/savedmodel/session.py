"""Runs a SavedModel as TF Serving does: in a Session. A model can load in Python and still fail here."""

import contextlib
import functools
import re
import threading
import uuid
import weakref
from collections.abc import Callable, Hashable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar, cast

import tensorflow as tf

from tfmill.base import InputError, Unreadable
from tfmill.io import files
from tfmill.io.savedmodel.feeds import Outputs
from tfmill.io.savedmodel.signatures import Signatures, TensorType
from tfmill.workarounds import tf_deprecations

T = TypeVar("T")
Feed = Mapping[str, Any]  # whatever a Session takes for each input


class NoSuchSignature(KeyError):
    """The model has no signature of that name."""


class InvalidFeed(Unreadable):
    """An operation cannot take what it was fed. The message is TensorFlow's."""


class SavedModelSession(contextlib.AbstractContextManager["SavedModelSession"]):
    """A loaded SavedModel. Call it to run a signature, and use it in a `with` block to free it.

    It can be pickled: within its own process it unpickles to itself, and any other process loads the model once.

    Attributes:
        signatures: The model's SignatureDefs, by name.
        meta_graph: Its MetaGraphDef.
        local_folder: Where TensorFlow read it from.
    """

    def __init__(self, folder: Path) -> None:
        # The random part is for a worker that outlives the model that a folder held.
        self._identity = (str(folder), uuid.uuid4().hex)
        _open_sessions[self._identity] = self
        self._session = tf.compat.v1.Session(graph=tf.Graph(), config=_config())
        with self._session.graph.as_default(), loading(folder) as path, tf_deprecations.silenced():
            self.meta_graph = tf.compat.v1.saved_model.load(self._session, ["serve"], path)
        self.signatures = self.meta_graph.signature_def
        self.local_folder = Path(path)
        self._kept: dict[Hashable, Any] = {}
        self._keeping = threading.RLock()

    def __call__(self, signature: str, inputs: Feed) -> Outputs:
        """Runs one signature, and returns its outputs by name.

        Raises:
            NoSuchSignature: If the model lacks the signature.
            Unreadable: If the model refuses the inputs.
        """
        if signature not in self.signatures:
            raise NoSuchSignature(signature)
        spec = self.signatures[signature]
        fetches = {name: tensor.name for name, tensor in spec.outputs.items()}
        feed = {spec.inputs[name].name: value for name, value in inputs.items()}
        try:
            return dict(self._session.run(fetches, feed))
        except (tf.errors.InvalidArgumentError, tf.errors.OutOfRangeError) as error:
            if reason := re.search(r"assertion failed: \[(.*?)\]", error.message):  # the model refuses this input
                raise Unreadable(reason[1]) from error
            if shapes := re.search(r"(\[\S*\]) is not compatible with expected shape (\[\S*\])", error.message):
                raise Unreadable(f"this model takes only the size {shapes[2]}, not {shapes[1]}") from error
            raise InvalidFeed(_cause(error.message)) from error
        except UnicodeDecodeError as error:  # TensorFlow's message quotes the bytes that it could not take
            raise InvalidFeed(_cause(error.object.decode(errors="replace"))) from error

    def variables(self, types: Mapping[str, int]) -> Outputs:
        """Returns the values of the graph's variables that have these names and DataType numbers."""
        with self._session.graph.as_default() as graph:
            reads = {
                name: tf.raw_ops.ReadVariableOp(resource=graph.get_tensor_by_name(f"{name}:0"), dtype=dtype)
                for name, dtype in types.items()
            }
        return dict(self._session.run(reads))

    def keep(self, name: Hashable, make: Callable[[], T]) -> T:
        """Returns something that is made from the model once, and is kept until the session is closed."""
        with self._keeping:
            if name not in self._kept:
                self._kept[name] = make()
            return cast(T, self._kept[name])

    def describe(self) -> Signatures:
        """Returns the model's signatures as plain values."""
        return describe(self.signatures)

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, self._identity

    def __exit__(self, *error: object) -> None:
        _open_sessions.pop(self._identity, None)
        for kept in self._kept.values():
            if kept is not self and isinstance(kept, contextlib.AbstractContextManager):
                kept.__exit__(None, None, None)
        self._kept.clear()
        self._session.close()


def _config() -> tf.compat.v1.ConfigProto:
    """Grappler works on each signature at its first call. What is left out doubles that time, and speeds up no call."""
    config = tf.compat.v1.ConfigProto()
    rewrites = config.graph_options.rewrite_options
    rewrites.meta_optimizer_iterations = rewrites.ONE
    rewrites.memory_optimization = rewrites.NO_MEM_OPT
    rewrites.disable_tfg_optimizer = True
    return config


@contextlib.contextmanager
def loading(folder: Path) -> Iterator[str]:
    """Yields the path for one of TensorFlow's loaders, and names the model if that fails."""
    path = str(files.local_path(folder))
    try:
        yield path
    except (tf.errors.OpError, OSError, LookupError, ValueError, RuntimeError) as error:
        advice = "If its files are damaged, copy them again, go back with `tfmill rollback`, or remove the folder."
        raise InputError(f"The model in {folder} does not load: {_cause(str(error))}", advice) from error


def _cause(message: str) -> str:
    """Returns the first line of a TensorFlow error that is not about a place in the graph or the code."""
    location_starts = ("Graph execution error", "Detected at node", "Node: ", "[[", "File ", "<stack traces")
    for raw_line in message.splitlines():
        line = re.sub(r"\{\{.*?\}\}|^\s*\(0\) \w+:", "", raw_line).strip()
        if line and not line.startswith(location_starts) and "root error" not in line:
            return line[:300]
    return ""


_open_sessions = weakref.WeakValueDictionary[tuple[str, str], SavedModelSession]()


def _unpickle(folder: str, token: str) -> SavedModelSession:
    return _open_sessions.get((folder, token)) or _load_once(folder, token)


@functools.lru_cache(maxsize=1)
def _load_once(folder: str, token: str) -> SavedModelSession:
    return SavedModelSession(files.path(folder))


def describe(signatures: Mapping[str, Any]) -> Signatures:
    """Returns SignatureDefs as plain values, without TensorFlow's internal ones."""
    return {
        name: {"inputs": _tensor_types(spec.inputs), "outputs": _tensor_types(spec.outputs)}
        for name, spec in sorted(signatures.items())
        if not name.startswith("__")
    }


def _tensor_types(tensors: Mapping[str, Any]) -> dict[str, TensorType]:
    types: dict[str, TensorType] = {}
    for name, info in sorted(tensors.items()):
        dtype = tf.as_dtype(info.dtype).name if info.dtype else "composite"
        types[name] = {"dtype": dtype, "shape": [dim.size for dim in info.tensor_shape.dim]}
    return types
