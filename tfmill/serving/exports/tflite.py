"""The `tflite` and `tflite-int8` formats, run in LiteRT."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter
from ai_edge_litert.schema_py_generated import Conv2DOptionsT
from ai_edge_litert.tools import flatbuffer_utils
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
        quantized = bytes(converter.convert())
        return (
            _with_float_front_end(quantized, _convert_to_float(saved_model)) if model.dtype.is_floating else quantized
        )
    converter.representative_dataset = lambda: ({model.input: batch} for batch in model.calibration())
    if not model.dtype.is_floating:  # images: every operation is quantized
        return bytes(converter.convert())

    # Audio: the operations in the name scope IN_FLOATS stay in float32. Only the debugger takes such a list.
    tensors = Interpreter(model_content=_convert_to_float(saved_model)).get_tensor_details()
    float_nodes = [tensor["name"] for tensor in tensors if f"{IN_FLOATS}/" in tensor["name"]]
    options = tf.lite.experimental.QuantizationDebugOptions(denylisted_nodes=float_nodes)
    debugger = tf.lite.experimental.QuantizationDebugger(converter=converter, debug_options=options)
    return bytes(debugger.get_nondebug_quantized_model())


def _with_float_front_end(quantized: bytes, in_floats: bytes) -> bytes:
    """Gives the operations in the name scope IN_FLOATS their float kernels back, so that they quantize no input either.

    Dynamic-range quantization takes no list of operations to spare.
    """
    model, original = (flatbuffer_utils.convert_bytearray_to_object(content) for content in (quantized, in_floats))
    kernels = _front_end_kernels(original)
    for name, kernel in _front_end_kernels(model).items():
        model.buffers[kernel.buffer].data = original.buffers[kernels[name].buffer].data
        kernel.type, kernel.quantization = kernels[name].type, None
    return bytes(flatbuffer_utils.convert_object_to_bytearray(model))


def _front_end_kernels(model: Any) -> dict[bytes, Any]:
    """The tensors that the convolutions in that scope take as their kernels, by the name of their output."""
    graph = model.subgraphs[0]
    convolutions = [op for op in graph.operators if isinstance(op.builtinOptions, Conv2DOptionsT)]
    kernels = {graph.tensors[op.outputs[0]].name: graph.tensors[op.inputs[1]] for op in convolutions}
    return {name: kernel for name, kernel in kernels.items() if f"{IN_FLOATS}/".encode() in name}
