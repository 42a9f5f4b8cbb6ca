"""The contract of an export format. It is public: a plug-in adds a format by implementing `Format`.

tfmill gives a format the trained model as a `Portable`. The format converts it, and then runs the converted file in
its own runtime, so that tfmill can compare its predictions with the SavedModel's. A file that differs is not kept.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import tensorflow as tf
from numpy.typing import NDArray

from tfmill.base import InputError
from tfmill.io import files, temp_folders
from tfmill.serving.exports import FORMATS
from tfmill.store.versions import ModelInfo
from tfmill.workarounds import graph_freezing

# How the converters to TFLite and TF.js list what they cannot convert.
_UNSUPPORTED_OPS = re.compile(r"(?:TF Select ops|Custom ops|Unsupported Ops.*):?\s+(.+)")


@dataclass(frozen=True)
class Portable:
    """A trained model as one function from one tensor to one tensor, which is what converters take.

    The function normalizes its input itself. It decodes no files, so that it needs only common operations.

    Attributes:
        function: Maps a float32 batch of images with values in 0..255, or of audio samples, to a float tensor.
        shape: The input's shape, with the batch first and None for an axis of any size.
        output: The output's name, such as "probabilities".
        calibration: Returns training inputs, each a batch of one, for quantization. There are none if the training
            data is not at hand.
        about: The task, the classes and the other metadata that it takes to use the model.
        input: The input's name.
        dtype: The dtype in which an exported file should take its input, if its format has the choice.
    """

    function: Callable[[tf.Tensor], tf.Tensor]
    shape: tuple[int | None, ...]
    output: str
    calibration: Callable[[], Iterator[NDArray[Any]]]
    about: ModelInfo
    input: str = "pixels"
    dtype: tf.DType = tf.uint8

    def traced(self, dtype: tf.DType) -> Any:
        """Traces the model into a concrete function, which reads the weights from their variables.

        Args:
            dtype: The dtype of the input, which is cast to float32.

        Returns:
            The concrete function.
        """
        with_cast = tf.function(lambda inputs: self.function(tf.cast(inputs, tf.float32)))
        return with_cast.get_concrete_function(self._input_spec(dtype))

    def frozen(self, dtype: tf.DType) -> tuple[Any, set[str]]:
        """Traces the model into one graph that holds its weights as constants.

        Args:
            dtype: The dtype of the graph's input, which is cast to float32.

        Returns:
            The concrete function, and the names of the constants that were variables.
        """
        traced = self.traced(dtype)
        weight_names = {tensor.op.name for tensor in traced.inputs if tensor.dtype == tf.resource}
        return graph_freezing.freeze(traced), weight_names

    def save(self, dtype: tf.DType, folder: Path) -> str:
        """Saves the model as a SavedModel with variables, which takes far less time and memory than `freeze`.

        Args:
            dtype: The dtype of the input.
            folder: Where the SavedModel goes. Its one signature, `serving_default`, maps `input` to `output`.

        Returns:
            The folder, as the text that converters take.
        """
        return self._save(self.traced(dtype), dtype, folder)

    def freeze(self, dtype: tf.DType, folder: Path) -> str:
        """Saves the frozen graph as a SavedModel without variables.

        Args:
            dtype: The dtype of the input.
            folder: Where the SavedModel goes. Its one signature, `serving_default`, maps `input` to `output`.

        Returns:
            The folder, as the text that converters take.
        """
        frozen, _ = self.frozen(dtype)
        return self._save(frozen, dtype, folder)

    def _save(self, function: Any, dtype: tf.DType, folder: Path) -> str:
        @tf.function(input_signature=[self._input_spec(dtype)])
        def signature(inputs: tf.Tensor) -> dict[str, tf.Tensor]:
            return {self.output: tf.nest.flatten(function(inputs))[0]}

        module = tf.Module()
        module.weights = list(function.variables)
        tf.saved_model.save(module, str(folder), signatures=signature.get_concrete_function())
        return str(folder)

    def _input_spec(self, dtype: tf.DType) -> tf.TensorSpec:
        return tf.TensorSpec(self.shape, dtype, self.input)


class Format(Protocol):
    """An export format, which users name in `export.formats` and in `tfmill export --format`.

    A package adds one with an entry point in the group `tfmill.exports`. It names an instance, or a class that takes
    no arguments.

    Attributes:
        file: The main file, relative to the folder that `write` is given. All other files must lie below the same
            top folder as this one. In a pushed version, it is below `assets.extra/`.
        is_lossy: Whether the format may lose accuracy, as quantization does. It is then held to the SavedModel's
            score within the task's tolerance, and otherwise to the SavedModel's predictions.
        most_examples: The largest number of held-out examples that it is checked on. Lower it for a slow runtime.

    Example:
        ```python
        # In the package's pyproject.toml:
        #   [project.entry-points."tfmill.exports"]
        #   frozen = "my_package.formats:Frozen"
        # Then `tfmill export MODEL --format frozen --out DIR` writes a SavedModel without variables.
        import tensorflow as tf


        class Frozen:
            file = "frozen/saved_model.pb"
            is_lossy = False
            most_examples = 1000

            def prepare(self):
                pass

            def write(self, model, folder, scratch):
                model.freeze(model.dtype, folder / "frozen")

            def run(self, folder, inputs):
                loaded = tf.saved_model.load(str(folder / "frozen"))
                for batch in inputs:
                    (output,) = loaded.signatures["serving_default"](tf.constant(batch)).values()
                    yield output.numpy()
        ```
    """

    file: str
    is_lossy: bool
    most_examples: int

    def prepare(self) -> None:
        """Makes sure that the runtime is there. A run calls this before it trains.

        Raises:
            InputError: The runtime is missing, and cannot be installed.
        """

    def write(self, model: Portable, folder: Path, scratch: Path) -> None:
        """Converts the model.

        Args:
            model: The model to convert.
            folder: A local folder for `file` and whatever belongs to it. It does not exist yet.
            scratch: A local folder for intermediate files, which is removed afterwards. It does not exist yet.

        Raises:
            Exception: The model cannot be converted. The user is shown the message.
        """

    def run(self, folder: Path, inputs: Iterable[NDArray[Any]]) -> Iterator[NDArray[Any]]:
        """Runs the converted model in the format's own runtime.

        Args:
            folder: Holds what `write` wrote, perhaps beside other formats' files.
            inputs: Batches of uint8 images, or of float32 audio samples.

        Returns:
            The model's output for each batch, in order.
        """


class Runner(Protocol):
    """An exported file, loaded in its runtime. `tfmill predict` uses one if its model is a built-in format's file.

    Example:
        ```python
        from tfmill.serving import exports

        runner = exports.runner(Path("exported/model.onnx"))
        probabilities = runner(np.zeros((1, 32, 32, 3), np.uint8))
        print(runner.about().classes[probabilities.argmax()])
        ```
    """

    def about(self) -> ModelInfo:
        """The `Portable.about` that was stored in the file.

        Raises:
            InputError: The file is damaged, or was written by another program or by a newer tfmill.
        """

    def __call__(self, inputs: NDArray[Any], /) -> NDArray[Any]:
        """The model's output for a batch of uint8 images, or of float32 audio samples."""


class UnsupportedOperations(Exception):
    """For `Format.write` to raise: the model uses TensorFlow operations, given by name, that the format lacks."""

    def __init__(self, operations: Iterable[str]) -> None:
        super().__init__(f"it lacks the operations {', '.join(sorted(set(operations)))}")


def write(name: str, model: Portable, folder: Path) -> None:
    """Converts a model to a format, without comparing the result. Nothing is written if the conversion fails.

    Args:
        name: The name of a built-in format or a plug-in's.
        model: The model to convert.
        folder: Where the format's files go, beside any that are there. It may be in a bucket.

    Raises:
        InputError: There is no such format, or it cannot express this model.

    Example:
        ```python
        about = ModelInfo(task="regression", classes=None, layout={}, tuned={})
        brightness = Portable(lambda x: tf.reduce_mean(x, [1, 2]), (None, 8, 8, 1), "value", lambda: iter([]), about)
        write("onnx", brightness, Path("exported"))  # exported/model.onnx
        ```
    """
    format = FORMATS.get(name)
    with temp_folders.for_block() as scratch:
        try:
            format.write(model, scratch / "out", scratch / "scratch")
        except (OSError, MemoryError):  # not the model's fault
            raise
        except Exception as error:  # the converters raise kinds of their own
            problem = f"This model cannot be converted to {name}: {_reason(error)}"
            advice = "Change the model or transform.preprocessing, or do without that format."
            raise InputError(*problem.split("\n"), advice) from error
        files.copy(scratch / "out", folder)


def _reason(error: Exception) -> str:
    unsupported = _UNSUPPORTED_OPS.search(str(error))
    if unsupported:
        return str(UnsupportedOperations([unsupported[1]]))
    return str(error).strip()[:500]
