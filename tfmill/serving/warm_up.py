"""Requests that TF Serving runs before it takes traffic, so that the first real one is not slow."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow_serving.apis import prediction_log_pb2

from tfmill.io import example_proto, tfrecord
from tfmill.io.savedmodel.session import Feed
from tfmill.modalities.modality import Modality
from tfmill.store.records import Examples

FILE = "tf_serving_warmup_requests"


def write(modality: Modality[Any], examples: Examples, folder: Path) -> None:
    """Writes one request for each signature to `FILE` in the folder.

    They are shaped like the smallest of the examples and are blank, so that no data leaves with the model.
    """
    smallest = int(examples.column("length").argmin())
    features = example_proto.parse(examples.read([smallest])[0])
    blank_record = example_proto.serialize({name: _blank(name, value) for name, (value,) in features.items()})
    with (folder / FILE).open("wb") as stream:
        for signature, feed in modality.requests(blank_record).items():
            stream.write(tfrecord.frame(_prediction_log(signature, feed)))


def read(folder: Path) -> Iterator[tuple[str, Feed]]:
    """Yields the signature's name and the inputs of each request that `write` wrote."""
    with (folder / FILE).open("rb") as stream:
        for _, record in tfrecord.records(stream):
            request = prediction_log_pb2.PredictionLog.FromString(record).predict_log.request
            feed = {name: tf.make_ndarray(tensor) for name, tensor in request.inputs.items()}
            yield request.model_spec.signature_name, feed


def _blank(name: str, value: Any) -> Any:
    """Zeroes a feature's content or label. Sizes and sample rates stay."""
    if isinstance(value, bytes):
        return bytes(len(value))
    if name == "label" or isinstance(value, float):
        return type(value)(0)
    return value


def _prediction_log(signature: str, feed: Feed) -> bytes:
    log = prediction_log_pb2.PredictionLog()
    request = log.predict_log.request
    request.model_spec.signature_name = signature
    for name, value in feed.items():
        array = np.array(value, object) if isinstance(value, list) else value
        request.inputs[name].CopyFrom(tf.make_tensor_proto(array))
    return bytes(log.SerializeToString())
