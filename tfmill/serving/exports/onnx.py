"""ONNX, run in onnxruntime."""

import json
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from tfmill.serving.exports import base
from tfmill.store.versions import About

_OPSET = 17


class Onnx:
    file = "model.onnx"
    is_lossy = False
    most_examples = 10_000

    def prepare(self) -> None:
        pass

    def write(self, model: base.Portable, folder: Path, scratch: Path) -> None:
        import onnx
        from tf2onnx import convert, handler

        handler.tf_op("Erfc")(_Erfc)
        frozen, _ = model.frozen(model.dtype)
        given, found = frozen.inputs[0].name, frozen.outputs[0].name
        made, _ = convert.from_graph_def(
            frozen.graph.as_graph_def(),
            name="tfmill",
            input_names=[given],
            output_names=[found],
            opset=_OPSET,
            tensors_to_rename={given: model.input, found: model.output},
        )
        # tf2onnx only logs an operation that it cannot convert, and leaves it in.
        if unknown := [node.op_type for node in made.graph.node if not onnx.defs.has(node.op_type, node.domain)]:
            raise base.Lacking(unknown)
        for dim, name in zip(
            made.graph.input[0].type.tensor_type.shape.dim, ("batch", "height", "width"), strict=False
        ):
            if dim.dim_param:
                dim.dim_param = name
        classes = {"classes": json.dumps(model.about.classes, ensure_ascii=False)} if model.about.classes else {}
        onnx.helper.set_model_props(made, classes | {base.ABOUT: base.about_as_text(model.about)})
        _session(content := made.SerializeToString())  # ONNX has operations, and types for them, that no runtime has
        folder.mkdir(parents=True)
        (folder / self.file).write_bytes(content)

    def run(self, folder: Path, inputs: Iterable[NDArray[Any]]) -> Iterator[NDArray[Any]]:
        return map(Runner(folder / self.file), inputs)


class _Erfc:
    """Part of Keras's GELU. ONNX has only `Erf`."""

    @classmethod
    def version_9(cls, graph: Any, node: Any, **unused: object) -> None:
        erf = graph.make_node("Erf", node.input).output[0]
        one = graph.make_const(f"{node.name}/one", np.ones((), np.float32)).output[0]
        node.type = "Sub"
        graph.replace_inputs(node, [one, erf])


class Runner:
    def __init__(self, file: Path) -> None:
        self._file, content = file, file.read_bytes()
        try:
            self._session = _session(content)
        except Exception as error:  # onnxruntime's kinds share no other base
            raise base.not_ours(file, ".onnx") from error

    def about(self) -> About:
        if not (text := self._session.get_modelmeta().custom_metadata_map.get(base.ABOUT)):
            raise base.not_ours(self._file, ".onnx")
        return base.about_from_text(self._file, text)

    def __call__(self, pixels: NDArray[Any]) -> NDArray[Any]:
        return self._session.run(None, {self._session.get_inputs()[0].name: pixels})[0]  # type: ignore[no-any-return]


def _session(content: bytes) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = len(os.sched_getaffinity(0))  # by itself, it takes cores that are not ours
    return onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
