"""Writes the SavedModel."""

from collections.abc import Mapping
from pathlib import Path

import keras

from tfmill.components.tasks.serving import Signature

FOLDER = "Format-Serving"  # where stock TFX components look
WEIGHTS = "network_weights"  # in the network's order, which Keras's own lists do not keep


def save(network: keras.Model, signatures: Mapping[str, Signature], folder: Path) -> None:
    # tf.saved_model.save can give a model that loads in Python and fails in a Session.
    archive = keras.export.ExportArchive()
    archive.track(network)
    archive.add_variable_collection(WEIGHTS, [weight.value for weight in network.weights])
    for name, signature in signatures.items():
        archive.add_endpoint(name, signature.function, signature.inputs)
    archive.write_out(str(folder), verbose=False)
