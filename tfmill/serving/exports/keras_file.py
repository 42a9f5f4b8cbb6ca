"""A .keras file of stock layers, run by Keras."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf
from numpy.typing import NDArray

from tfmill.io import files
from tfmill.serving.exports import base, keras_layers
from tfmill.serving.exports.probed import Probed
from tfmill.store.versions import About


class KerasFile:
    file = "model.keras"
    is_lossy = False
    most_examples = 2000

    def prepare(self) -> None:
        pass

    def write(self, model: base.Portable, folder: Path, scratch: Path) -> None:
        for made in (folder, scratch):
            made.mkdir(parents=True)
        keras_layers.rebuilt(Probed(*model.frozen(tf.float32)), model.input, model.output).save(scratch / self.file)
        (folder / self.file).write_bytes(base.attach((scratch / self.file).read_bytes(), model.about))

    def run(self, folder: Path, inputs: Iterable[NDArray[Any]]) -> Iterator[NDArray[Any]]:
        return map(Runner(folder / self.file), inputs)


class Runner:
    def __init__(self, file: Path) -> None:
        self._about = base.attached(file, content := file.read_bytes(), ".keras")
        with files.temporary() as scratch:
            (copy := scratch / KerasFile.file).write_bytes(content)
            network = keras.saving.load_model(copy, compile=False)
        spec = tf.TensorSpec(network.input_shape, tf.float32)
        self._run = tf.function(lambda given: network(given), input_signature=[spec], autograph=False)

    def about(self) -> About:
        return self._about

    def __call__(self, pixels: NDArray[Any]) -> NDArray[Any]:
        return self._run(pixels.astype("float32")).numpy()  # type: ignore[no-any-return]
