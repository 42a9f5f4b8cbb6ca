"""What a format must do, and what it is made from."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import tensorflow as tf
from numpy.typing import NDArray
from tensorflow.python.framework import convert_to_constants

from tfmill.core.base import InputError, files
from tfmill.core.exports import FORMATS
from tfmill.core.store.versions import About


@dataclass(frozen=True)
class Portable:
    """The model as one function from float pixels in 0..255 to one float tensor, with normalization inside."""

    function: Callable[[tf.Tensor], tf.Tensor]
    shape: tuple[int | None, ...]
    output: str
    calibration: Callable[[], Iterator[NDArray[Any]]]  # training inputs, each a batch of one
    about: About

    def freeze(self, dtype: tf.DType, folder: Path) -> str:
        """Saves it with constants for variables, which is what the converters take."""
        spec = tf.TensorSpec(self.shape, dtype, "pixels")
        graph = tf.function(lambda pixels: self.function(tf.cast(pixels, tf.float32))).get_concrete_function(spec)
        frozen = convert_to_constants.convert_variables_to_constants_v2(graph)
        named = tf.function(lambda pixels: {self.output: tf.nest.flatten(frozen(pixels))[0]}, input_signature=[spec])
        tf.saved_model.save(tf.Module(), str(folder), signatures=named.get_concrete_function())
        return str(folder)


class Format(Protocol):
    file: str  # below assets.extra/
    is_lossy: bool
    most_examples: int  # that it is checked on

    def prepare(self) -> None:
        """Raises InputError if its runtime is not to be had."""

    def write(self, model: Portable, folder: Path, scratch: Path) -> None: ...

    def run(self, folder: Path, inputs: Iterable[NDArray[Any]]) -> Iterator[NDArray[Any]]:
        """One output for each batch of uint8 pixels."""


def write(name: str, model: Portable, folder: Path) -> None:
    format = FORMATS.get(name)
    with files.temporary() as scratch:
        try:
            format.write(model, scratch / "out", scratch / "scratch")
        except (OSError, MemoryError):
            raise
        except Exception as error:  # the converters raise kinds of their own
            lacking = re.search(r"(?:TF Select ops|Custom ops|Unsupported Ops.*):?\s+(.+)", str(error))
            reason = f"it lacks the operations {lacking[1]}" if lacking else str(error).strip()[:500]
            advice = "Change the model or transform.preprocessing, or take that format out of export.formats."
            raise InputError(*f"This model cannot be converted to {name}: {reason}".split("\n"), advice) from error
        files.copy(scratch / "out", folder)
