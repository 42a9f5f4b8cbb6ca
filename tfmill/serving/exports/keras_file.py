"""The `keras` format: a .keras file of stock layers, run by Keras."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf
from numpy.typing import NDArray

from tfmill.io import temp_folders
from tfmill.serving.exports import keras_layers, metadata
from tfmill.serving.exports.base import Portable
from tfmill.serving.exports.frozen_graph import FrozenGraph
from tfmill.store.versions import ModelInfo


class KerasFile:
    """A `Format` that plain Keras can load and fine-tune, without tfmill."""

    file = "model.keras"
    is_lossy = False
    most_examples = 2000

    def prepare(self) -> None:
        pass

    def write(self, model: Portable, folder: Path, scratch: Path) -> None:
        folder.mkdir(parents=True)
        scratch.mkdir(parents=True)
        function, weight_names = model.frozen(tf.float32)
        network = keras_layers.rebuild(FrozenGraph(function, weight_names), model.input, model.output)
        network.save(scratch / self.file)
        content = metadata.attach((scratch / self.file).read_bytes(), model.about)
        (folder / self.file).write_bytes(content)

    def run(self, folder: Path, inputs: Iterable[NDArray[Any]]) -> Iterator[NDArray[Any]]:
        return map(Runner(folder / self.file), inputs)


class Runner:
    """A .keras file, loaded by Keras."""

    def __init__(self, file: Path) -> None:
        content = file.read_bytes()
        self._about = metadata.read_attached(file, content, ".keras")
        with temp_folders.for_block() as scratch:
            local_copy = scratch / KerasFile.file  # the file itself may be in a bucket
            local_copy.write_bytes(content)
            network = keras.saving.load_model(local_copy, compile=False)
        spec = tf.TensorSpec(network.input_shape, tf.float32)
        self._predict = tf.function(lambda inputs: network(inputs), input_signature=[spec], autograph=False)

    def about(self) -> ModelInfo:
        return self._about

    def __call__(self, inputs: NDArray[Any]) -> NDArray[Any]:
        outputs: NDArray[Any] = self._predict(inputs.astype("float32")).numpy()
        return outputs
