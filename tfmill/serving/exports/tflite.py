"""The `tflite` and `tflite-int8` formats, run in LiteRT."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter
from numpy.typing import NDArray

from tfmill.serving.exports import metadata
from tfmill.serving.exports.base import Portable
from tfmill.store.results import IN_FLOATS
from tfmill.store.versions import ModelInfo


@dataclass
class TfLite:
    """A `Format` in float32, or if it is lossy, with post-training quantization to int8."""

    file: str
    is_lossy: bool
    most_examples: int = 10_000

    def prepare(self) -> None:
        pass

    def write(self, model: Portable, folder: Path, scratch: Path) -> None:
        saved_model = model.save(model.dtype, scratch)
        content = _convert_to_int8(saved_model, model) if self.is_lossy else _convert_to_float(saved_model)
        folder.mkdir(parents=True)
        (folder / self.file).write_bytes(metadata.attach(content, model.about))

    def run(self, folder: Path, inputs: Iterable[NDArray[Any]]) -> Iterator[NDArray[Any]]:
        return map(Runner(folder / self.file), inputs)


FLOAT = TfLite("model.tflite", is_lossy=False)
INT8 = TfLite("model-int8.tflite", is_lossy=True)


class Runner:
    """A .tflite file, loaded by LiteRT."""

    def __init__(self, file: Path) -> None:
        self._file = file
        self._content = file.read_bytes()
        self._input_shape: tuple[int, ...] = ()
        self._signature: Any = None

    def about(self) -> ModelInfo:
        return metadata.read_attached(self._file, self._content, ".tflite")

    def __call__(self, inputs: NDArray[Any]) -> NDArray[Any]:
        if inputs.shape != self._input_shape:  # LiteRT's XNNPACK delegate does not always survive a change of shape
            self._signature = Interpreter(model_content=self._content, num_threads=2).get_signature_runner()
            self._input_shape = inputs.shape
        (input_name,) = self._signature.get_input_details()
        outputs: dict[str, NDArray[Any]] = self._signature(**{input_name: inputs})
        (output,) = outputs.values()
        return output


def _convert_to_float(saved_model: str) -> bytes:
    return bytes(tf.lite.TFLiteConverter.from_saved_model(saved_model).convert())


def _convert_to_int8(saved_model: str, model: Portable) -> bytes:
    converter = tf.lite.TFLiteConverter.from_saved_model(saved_model)
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    if model.about.tuned.weights_only:  # dynamic-range quantization, which needs no calibration
        return bytes(converter.convert())
    converter.representative_dataset = lambda: ({model.input: batch} for batch in model.calibration())
    if not model.dtype.is_floating:  # images: every operation is quantized
        return bytes(converter.convert())

    # Audio: the operations in the name scope IN_FLOATS stay in float32. Only the debugger takes such a list.
    tensors = Interpreter(model_content=_convert_to_float(saved_model)).get_tensor_details()
    float_nodes = [tensor["name"] for tensor in tensors if f"{IN_FLOATS}/" in tensor["name"]]
    options = tf.lite.experimental.QuantizationDebugOptions(denylisted_nodes=float_nodes)
    debugger = tf.lite.experimental.QuantizationDebugger(converter=converter, debug_options=options)
    return bytes(debugger.get_nondebug_quantized_model())
