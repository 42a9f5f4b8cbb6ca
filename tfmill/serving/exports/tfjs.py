"""TF.js, run by @tensorflow/tfjs under Node."""

import contextlib
import io
import json
import os
import shutil
import subprocess
import sys
import types
from collections.abc import Iterable, Iterator
from pathlib import Path

import filelock
import numpy as np
import tensorflow as tf

from tfmill.base import InputError, TfmillError, events
from tfmill.io import files
from tfmill.serving.exports.base import Portable

VERSION = "4.22.0"
_PACKAGES = ("@tensorflow/tfjs", "@tensorflow/tfjs-backend-wasm")
# tensorflowjs 4.22 imports these for model kinds that we do not convert, and they do not install beside TFX.
_UNUSED = ("tensorflow_decision_forests", "tensorflow_hub", "tensorflowjs.converters.jax_conversion")


class Tfjs:
    file = "tfjs/model.json"
    is_lossy = False
    most_examples = 500

    def prepare(self) -> None:
        _modules()

    def write(self, model: Portable, folder: Path, scratch: Path) -> None:
        stubs = {name: types.ModuleType(name) for name in _UNUSED if name not in sys.modules}
        for stub in stubs.values():
            stub.__dict__["convert_jax"] = None
        sys.modules.update(stubs)
        try:
            from tensorflowjs.converters import tf_saved_model_conversion_v2 as conversion
        finally:
            for name in stubs:
                del sys.modules[name]
        with contextlib.redirect_stdout(io.StringIO()):
            frozen = model.freeze(tf.float32, scratch)
            conversion.convert_tf_saved_model(frozen, str(folder / "tfjs"), strip_debug_ops=True)
        model.about.write(folder / "tfjs/tfmill.json")

    def run(self, folder: Path, inputs: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        with files.temporary() as scratch:
            files.copy(folder / "tfjs", scratch)
            shapes = []
            for at, pixels in enumerate(inputs):
                pixels.astype(np.float32).tofile(f"{scratch}/in-{at}")
                shapes.append(pixels.shape)
            command = ["node", str(Path(__file__).with_name("run_tfjs.js")), str(scratch)]
            env = os.environ | {"NODE_PATH": str(_modules())}
            result = subprocess.run(command, input=json.dumps(shapes), env=env, capture_output=True, text=True)
            if result.returncode:
                raise TfmillError("The TF.js model fails under Node:", *_end_of(result))
            for at, shape in enumerate(json.loads(result.stdout.splitlines()[-1])):
                yield np.fromfile(f"{scratch}/out-{at}", np.float32).reshape(shape)


def _modules() -> Path:
    """The folder that holds the runtime, which npm fetches on first use."""
    home = files.path(os.environ.get("TFMILL_TFJS") or files.cache_folder() / f"tfjs-{VERSION}")
    is_installed = (home / "node_modules/.package-lock.json").exists  # npm writes it last
    if not shutil.which("node") or not (is_installed() or shutil.which("npm")):
        raise InputError("A TF.js export is run before it is pushed, which needs Node.js and npm on the PATH.")
    if not is_installed():
        home.mkdir(parents=True, exist_ok=True)
        command = ["npm", "install", "--ignore-scripts", "--no-audit", "--no-fund", "--prefix", str(home)]
        with filelock.FileLock(home / ".lock"), events.listener().progress("Installing TF.js", None):
            packages = [f"{name}@{VERSION}" for name in _PACKAGES]
            result = subprocess.run([*command, *packages], capture_output=True, text=True)
        if result.returncode:
            raise InputError(f"Cannot install {_PACKAGES[0]} into {home}:", *_end_of(result))
    return home / "node_modules"


def _end_of(result: "subprocess.CompletedProcess[str]") -> list[str]:
    return result.stderr.strip()[-800:].splitlines()
