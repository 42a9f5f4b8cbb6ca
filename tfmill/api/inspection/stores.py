"""Opens anything that holds named tensors. A listing reads no values."""

import io
import re
import zipfile
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from tfmill.base import InputError, some
from tfmill.io import files
from tfmill.io.savedmodel.signatures import Signatures
from tfmill.store import versions
from tfmill.store.results import Trained

_PART = re.compile(r"\.(index|meta|data-\d+-of-\d+)$")
_V1_SHARD = re.compile(r"-(\d{5}|\?{5})-of-\d{5}$")
_OBJECT_GRAPH = "_CHECKPOINTABLE_OBJECT_GRAPH"


@dataclass(frozen=True)
class Store:
    format: str
    tensors: dict[str, tuple[str, list[int]]]  # dtype and shape by name
    read: Callable[[str], np.ndarray]
    signatures: Signatures | None = None  # of a SavedModel
    variables: dict[str, str] = field(default_factory=dict)  # the variable's own name, where the tensor's says little


def open_store(location: files.Location) -> Store:
    if (path := files.path(location)).is_dir():
        return _folder(path)
    if path.name == versions.GRAPH:
        return _folder(path.parent)
    if path.name == "checkpoint" and path.is_file():
        return _checkpoint(_latest(path))
    prefix = path.with_name(_PART.sub("", path.name))
    if prefix != path or not path.exists():
        return _checkpoint(prefix)
    with path.open("rb") as stream:
        head = stream.read(8)
    if head.startswith(b"PK"):
        return _keras(path)
    if head == b"\x89HDF\r\n\x1a\n":
        return _hdf5("Keras weights (HDF5)" if path.name.endswith(".weights.h5") else "HDF5", path.open("rb"), path)
    return _checkpoint(path.with_name(_V1_SHARD.sub("", path.name)))


def _folder(folder: Path) -> Store:
    if (folder / versions.GRAPH).exists():
        return _saved_model(folder)
    if (folder / "checkpoint").is_file():
        return _checkpoint(_latest(folder / "checkpoint"))
    if (folder / Trained.CHECKPOINTS).is_dir():
        return _folder(folder / Trained.CHECKPOINTS)
    prefixes = sorted({_PART.sub("", file.name) for file in folder.iterdir() if _PART.search(file.name)})
    found = prefixes or sorted(file.name for file in folder.iterdir() if file.suffix in (".keras", ".h5", ".ckpt"))
    if len(found) > 1:
        raise InputError(f"{folder} holds several checkpoints: {some(found)}. Name one.")
    if found:
        return open_store(folder / found[0])
    if version := versions.latest(folder / "serving") or versions.latest(folder):
        return _saved_model(version.folder)
    raise InputError(f"{folder} holds no checkpoint, model or TFRecords.")


def _latest(state_file: Path) -> Path:
    from google.protobuf import text_format
    from tensorflow.python.training import checkpoint_state_pb2

    try:
        state = text_format.Parse(state_file.read_bytes(), checkpoint_state_pb2.CheckpointState())
    except (text_format.ParseError, UnicodeError) as error:
        raise InputError(f"{state_file} does not name a checkpoint: {error}") from error
    # It often holds a path of the machine that wrote it, so a file of that name beside it comes first.
    beside = state_file.with_name(re.split(r"[/\\]", state.model_checkpoint_path)[-1] or "?")
    beside = beside.with_name(_V1_SHARD.sub("", beside.name))
    return (
        beside
        if Path(f"{beside}.index").exists() or _one_file_parts(beside)
        else state_file.parent / str(state.model_checkpoint_path)
    )


def _one_file_parts(prefix: Path) -> list[Path]:
    """Of the V1 format: the file of the prefix's own name, or its shards."""
    beside = prefix.parent.iterdir() if prefix.parent.is_dir() else ()
    return sorted(file for file in beside if _V1_SHARD.sub("", file.name) == prefix.name and file.is_file())


def _checkpoint(prefix: Path) -> Store:
    if shards := _one_file_parts(prefix):
        return _read_checkpoint(prefix, shards, "-?????-of-?????" if shards != [prefix] else "")
    beside = [file.name for file in prefix.parent.iterdir()] if prefix.parent.is_dir() else []
    parts = [name for name in beside if name != prefix.name and _PART.sub("", name) == prefix.name]
    if not parts:
        raise InputError(f"No such file or checkpoint: {prefix}")
    count = max((int(name.rpartition("-")[2]) for name in parts if "-of-" in name[len(prefix.name) :]), default=1)
    needed = [f"{prefix.name}.index", *(f"{prefix.name}.data-{at:05d}-of-{count:05d}" for at in range(count))]
    if missing := [name for name in needed if name not in parts]:
        raise InputError(f"The checkpoint {prefix} lacks {some(missing)}. Copy all of its files.")
    return _read_checkpoint(prefix, [prefix.with_name(name) for name in needed])


def _read_checkpoint(prefix: Path, parts: list[Path], pattern: str = "") -> Store:
    import tensorflow as tf

    plain = prefix
    if not files.is_plain(prefix) or files.is_remote(prefix):
        plain = files.local_scratch() / "checkpoint-parts"
        for part in parts:
            Path(f"{plain}{part.name[len(prefix.name) :]}").symlink_to(files.local(part))

    def guarded(action: Callable[[], Any]) -> Any:
        try:
            return action()
        except (tf.errors.OpError, ValueError, RuntimeError, IndexError) as error:
            raise InputError(f"{prefix} is damaged, or is no checkpoint, model or TFRecord file.") from error

    reader = guarded(lambda: tf.train.load_checkpoint(f"{plain}{pattern}"))
    dtypes, shapes = reader.get_variable_to_dtype_map(), reader.get_variable_to_shape_map()

    def read(name: str) -> np.ndarray:
        return np.asarray(guarded(lambda: reader.get_tensor(name)), object if dtypes[name] == tf.string else None)

    tensors = {name: (dtypes[name].name, list(shapes[name])) for name in dtypes}
    return Store("TF2 checkpoint" if _OBJECT_GRAPH in tensors else "TF1 checkpoint", tensors, read)


def _saved_model(folder: Path) -> Store:
    from google.protobuf.message import DecodeError
    from tensorflow.core.protobuf import saved_model_pb2, trackable_object_graph_pb2

    from tfmill.io.savedmodel.session import describe

    try:
        graphs = saved_model_pb2.SavedModel.FromString((folder / versions.GRAPH).read_bytes()).meta_graphs
    except DecodeError as error:
        raise InputError(f"{folder / versions.GRAPH} is damaged.") from error
    signatures = {name: spec for graph in graphs for name, spec in describe(graph.signature_def).items()}
    if not any((folder / "variables").glob("variables.*")):
        return Store("SavedModel", {}, lambda name: np.empty(0), signatures)
    variables = _checkpoint(files.local(folder) / "variables/variables")
    stored = variables.read(_OBJECT_GRAPH).item() if _OBJECT_GRAPH in variables.tensors else b""
    nodes = trackable_object_graph_pb2.TrackableObjectGraph.FromString(stored).nodes
    names = {one.checkpoint_key: one.full_name for node in nodes for one in node.attributes if one.full_name}
    return Store("SavedModel", variables.tensors, variables.read, signatures, names)


def _keras(path: Path) -> Store:
    try:
        return _hdf5("Keras model", zipfile.ZipFile(path.open("rb")).open("model.weights.h5"), path)
    except (zipfile.BadZipFile, KeyError) as error:
        raise InputError(f"{path} is not a whole .keras file: {error}") from error


def _hdf5(format: str, stream: Any, path: Path) -> Store:
    import h5py
    import ml_dtypes

    found: dict[str, h5py.Dataset] = {}

    def note(name: str, node: Any) -> None:  # links are not followed, and data kept in other files is left out
        if isinstance(node, h5py.Dataset) and node.shape is not None and not node.external and not node.is_virtual:
            found[name] = node

    try:
        h5py.File(io.BufferedReader(stream), "r").visititems(note)
    except (OSError, RuntimeError) as error:
        raise InputError(f"{path} is damaged or cut short: {error}") from error

    def dtype(node: Any) -> str:  # Keras stores bfloat16 as opaque pairs of bytes
        return "string" if node.dtype.kind in "OS" else "bfloat16" if node.dtype.str == "|V2" else str(node.dtype.name)

    def read(name: str) -> np.ndarray:
        values = np.asarray(found[name][()])
        return values.view(ml_dtypes.bfloat16) if dtype(found[name]) == "bfloat16" else values

    return Store(format, {name: (dtype(node), list(node.shape)) for name, node in found.items()}, read)
