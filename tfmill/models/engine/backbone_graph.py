"""A frozen backbone as plain data, from a traced function or from a SavedModel, so that any engine can run it."""

import dataclasses
import functools
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np
import tensorflow as tf
import xxhash
from tensorflow.core.framework import function_pb2
from tensorflow.core.protobuf import trackable_object_graph_pb2

from tfmill.io import files
from tfmill.store import reuse

ATTRIBUTE = "backbone"  # the SavedModel's function, from a batch of float values to pooled features and maps
INPUT = "values"
Shape = tuple[int | None, ...]  # None where a side is free
_CHECKPOINT = "variables/variables"
_CHECKPOINT_OBJECTS = "_CHECKPOINTABLE_OBJECT_GRAPH"


@dataclasses.dataclass(frozen=True)
class BackboneGraph:
    """A TensorFlow function and its weights.

    Attributes:
        library: A serialized FunctionDefLibrary: the backbone's function, and then those that it calls.
        weights: The function's arguments after the first, which is the batch.
        values_shape: Of one input.
    """

    library: bytes
    weights: tuple[np.ndarray, ...]
    values_shape: Shape

    @classmethod
    def of_function(cls, function: Any) -> Self:
        """From a concrete function, with the values that its variables have now."""
        variables = {id(variable.handle): variable for variable in function.variables}
        weights = [variables.get(id(captured), captured).numpy() for captured in function.captured_inputs]
        library = _library(function.function_def, function.graph.as_graph_def().library)
        return cls(library, tuple(weights), tuple(function.inputs[0].shape[1:]))

    @classmethod
    def of_saved_model(cls, meta_graph: Any, folder: Path) -> Self:
        """From a SavedModel on this machine that `has_backbone`."""
        objects = meta_graph.object_graph_def
        name = function_name(meta_graph)
        checkpoint = tf.train.load_checkpoint(str(folder / _CHECKPOINT))
        stored = trackable_object_graph_pb2.TrackableObjectGraph.FromString(checkpoint.get_tensor(_CHECKPOINT_OBJECTS))
        nodes = {node.name: node for node in meta_graph.graph_def.node}

        def value(number: int) -> np.ndarray:
            if operation := objects.nodes[number].constant.operation:
                return np.asarray(tf.make_ndarray(nodes[operation].attr["value"].tensor))
            return np.asarray(checkpoint.get_tensor(stored.nodes[number].attributes[0].checkpoint_key))

        library = meta_graph.graph_def.library
        function = next(function for function in library.function if function.signature.name == name)
        weights = map(value, objects.concrete_functions[name].bound_inputs)
        return cls(_library(function, library), tuple(weights), input_shape(meta_graph))

    @classmethod
    def read(cls, file: Path) -> Self:
        """From what `write` wrote."""
        with file.open("rb") as stream, np.load(stream) as content:
            library, values_shape, *weights = content.values()
        return cls(library.tobytes(), tuple(weights), _shape(values_shape.tolist()))

    def write(self, file: Path) -> None:
        sides = [side or -1 for side in self.values_shape]
        with files.atomic_write(file) as partial, partial.open("wb") as stream:
            np.savez(stream, np.frombuffer(self.library, np.uint8), sides, *self.weights)

    @functools.cached_property
    def key(self) -> str:
        """A hash of the operations and the weights. It is the same before and after saving."""
        hasher = xxhash.xxh3_128()
        for function in self._functions().function:
            for node in function.node_def:
                hasher.update(b"".join(_without_names(node)))
        for weight in self.weights:
            hasher.update(np.ascontiguousarray(weight).data)
        return reuse.digest(hasher.hexdigest(), self.values_shape)

    def graph_def(self, as_values: bool) -> Any:
        """A GraphDef that calls the function on the placeholders `INPUT` and `weight_names`.

        Args:
            as_values: Whether the placeholder of a variable has the type of its value, rather than that of a handle.
        """
        graph = tf.compat.v1.GraphDef(library=self._functions())
        signature = graph.library.function[0].signature
        _add_placeholder(graph, INPUT, tf.float32, (None, *self.values_shape))
        for name, weight, argument in zip(self.weight_names, self.weights, signature.input_arg[1:], strict=True):
            if as_values or argument.type != tf.resource:
                _add_placeholder(graph, name, tf.as_dtype(weight.dtype), weight.shape)
            else:
                _add_placeholder(graph, name, tf.resource, ())
        call = graph.node.add(name="call", op="StatefulPartitionedCall", input=[INPUT, *self.weight_names])
        call.attr["f"].func.name = signature.name
        call.attr["Tin"].list.type.extend(argument.type for argument in signature.input_arg)
        call.attr["Tout"].list.type.extend(argument.type for argument in signature.output_arg)
        for number, name in enumerate(self.output_names):
            output = graph.node.add(name=name, op="Identity", input=[f"call:{number}"])
            output.attr["T"].type = tf.float32.as_datatype_enum
        return graph

    @property
    def weight_names(self) -> list[str]:
        return [f"weight_{number}" for number in range(len(self.weights))]

    @functools.cached_property
    def output_names(self) -> list[str]:
        """Some backbones give no maps."""
        return ["pooled", "maps"][: len(self._functions().function[0].signature.output_arg)]

    def _functions(self) -> Any:
        return function_pb2.FunctionDefLibrary.FromString(self.library)


def has_backbone(meta_graph: Any) -> bool:
    """Whether a SavedModel has its backbone as a function of its own."""
    return ATTRIBUTE in _attributes(meta_graph)


def function_name(meta_graph: Any) -> str:
    """That function's name in the SavedModel's library."""
    node = meta_graph.object_graph_def.nodes[_attributes(meta_graph)[ATTRIBUTE]]
    return str(node.bare_concrete_function.concrete_function_name)


def input_shape(meta_graph: Any) -> Shape:
    """The shape of one of its inputs, which may be a tile of the model's."""
    inputs = meta_graph.object_graph_def.concrete_functions[function_name(meta_graph)].canonicalized_input_signature
    values = inputs.tuple_value.values[0].tuple_value.values[0].tensor_spec_value
    return _shape(side.size for side in values.shape.dim[1:])


def map_shape(meta_graph: Any) -> tuple[int, ...] | None:
    """The rows, columns and depth of the feature map that it gives for an input, if it gives one."""
    outputs = meta_graph.object_graph_def.concrete_functions[function_name(meta_graph)].output_signature
    feature_map = outputs.named_tuple_value.values[1].value.tensor_spec_value
    return tuple(side.size for side in feature_map.shape.dim[1:]) or None


def _shape(sides: Iterable[int]) -> Shape:
    return tuple(None if side < 0 else side for side in sides)


def _attributes(meta_graph: Any) -> dict[str, int]:
    """The numbers of the root object's children, by name."""
    return {
        child.local_name: child.node_id for root in meta_graph.object_graph_def.nodes[:1] for child in root.children
    }


def _library(function: Any, library: Any) -> bytes:
    by_name = {each.signature.name: each for each in library.function}
    needed = {function.signature.name: function}
    _add_callees(function, by_name, needed)
    return bytes(function_pb2.FunctionDefLibrary(function=needed.values()).SerializeToString())


def _add_callees(function: Any, by_name: Mapping[str, Any], needed: dict[str, Any]) -> None:
    for node in function.node_def:
        for name in (node.op, *(value.func.name for _, value in sorted(node.attr.items()))):
            if name in by_name and name not in needed:
                needed[name] = by_name[name]
                _add_callees(by_name[name], by_name, needed)


def _without_names(node: Any) -> Iterator[bytes]:
    """An operation and its constants. Saving adds private attributes, and drops those that have their default."""
    yield node.op.encode()
    for name, value in sorted(node.attr.items()):
        if name in ("value", "strides", "padding", "epsilon"):
            yield value.SerializeToString(deterministic=True)


def _add_placeholder(graph: Any, name: str, dtype: tf.DType, shape: Shape) -> None:
    node = graph.node.add(name=name, op="Placeholder")
    node.attr["dtype"].type = dtype.as_datatype_enum
    node.attr["shape"].shape.CopyFrom(tf.TensorShape(shape).as_proto())
