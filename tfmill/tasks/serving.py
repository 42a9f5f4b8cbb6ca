"""A task's part in the pushed model: its signatures, and how files are fed to them."""

import abc
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from tfmill.io import example_proto
from tfmill.io.savedmodel import feeds
from tfmill.io.savedmodel.feeds import Outputs
from tfmill.io.savedmodel.session import Feed
from tfmill.modalities.image import image_codec
from tfmill.store.results import Tuned
from tfmill.tasks.given import Given
from tfmill.tasks.layout import L, Part
from tfmill.tasks.preprocessing import Constants

Network = Callable[..., tf.Tensor]
Prediction = dict[str, Any]  # as `predict --json` prints it: text, numbers, and numbers by name
Model = Callable[[str, Feed], Outputs]  # runs a signature


class Signature(NamedTuple):
    function: Callable[..., Any]
    inputs: list[tf.TensorSpec]
    autograph: bool = True  # whether it branches on tensors in Python; rewriting it for that takes seconds


class Request(NamedTuple):
    feed: feeds.Arrays  # for the `tensor` signature
    answer: Callable[[Outputs], Prediction]


def plain(outputs: Outputs) -> list[Prediction]:
    """Each row as Python's own values."""
    each = zip(*(values.tolist() for values in outputs.values()), strict=True)
    return [{k: v.decode() if isinstance(v, bytes) else v for k, v in zip(outputs, row, strict=True)} for row in each]


def strings(name: str) -> list[tf.TensorSpec]:
    return [tf.TensorSpec([None], tf.string, name)]


def for_pictures(from_files: Network, from_pixels: Network, from_records: Network) -> dict[str, Signature]:
    return {
        "serving_default": Signature(from_files, strings("image_bytes")),
        "tensor": Signature(from_pixels, [tf.TensorSpec([None] * 4, tf.uint8, "pixels")]),
        "examples": Signature(from_records, strings("examples")),
    }


class Serving(Part[L]):
    ANSWERS_ARE_FILES: ClassVar = False

    @abc.abstractmethod
    def signatures(self, network: Network, constants: Constants, tuned: Tuned) -> dict[str, Signature]:
        """serving_default, tensor and examples."""

    @abc.abstractmethod
    def requests(self, record: bytes) -> dict[str, Feed]:
        """One record as a request to each signature."""

    @abc.abstractmethod
    def agree(self, one: Outputs, other: Outputs) -> bool:
        """Whether two signatures gave the same answer to `requests`."""

    @abc.abstractmethod
    def question(self, given: Given, out: Path | None) -> Request:
        """Reads it as ingest does. An answer that is an image goes to `out`, or else into the answer as `pixels`."""

    def answers(self, outputs: Outputs, outs: Sequence[Path]) -> list[Prediction]:
        """From what the `examples` signature gave for a batch."""
        return plain(outputs)

    def answer_file(self, file: str, out: Path) -> Path:
        """Where the answer for `file` goes, if it is a file and cannot always have the name `out`."""
        return out

    def backbone(self, network: keras.Model, constants: Constants) -> Signature | None:
        """What calling the loaded model does, as TF Hub has it: from float images in 0..1 to features."""
        return None


class Explaining(Serving[L]):
    """A task whose answers have a place in the input."""

    @abc.abstractmethod
    def explain(self, model: Model, file: str, out: Path) -> Prediction:
        """The answer for the file. Writes a heat map to `out`."""


class Convertible(Serving[L]):
    """A task whose model is also one function of pixels or samples, which other runtimes can run."""

    INPUT, INPUT_TYPE = "pixels", tf.uint8
    OUTPUT: ClassVar[str]
    QUANTIZATION_LOSS: Mapping[str, float]  # what int8 may cost, by metric

    @abc.abstractmethod
    def portable_shape(self, tuned: Tuned) -> tuple[int | None, ...]: ...

    @abc.abstractmethod
    def portable(self, network: Network, constants: Constants, tuned: Tuned) -> Network:
        """From float pixels in 0..255, or samples, to one float tensor."""

    @abc.abstractmethod
    def from_portable(self, output: np.ndarray) -> Outputs:
        """What the signatures would have answered, as far as the output tells."""

    @abc.abstractmethod
    def same_answers(self, one: Outputs, other: Outputs) -> list[bool]: ...

    def requests(self, record: bytes) -> dict[str, Feed]:
        file = image_codec.encode_png((pixels := self.pixels(record))[0])
        return {
            "serving_default": {"image_bytes": [file]},
            "tensor": {"pixels": pixels},
            "examples": {"examples": [record]},
        }

    def pixels(self, record: bytes) -> np.ndarray:
        """The record as a batch of one, for `portable`."""
        features = example_proto.parse(record)
        shape = [features[side][0] for side in ("height", "width", "channels")]
        return np.frombuffer(features["image"][0], np.uint8).reshape(1, *shape)
