"""What a format must do, and what it is made from."""

import io
import json
import re
import zipfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import tensorflow as tf
from numpy.typing import NDArray
from tensorflow.python.framework import convert_to_constants

from tfmill.base import InputError
from tfmill.io import files
from tfmill.serving.exports import FORMATS
from tfmill.store.versions import About

ABOUT = "tfmill.json"


@dataclass(frozen=True)
class Portable:
    """The model as one function from float pixels in 0..255, or samples, to one float tensor. It normalizes them."""

    function: Callable[[tf.Tensor], tf.Tensor]
    shape: tuple[int | None, ...]
    output: str
    calibration: Callable[[], Iterator[NDArray[Any]]]  # training inputs, each a batch of one
    about: About
    input: str = "pixels"
    dtype: tf.DType = tf.uint8  # in which a file takes them, if it has the choice

    def frozen(self, dtype: tf.DType) -> tuple[Any, set[str]]:
        """As one graph with constants for variables, which is what converters take, and those constants' names."""
        spec = tf.TensorSpec(self.shape, dtype, self.input)
        graph = tf.function(lambda pixels: self.function(tf.cast(pixels, tf.float32))).get_concrete_function(spec)
        weights = {one.op.name for one in graph.inputs if one.dtype == tf.resource}
        return convert_to_constants.convert_variables_to_constants_v2(graph), weights

    def freeze(self, dtype: tf.DType, folder: Path) -> str:
        """Saves `frozen`."""
        spec, (frozen, _) = tf.TensorSpec(self.shape, dtype, self.input), self.frozen(dtype)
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
        """One output for each batch of uint8 pixels, or of float samples."""


class Runner(Protocol):
    """An exported file in its runtime."""

    def about(self) -> About: ...

    def __call__(self, pixels: NDArray[Any]) -> NDArray[Any]: ...


class Lacking(Exception):
    def __init__(self, operations: Iterable[str]) -> None:
        super().__init__(f"it lacks the operations {', '.join(sorted(set(operations)))}")


def about_as_text(about: About) -> str:
    return json.dumps(about.to_dict() | {"format": About.FORMAT})


def about_from_text(file: Path, text: str | bytes) -> About:
    if (found := json.loads(text))["format"] > About.FORMAT:
        raise InputError(f"{file} has format {found['format']}. Upgrade tfmill.")
    return About.model_validate(found)


def not_ours(file: Path, kind: str) -> InputError:
    if file.suffix.lower() != kind:
        return InputError(f"{file} is not a whole model file of tfmill's. The model comes first, then the files.")
    return InputError(f"{file} is not a whole {kind} file of tfmill's: it is damaged, or another program saved it.")


def attach(content: bytes, about: About) -> bytes:
    """Into a zip, or as a new zip at the end, which is TFLite's own way to attach files."""
    with zipfile.ZipFile(stream := io.BytesIO(content), "a") as attached:
        attached.writestr(zipfile.ZipInfo(ABOUT), about_as_text(about))
    return stream.getvalue()


def attached(file: Path, content: bytes, kind: str) -> About:
    try:
        return about_from_text(file, zipfile.ZipFile(io.BytesIO(content)).read(ABOUT))
    except (zipfile.BadZipFile, KeyError) as error:
        raise not_ours(file, kind) from error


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
            advice = "Change the model or transform.preprocessing, or do without that format."
            raise InputError(*f"This model cannot be converted to {name}: {reason}".split("\n"), advice) from error
        files.copy(scratch / "out", folder)
