"""Writes the SavedModel."""

import functools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf

from tfmill.io.savedmodel import session
from tfmill.serving.exports import base
from tfmill.store.records import Examples
from tfmill.store.results import Tuned
from tfmill.store.versions import About
from tfmill.tasks.preprocessing import Constants
from tfmill.tasks.serving import Convertible, Serving, Signature

WEIGHTS = "variables"  # in the network's order
PORTABLE = "portable"
_BULK = "bulk_inferrer"
_CALIBRATION = 300


def save(network: keras.Model, serving: Serving[Any], constants: Constants, tuned: Tuned, folder: Path) -> None:
    # tf.saved_model.save can give a model that loads in Python and fails in a Session.
    archive, infer = keras.export.ExportArchive(), functools.partial(network, training=False)
    # Not `archive.track`: in Keras 3.15 it adds copies of the weights, which double the size and tune nothing.
    for name, weights in ((WEIGHTS, network.weights), ("trainable_variables", network.trainable_weights)):
        archive.add_variable_collection(name, [weight.value for weight in weights])
    signatures = serving.signatures(infer, constants, tuned)
    autograph = any(signature.autograph for signature in signatures.values())
    endpoints = {name: _traced_once(signature) for name, signature in signatures.items()}
    for name, endpoint in endpoints.items():
        archive.add_endpoint(name, endpoint, signatures[name].inputs)
    archive.add_endpoint(_BULK, _with_rows(endpoints["examples"]), signatures["examples"].inputs)
    functions = {"__call__": serving.backbone(network, constants)}
    if isinstance(serving, Convertible):
        pixels = tf.TensorSpec(serving.portable_shape(tuned), tf.float32, serving.INPUT)
        functions[PORTABLE] = Signature(serving.portable(infer, constants, tuned), [pixels], autograph)
    for name, extra in functions.items():  # ExportArchive has no public way to add a function that is no signature
        if extra:
            function = tf.function(extra.function, input_signature=extra.inputs, autograph=extra.autograph)
            setattr(archive._tf_trackable, name, function)
    archive.write_out(str(folder), verbose=False)


def _traced_once(signature: Signature) -> Callable[..., Any]:
    """Saving traces an endpoint twice, which is quick if all that it does is call a graph."""
    graph = tf.function(signature.function, autograph=signature.autograph).get_concrete_function(*signature.inputs)
    return tf.autograph.experimental.do_not_convert(lambda *inputs: graph(*inputs))  # type: ignore[no-any-return]


def _with_rows(endpoint: Callable[..., Any]) -> Callable[..., Any]:
    """tfx_bsl 1.21 fails on a string output that has one value for each example, and not a row of one."""

    def answer(examples: tf.Tensor) -> dict[str, tf.Tensor]:
        return {
            name: tf.reshape(one, [-1, 1]) if one.dtype == tf.string else one
            for name, one in endpoint(examples).items()
        }

    return tf.autograph.experimental.do_not_convert(answer)  # type: ignore[no-any-return]


def portable_function(folder: Path) -> Callable[..., Any]:
    """Of a saved model."""
    with session.loading(folder) as path:
        loaded = tf.saved_model.load(path)
    return lambda pixels: getattr(loaded, PORTABLE)(pixels)  # it holds on to `loaded`, which owns the weights


def portable(
    function: Callable[..., Any], serving: Convertible[Any], about: About, train: Examples | None
) -> base.Portable:
    def calibration() -> Iterator[Any]:
        return map(serving.pixels, train.sample(_CALIBRATION, 2**23).read() if train else [])

    shape = serving.portable_shape(about.tuned)
    return base.Portable(function, shape, serving.OUTPUT, calibration, about, serving.INPUT, serving.INPUT_TYPE)
