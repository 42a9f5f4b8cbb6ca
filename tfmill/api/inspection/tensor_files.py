"""Opens anything that holds named tensors: checkpoints, SavedModels and Keras files. Values are read on demand."""

import contextlib
import io
import re
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from tfmill.base import InputError, short_list
from tfmill.io import files, temp_folders
from tfmill.io.savedmodel.signatures import Signatures
from tfmill.store import versions
from tfmill.store.results import Trained

# A checkpoint is several files that share a prefix. TF2 and later TF1 write the V2 format, and early TF1 the V1 format.
_V2_SUFFIX = re.compile(r"\.(index|meta|data-\d+-of-\d+)$")
_V1_SHARD_SUFFIX = re.compile(r"-(\d{5}|\?{5})-of-\d{5}$")
_V1_SHARD_GLOB = "-?????-of-?????"
_STATE_FILE = "checkpoint"  # it names the folder's latest checkpoint
_OBJECT_GRAPH = "_CHECKPOINTABLE_OBJECT_GRAPH"  # only TF2 writes this tensor
_ZIP_MAGIC = b"PK"
_HDF5_MAGIC = b"\x89HDF\r\n\x1a\n"


@dataclass(frozen=True)
class TensorFile:
    """An open checkpoint or model.

    Attributes:
        format: What it is, such as "TF2 checkpoint".
        specs: The dtype and the shape of each tensor, by name.
        read: Returns the values of the tensor of that name.
        signatures: A SavedModel's signatures.
        variable_names: For a SavedModel, whose tensor names say little, the variables' names by tensor name.
    """

    format: str
    specs: dict[str, tuple[str, list[int]]]
    read: Callable[[str], np.ndarray]
    signatures: Signatures | None = None
    variable_names: dict[str, str] = field(default_factory=dict)


def open_tensors(location: files.Location) -> TensorFile:
    """Opens a checkpoint or a model by its folder, its prefix or any of its files.

    Raises:
        InputError: There is none, there are several, or it is incomplete or damaged.
    """
    path = files.path(location)
    if path.is_dir():
        return _open_folder(path)
    if path.name == versions.GRAPH:
        return _open_folder(path.parent)
    if path.name == _STATE_FILE and path.is_file():
        return _open_checkpoint(_latest_prefix(path))
    prefix = _without_suffix(path, _V2_SUFFIX)
    if prefix != path or not path.exists():
        return _open_checkpoint(prefix)
    with path.open("rb") as stream:
        magic = stream.read(len(_HDF5_MAGIC))
    if magic.startswith(_ZIP_MAGIC):
        return _open_keras(path)
    if magic == _HDF5_MAGIC:
        format = "Keras weights (HDF5)" if path.name.endswith(".weights.h5") else "HDF5"
        return _open_hdf5(format, path.open("rb"), path)
    return _open_checkpoint(_without_suffix(path, _V1_SHARD_SUFFIX))


def _open_folder(folder: Path) -> TensorFile:
    if (folder / versions.GRAPH).exists():
        return _open_saved_model(folder)
    if (folder / _STATE_FILE).is_file():
        return _open_checkpoint(_latest_prefix(folder / _STATE_FILE))
    if (folder / Trained.CHECKPOINTS).is_dir():
        return _open_folder(folder / Trained.CHECKPOINTS)
    entries = list(folder.iterdir())
    candidates = sorted({_V2_SUFFIX.sub("", file.name) for file in entries if _V2_SUFFIX.search(file.name)})
    if not candidates:
        candidates = sorted(file.name for file in entries if file.suffix in (".keras", ".h5", ".ckpt"))
    if len(candidates) > 1:
        raise InputError(f"{folder} holds several checkpoints: {short_list(candidates)}. Name one.")
    if candidates:
        return open_tensors(folder / candidates[0])
    version = versions.latest(folder / "serving") or versions.latest(folder)
    if not version:
        raise InputError(f"{folder} holds no checkpoint, model or TFRecords.")
    return _open_saved_model(version.folder)


def _without_suffix(path: Path, suffix: re.Pattern[str]) -> Path:
    return path.with_name(suffix.sub("", path.name))


def _siblings(prefix: Path) -> list[Path]:
    return list(prefix.parent.iterdir()) if prefix.parent.is_dir() else []


def _latest_prefix(state_file: Path) -> Path:
    from tfmill.workarounds import checkpoint_state

    try:
        stated_path = checkpoint_state.latest_checkpoint_path(state_file.read_bytes())
    except ValueError as error:
        raise InputError(f"{state_file} does not name a checkpoint: {error}") from error
    # It is often a path of the machine that wrote it, so a checkpoint of that name beside the file comes first.
    name = re.split(r"[/\\]", stated_path)[-1] or "?"
    beside = _without_suffix(state_file.with_name(name), _V1_SHARD_SUFFIX)
    if Path(f"{beside}.index").exists() or _v1_files(beside):
        return beside
    return state_file.parent / stated_path


def _v1_files(prefix: Path) -> list[Path]:
    """The file of the prefix's own name, or its shards. There are none if the checkpoint is in the V2 format."""
    matches = [file for file in _siblings(prefix) if _V1_SHARD_SUFFIX.sub("", file.name) == prefix.name]
    return sorted(file for file in matches if file.is_file())


def _v2_files(prefix: Path) -> list[Path]:
    """The index and the data shards, all of which must be there."""
    suffixes = [
        file.name.removeprefix(prefix.name)
        for file in _siblings(prefix)
        if file.name != prefix.name and _V2_SUFFIX.sub("", file.name) == prefix.name
    ]
    if not suffixes:
        raise InputError(f"No such file or checkpoint: {prefix}")
    shard_count = max((int(suffix.rpartition("-")[2]) for suffix in suffixes if "-of-" in suffix), default=1)
    needed = [".index", *(f".data-{shard:05d}-of-{shard_count:05d}" for shard in range(shard_count))]
    missing = [prefix.name + suffix for suffix in needed if suffix not in suffixes]
    if missing:
        raise InputError(f"The checkpoint {prefix} lacks {short_list(missing)}. Copy all of its files.")
    return [prefix.with_name(prefix.name + suffix) for suffix in needed]


def _prefix_for_tensorflow(prefix: Path) -> str:
    """What TensorFlow's reader is given: a local prefix in which it finds no wildcards but ours."""
    v1_files = _v1_files(prefix)
    checkpoint_files = v1_files or _v2_files(prefix)
    glob = _V1_SHARD_GLOB if v1_files and v1_files != [prefix] else ""
    if files.is_pattern_safe(prefix) and not files.is_remote(prefix):
        return f"{prefix}{glob}"
    linked_prefix = temp_folders.until_exit() / "checkpoint-parts"
    for file in checkpoint_files:
        Path(f"{linked_prefix}{file.name.removeprefix(prefix.name)}").symlink_to(files.local_path(file))
    return f"{linked_prefix}{glob}"


def _open_checkpoint(prefix: Path) -> TensorFile:
    readable_prefix = _prefix_for_tensorflow(prefix)  # first, so that a wrong path is named without the slow import
    import tensorflow as tf

    @contextlib.contextmanager
    def reporting_damage() -> Iterator[None]:
        try:
            yield
        except (tf.errors.OpError, ValueError, RuntimeError, IndexError) as error:
            raise InputError(f"{prefix} is damaged, or is no checkpoint, model or TFRecord file.") from error

    with reporting_damage():
        reader = tf.train.load_checkpoint(readable_prefix)
    dtypes = reader.get_variable_to_dtype_map()
    shapes = reader.get_variable_to_shape_map()

    def read(name: str) -> np.ndarray:
        with reporting_damage():
            values = reader.get_tensor(name)
        return np.asarray(values, dtype=object if dtypes[name] == tf.string else None)

    specs = {name: (dtype.name, list(shapes[name])) for name, dtype in dtypes.items()}
    return TensorFile("TF2 checkpoint" if _OBJECT_GRAPH in specs else "TF1 checkpoint", specs, read)


def _open_saved_model(folder: Path) -> TensorFile:
    from google.protobuf.message import DecodeError
    from tensorflow.core.protobuf import saved_model_pb2

    from tfmill.io.savedmodel.session import describe

    try:
        saved_model = saved_model_pb2.SavedModel.FromString((folder / versions.GRAPH).read_bytes())
    except DecodeError as error:
        raise InputError(f"{folder / versions.GRAPH} is damaged.") from error
    signatures: Signatures = {}
    for graph in saved_model.meta_graphs:
        signatures.update(describe(graph.signature_def))
    if not any((folder / "variables").glob("variables.*")):
        return TensorFile("SavedModel", {}, lambda name: np.empty(0), signatures)
    checkpoint = _open_checkpoint(files.local_path(folder) / "variables/variables")
    return TensorFile("SavedModel", checkpoint.specs, checkpoint.read, signatures, _variable_names(checkpoint))


def _variable_names(checkpoint: TensorFile) -> dict[str, str]:
    from tensorflow.core.protobuf import trackable_object_graph_pb2

    if _OBJECT_GRAPH not in checkpoint.specs:
        return {}
    object_graph = trackable_object_graph_pb2.TrackableObjectGraph.FromString(checkpoint.read(_OBJECT_GRAPH).item())
    attributes = [attribute for node in object_graph.nodes for attribute in node.attributes]
    return {attribute.checkpoint_key: attribute.full_name for attribute in attributes if attribute.full_name}


def _open_keras(path: Path) -> TensorFile:
    try:
        archive = zipfile.ZipFile(path.open("rb"))  # it stays open, as values are read on demand
        return _open_hdf5("Keras model", archive.open("model.weights.h5"), path)
    except (zipfile.BadZipFile, KeyError) as error:
        raise InputError(f"{path} is not a whole .keras file: {error}") from error


def _open_hdf5(format: str, stream: Any, path: Path) -> TensorFile:
    import h5py
    import ml_dtypes

    datasets: dict[str, h5py.Dataset] = {}

    def collect(name: str, node: Any) -> None:  # links are not followed, and data kept in other files is left out
        if isinstance(node, h5py.Dataset) and node.shape is not None and not node.external and not node.is_virtual:
            datasets[name] = node

    try:
        h5py.File(io.BufferedReader(stream), "r").visititems(collect)
    except (OSError, RuntimeError) as error:
        raise InputError(f"{path} is damaged or cut short: {error}") from error

    def read(name: str) -> np.ndarray:
        values = np.asarray(datasets[name][()])
        if _hdf5_dtype_name(datasets[name].dtype) == "bfloat16":
            values = values.view(ml_dtypes.bfloat16)
        return values

    specs = {name: (_hdf5_dtype_name(dataset.dtype), list(dataset.shape)) for name, dataset in datasets.items()}
    return TensorFile(format, specs, read)


def _hdf5_dtype_name(dtype: np.dtype[Any]) -> str:
    if dtype.kind in "OS":
        return "string"
    if dtype.str == "|V2":  # Keras stores bfloat16 as opaque pairs of bytes
        return "bfloat16"
    return dtype.name
