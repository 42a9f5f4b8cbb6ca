"""Writes the SavedModel."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf

from tfmill.modalities.modality import Signature
from tfmill.models import transfer
from tfmill.models.engine import backbone_graph
from tfmill.models.estimator import FittedModel
from tfmill.tasks.model import CALL
from tfmill.tasks.task import BoundTask
from tfmill.training import frozen_weights
from tfmill.workarounds import keras_internals

WEIGHTS = "variables"  # the SavedModel's attribute that lists them, in the network's order
PORTABLE = "portable"  # its function that the export formats are made from
_BULK_INFERRER = "bulk_inferrer"  # the signature for TFX's stock component


def save(fitted: FittedModel, task: BoundTask, folder: Path) -> None:
    """Writes the task's signatures, the weights, and the functions for exports and for transfer learning."""
    archive = keras.export.ExportArchive()  # tf.saved_model.save can give a model that fails in a Session
    # Not `archive.track`: in Keras 3.15 it adds copies of the weights, which double the size and tune nothing.
    network = fitted.network
    archive.add_variable_collection(WEIGHTS, [weight.value for weight in network.weights])
    archive.add_variable_collection("trainable_variables", [weight.value for weight in network.trainable_weights])

    signatures = task.model.signatures(fitted)
    functions = {CALL: signatures.pop(CALL)} if CALL in signatures else {}
    endpoints = {name: _traced_once(signature) for name, signature in signatures.items()}
    for name, endpoint in endpoints.items():
        archive.add_endpoint(name, endpoint, signatures[name].inputs)
    archive.add_endpoint(_BULK_INFERRER, _with_strings_in_rows(endpoints["examples"]), signatures["examples"].inputs)

    if portable := task.model.portable(fitted.params):
        values = tf.TensorSpec(portable.shape, tf.float32, task.modality.TENSOR_NAME)
        autograph = any(signature.autograph for signature in signatures.values())
        functions[PORTABLE] = Signature(portable.function(fitted), [values], autograph)
    for name, (function, inputs, autograph) in functions.items():
        keras_internals.attach_function(archive, name, tf.function(function, inputs, autograph=autograph))
    if backbone := transfer.backbone_function(network):  # for an engine to take its place
        keras_internals.attach_function(archive, backbone_graph.ATTRIBUTE, backbone)
    archive.write_out(str(folder), frozen_weights.save_options(fitted), verbose=False)


def _traced_once(signature: Signature) -> Callable[..., Any]:
    """Saving traces an endpoint twice, which is quick if all that it does is call a graph."""
    graph = tf.function(signature.function, autograph=signature.autograph).get_concrete_function(*signature.inputs)
    return tf.autograph.experimental.do_not_convert(lambda *inputs: graph(*inputs))  # type: ignore[no-any-return]


def _with_strings_in_rows(endpoint: Callable[..., Any]) -> Callable[..., Any]:
    """tfx_bsl 1.21 fails on a string output that has one value for each example, and not a row of one."""

    def reshaped(examples: tf.Tensor) -> dict[str, tf.Tensor]:
        return {
            name: tf.reshape(output, [-1, 1]) if output.dtype == tf.string and output.shape.rank != 2 else output
            for name, output in endpoint(examples).items()
        }

    return tf.autograph.experimental.do_not_convert(reshaped)  # type: ignore[no-any-return]
