"""A SavedModel as one saved_model.pb, which loads whether or not its other files lie beside it.

TensorFlow's loaders restore variables only for a graph that has a saver, and then run its initializer. So this graph
has no saver, and its initializer assigns the weights from constants.
"""

from pathlib import Path

import tensorflow as tf
from tensorflow.core.protobuf import saved_model_pb2

from tfmill.io import files
from tfmill.io.savedmodel.session import SavedModelSession

_INITIALIZER = "__saved_model_init_op"  # the signature that names it
_MAX_BYTES = 2**31 - 2**24  # of a protocol buffer, less some room


def serialize(folder: Path) -> bytes | None:
    """Returns the SavedModel as one file's bytes, or None if it is over 2 GB or has assets."""
    if sum(file.stat().st_size for file in files.list_files(folder).values()) > _MAX_BYTES:
        return None
    model = saved_model_pb2.SavedModel.FromString((folder / "saved_model.pb").read_bytes())
    (meta_graph,) = model.meta_graphs
    if meta_graph.asset_file_def:
        return None
    nodes = meta_graph.graph_def.node
    types = {node.name: node.attr["dtype"].type for node in nodes if node.op == "VarHandleOp"}
    with SavedModelSession(folder) as session:
        weights = session.variables(types)
    initializer = meta_graph.signature_def[_INITIALIZER].outputs[_INITIALIZER]
    dependencies = [f"^{initializer.name}"]
    for name, dtype in types.items():
        constant = nodes.add(name=f"single_file/{name}/value", op="Const")
        constant.attr["dtype"].type = dtype
        constant.attr["value"].tensor.CopyFrom(tf.make_tensor_proto(weights.pop(name), tf.as_dtype(dtype)))
        assignment = nodes.add(name=f"single_file/{name}/assign", op="AssignVariableOp", input=[name, constant.name])
        assignment.attr["dtype"].type = dtype
        dependencies.append(f"^{assignment.name}")
    initializer.name = nodes.add(name="single_file/initializer", op="NoOp", input=dependencies).name
    for field in ("saver_def", "collection_def", "object_graph_def"):  # each would have Python look for a checkpoint
        meta_graph.ClearField(field)
    return bytes(model.SerializeToString())
