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
    """One request per signature, shaped like the smallest record and blank, so that no data leaves with the model."""
    features = example_proto.parse(examples.read([int(examples.column("length").argmin())])[0])
    blank = {name: _blank(name, value) for name, (value,) in features.items()}
    with (folder / FILE).open("wb") as stream:
        for signature, inputs in modality.requests(example_proto.serialize(blank)).items():
            log = prediction_log_pb2.PredictionLog()
            log.predict_log.request.model_spec.signature_name = signature
            for name, value in inputs.items():
                array = np.array(value, object) if isinstance(value, list) else value
                log.predict_log.request.inputs[name].CopyFrom(tf.make_tensor_proto(array))
            stream.write(tfrecord.frame(log.SerializeToString()))


def _blank(name: str, value: Any) -> Any:
    """Sizes and rates stay, and a label goes."""
    if isinstance(value, bytes):
        return bytes(len(value))
    return type(value)(0) if name == "label" or isinstance(value, float) else value


def read(folder: Path) -> Iterator[tuple[str, Feed]]:
    """Each request's signature and inputs."""
    with (folder / FILE).open("rb") as stream:
        for _, record in tfrecord.records(stream):
            request = prediction_log_pb2.PredictionLog.FromString(record).predict_log.request
            yield request.model_spec.signature_name, {key: tf.make_ndarray(one) for key, one in request.inputs.items()}
