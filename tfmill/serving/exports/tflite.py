"""TFLite, run in LiteRT."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter
from numpy.typing import NDArray

from tfmill.serving.exports import base
from tfmill.serving.exports.base import Portable
from tfmill.store.results import IN_FLOATS, WEIGHTS_ONLY
from tfmill.store.versions import About


@dataclass
class Lite:
    file: str
    is_lossy: bool
    most_examples: int = 10_000

    def prepare(self) -> None:
        pass

    def write(self, model: Portable, folder: Path, scratch: Path) -> None:
        saved = model.freeze(model.dtype, scratch)
        content = base.attach(_quantized(saved, model) if self.is_lossy else _converter(saved).convert(), model.about)
        folder.mkdir(parents=True)
        (folder / self.file).write_bytes(content)

    def run(self, folder: Path, inputs: Iterable[NDArray[Any]]) -> Iterator[NDArray[Any]]:
        return map(Runner(folder / self.file), inputs)


def _converter(saved: str) -> Any:
    return tf.lite.TFLiteConverter.from_saved_model(saved)


def _quantized(saved: str, model: Portable) -> bytes:
    converter = _converter(saved)
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    if not model.about.tuned.get(WEIGHTS_ONLY):
        converter.representative_dataset = lambda: ({model.input: values} for values in model.calibration())
        if model.dtype.is_floating:  # of the inputs, only sound has operations to spare
            tensors = Interpreter(model_content=_converter(saved).convert()).get_tensor_details()
            spared = [tensor["name"] for tensor in tensors if f"{IN_FLOATS}/" in tensor["name"]]
            options = tf.lite.experimental.QuantizationDebugOptions(denylisted_nodes=spared)
            debugger = tf.lite.experimental.QuantizationDebugger(converter=converter, debug_options=options)
            return bytes(debugger.get_nondebug_quantized_model())
    return bytes(converter.convert())


class Runner:
    def __init__(self, file: Path) -> None:
        self._file, self._content = file, file.read_bytes()
        self._shape: tuple[int, ...] = ()

    def about(self) -> About:
        return base.attached(self._file, self._content, ".tflite")

    def __call__(self, pixels: NDArray[Any]) -> NDArray[Any]:
        if pixels.shape != self._shape:  # LiteRT's XNNPACK delegate does not always survive a change of shape
            interpreter = Interpreter(model_content=self._content, num_threads=2)
            self._shape, self._run = pixels.shape, interpreter.get_signature_runner()
        (output,) = self._run(**dict.fromkeys(self._run.get_input_details(), pixels)).values()
        return output  # type: ignore[no-any-return]


FLOAT = Lite("model.tflite", is_lossy=False)
INT8 = Lite("model-int8.tflite", is_lossy=True)
