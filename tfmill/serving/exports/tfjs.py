"""The `tfjs` format, run by @tensorflow/tfjs under Node."""

import contextlib
import functools
import io
import json
import os
import shutil
import subprocess
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import filelock
import numpy as np
import tensorflow as tf

from tfmill.base import InputError, TfmillError, events
from tfmill.io import files, temp_folders
from tfmill.serving.exports import metadata
from tfmill.serving.exports.base import Portable, UnsupportedOperations
from tfmill.workarounds import export_converters

VERSION = "4.22.0"
_PACKAGES = ("@tensorflow/tfjs", "@tensorflow/tfjs-backend-wasm")
_FOLDER = "tfjs"
_SCRIPT = Path(__file__).with_name("run_tfjs.js")
# The converter lets loops and branches through, but `model.execute` does not run them.
_CONTROL_FLOW = frozenset(["Enter", "Exit", "Merge", "NextIteration", "Switch"])
_MOST_PROCESSES = 4  # each holds the whole model

_Shapes = dict[int, Sequence[int]]  # by the batch's number


class Tfjs:
    """A `Format` for browsers and Node: a folder with a TF.js graph model."""

    file = f"{_FOLDER}/model.json"
    is_lossy = False
    most_examples = 500

    def prepare(self) -> None:
        _node_modules()

    def write(self, model: Portable, folder: Path, scratch: Path) -> None:
        converter = export_converters.import_tfjs_converter()
        with contextlib.redirect_stdout(io.StringIO()):
            saved_model = model.save(tf.float32, scratch)
            converter.convert_tf_saved_model(saved_model, str(folder / _FOLDER), strip_debug_ops=True)
        nodes = files.read_json(folder / self.file)["modelTopology"]["node"]
        control_flow = _CONTROL_FLOW.intersection(node["op"] for node in nodes)
        if control_flow:
            raise UnsupportedOperations(control_flow)
        model.about.write(folder / _FOLDER / metadata.NAME)

    def run(self, folder: Path, inputs: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """The batches go to Node as files. WebAssembly has one thread there, so several processes share them."""
        modules = _node_modules()
        with temp_folders.for_block() as scratch:
            files.copy(folder / _FOLDER, scratch)
            input_shapes = []
            for index, batch in enumerate(inputs):
                batch.astype(np.float32).tofile(f"{scratch}/in-{index}")
                input_shapes.append((index, batch.shape))
            processes = max(1, min(_MOST_PROCESSES, len(os.sched_getaffinity(0)), len(input_shapes)))
            shares = [dict(input_shapes[first::processes]) for first in range(processes)]
            output_shapes: _Shapes = {}
            with ThreadPoolExecutor(processes) as pool:
                for shapes in pool.map(functools.partial(_run_in_node, scratch, modules), shares):
                    output_shapes |= shapes
            for index, shape in sorted(output_shapes.items()):
                yield np.fromfile(f"{scratch}/out-{index}", np.float32).reshape(shape)


def _run_in_node(folder: Path, modules: Path, input_shapes: _Shapes) -> _Shapes:
    """Runs `run_tfjs.js`, which describes the folder's files, and returns the shapes of the outputs."""
    result = subprocess.run(
        ["node", str(_SCRIPT), str(folder)],
        input=json.dumps(input_shapes),
        env=os.environ | {"NODE_PATH": str(modules)},
        capture_output=True,
        text=True,
    )
    if result.returncode:
        raise TfmillError("The TF.js model fails under Node:", *_last_lines(result.stderr))
    return {int(index): shape for index, shape in json.loads(result.stdout.splitlines()[-1]).items()}


def _node_modules() -> Path:
    """The folder that holds the runtime, which npm fetches on first use."""
    prefix = files.path(os.environ.get("TFMILL_TFJS") or files.cache_folder() / f"tfjs-{VERSION}")
    is_installed = (prefix / "node_modules/.package-lock.json").exists()  # npm writes it last
    if not shutil.which("node") or not (is_installed or shutil.which("npm")):
        raise InputError("A TF.js export is run before it is pushed, which needs Node.js and npm on the PATH.")
    if not is_installed:
        _install(prefix)
    return prefix / "node_modules"


def _install(prefix: Path) -> None:
    prefix.mkdir(parents=True, exist_ok=True)
    packages = [f"{name}@{VERSION}" for name in _PACKAGES]
    command = ["npm", "install", "--ignore-scripts", "--no-audit", "--no-fund", "--prefix", str(prefix), *packages]
    with filelock.FileLock(prefix / ".lock"), events.listener().progress("Installing TF.js", None):
        result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode:
        raise InputError(f"Cannot install {_PACKAGES[0]} into {prefix}:", *_last_lines(result.stderr))


def _last_lines(output: str) -> list[str]:
    return output.strip()[-800:].splitlines()
