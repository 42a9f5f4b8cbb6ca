"""The `onnx` format, run in ONNX Runtime."""

import json
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import onnxruntime
from numpy.typing import NDArray

from tfmill.serving.exports import metadata
from tfmill.serving.exports.base import Portable
from tfmill.store.versions import ModelInfo

_IMAGE_AXES = ("batch", "height", "width")
_AUDIO_AXES = ("batch", "samples")

ModelProto = Any  # onnx is imported only to convert


class Onnx:
    """A `Format` that is converted by tf2onnx. The class names are in the file's metadata, as `classes`."""

    file = "model.onnx"
    is_lossy = False
    most_examples = 10_000

    def prepare(self) -> None:
        pass

    def write(self, model: Portable, folder: Path, scratch: Path) -> None:
        from tfmill.serving.exports import onnx_conversion

        converted = onnx_conversion.convert(model.traced(model.dtype), model.input, model.output)
        _name_dynamic_axes(converted)
        _add_metadata(converted, model.about)
        content = converted.SerializeToString()
        _open_session(content)  # as a check: ONNX has operations, and types for them, that no runtime has
        folder.mkdir(parents=True)
        (folder / self.file).write_bytes(content)

    def run(self, folder: Path, inputs: Iterable[NDArray[Any]]) -> Iterator[NDArray[Any]]:
        return map(Runner(folder / self.file), inputs)


class Runner:
    """An .onnx file, loaded by ONNX Runtime."""

    def __init__(self, file: Path) -> None:
        self._file = file
        content = file.read_bytes()
        try:
            self._session = _open_session(content)
        except Exception as error:  # ONNX Runtime's errors share no other base class
            raise metadata.not_an_export(file, ".onnx") from error

    def about(self) -> ModelInfo:
        properties = self._session.get_modelmeta().custom_metadata_map
        return metadata.from_json(self._file, properties.get(metadata.NAME), ".onnx")

    def __call__(self, inputs: NDArray[Any]) -> NDArray[Any]:
        input_name = self._session.get_inputs()[0].name
        outputs: NDArray[Any] = self._session.run(None, {input_name: inputs})[0]
        return outputs


def _name_dynamic_axes(converted: ModelProto) -> None:
    input_axes = converted.graph.input[0].type.tensor_type.shape.dim
    for axis, name in zip(input_axes, _AUDIO_AXES if len(input_axes) == 2 else _IMAGE_AXES, strict=False):
        if axis.dim_param:
            axis.dim_param = name


def _add_metadata(converted: ModelProto, about: ModelInfo) -> None:
    import onnx

    properties = {}
    if about.classes:
        properties["classes"] = json.dumps(about.classes, ensure_ascii=False)
    properties[metadata.NAME] = metadata.to_json(about)
    onnx.helper.set_model_props(converted, properties)


def _open_session(content: bytes) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = len(os.sched_getaffinity(0))  # by default, it takes cores that are not ours
    return onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
