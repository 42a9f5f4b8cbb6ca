"""The metadata that an exported file carries, so that `predict` can use the file alone: its `About`, as JSON."""

import io
import json
import zipfile
from pathlib import Path

from tfmill.base import InputError
from tfmill.io import files
from tfmill.store.versions import ModelInfo

NAME = "tfmill.json"  # of the zip member, the ONNX property or the file that holds it


def to_json(about: ModelInfo) -> str:
    return json.dumps(about.to_dict() | {"format": ModelInfo.FORMAT})


def from_json(file: Path, text: str | bytes | None, suffix: str) -> ModelInfo:
    """Parses the metadata of any format's file.

    Args:
        file: The exported file, for messages.
        text: The JSON that it carries, or None if it has none.
        suffix: The suffix of the format that the file was read as.

    Raises:
        InputError: It has none, or a newer tfmill wrote it.
    """
    if not text:
        raise not_an_export(file, suffix)
    content = json.loads(text)
    files.check_format(file, content["format"], ModelInfo.FORMAT)
    return ModelInfo.from_dict(content)


def attach(content: bytes, about: ModelInfo) -> bytes:
    """Adds the metadata to a zip, or appends it as a new zip, which is TFLite's own way to attach files."""
    stream = io.BytesIO(content)
    with zipfile.ZipFile(stream, "a") as archive:
        archive.writestr(zipfile.ZipInfo(NAME), to_json(about))
    return stream.getvalue()


def read_attached(file: Path, content: bytes, suffix: str) -> ModelInfo:
    """Reads what `attach` added to a file's content."""
    try:
        return from_json(file, zipfile.ZipFile(io.BytesIO(content)).read(NAME), suffix)
    except (zipfile.BadZipFile, KeyError) as error:
        raise not_an_export(file, suffix) from error


def not_an_export(file: Path, suffix: str) -> InputError:
    """The error for a file that cannot be read as the format of that suffix."""
    if file.suffix.lower() != suffix:  # most likely an input, given in the model's place
        return InputError(f"{file} is not a whole model file of tfmill's. The model comes first, then the files.")
    return InputError(f"{file} is not a whole {suffix} file of tfmill's: it is damaged, or another program saved it.")
