"""The `tfjs` format, run by @tensorflow/tfjs under Node."""

import contextlib
import io
import json
import os
import shutil
import subprocess
from collections.abc import Iterable, Iterator
from pathlib import Path

import filelock
import numpy as np
import tensorflow as tf

from tfmill.base import InputError, TfmillError, events
from tfmill.io import files, temp_folders
from tfmill.serving.exports import metadata
from tfmill.serving.exports.base import Portable
from tfmill.workarounds import export_converters

VERSION = "4.22.0"
_PACKAGES = ("@tensorflow/tfjs", "@tensorflow/tfjs-backend-wasm")
_FOLDER = "tfjs"
_SCRIPT = Path(__file__).with_name("run_tfjs.js")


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
            saved_model = model.freeze(tf.float32, scratch)
            converter.convert_tf_saved_model(saved_model, str(folder / _FOLDER), strip_debug_ops=True)
        model.about.write(folder / _FOLDER / metadata.NAME)

    def run(self, folder: Path, inputs: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """All batches go through one Node process, as files. `run_tfjs.js` describes them."""
        with temp_folders.for_block() as scratch:
            files.copy(folder / _FOLDER, scratch)
            input_shapes = []
            for index, batch in enumerate(inputs):
                batch.astype(np.float32).tofile(f"{scratch}/in-{index}")
                input_shapes.append(batch.shape)
            result = subprocess.run(
                ["node", str(_SCRIPT), str(scratch)],
                input=json.dumps(input_shapes),
                env=os.environ | {"NODE_PATH": str(_node_modules())},
                capture_output=True,
                text=True,
            )
            if result.returncode:
                raise TfmillError("The TF.js model fails under Node:", *_last_lines(result.stderr))
            output_shapes = json.loads(result.stdout.splitlines()[-1])
            for index, shape in enumerate(output_shapes):
                yield np.fromfile(f"{scratch}/out-{index}", np.float32).reshape(shape)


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
