"""Whether a pretrained model's file is as its publisher made it. Damaged weights load without any error."""

import functools
import hashlib
import os
import re
from pathlib import Path

from tfmill.base import InputError
from tfmill.io import files

_WEIGHTS = (".safetensors", ".h5")
_BLOCK = 2**18  # bytes; no trained network has this many zeros in a row


def is_intact(file: Path) -> bool:
    state = file.stat()
    return _is_intact(Path(os.path.realpath(file)), file.suffix, (state.st_size, state.st_ctime_ns))


def check_folder(folder: Path) -> None:
    """For a model that the user has downloaded, which tfmill cannot fetch again."""
    for file in files.list_files(folder).values():
        if file.suffix in _WEIGHTS and not is_intact(file):
            raise InputError(f"{file} is damaged. Download or copy it again, or name another train.model.")


@functools.cache
def _is_intact(blob: Path, suffix: str, stamp: tuple[int, int]) -> bool:
    """Hugging Face's cache names a large file after its SHA-256, and a small one after its hash in git.

    A copy from elsewhere has no checksum. There, only the usual trace of a crash or a full disk can be seen.
    """
    with blob.open("rb") as stream:
        if re.fullmatch("[0-9a-f]{64}", blob.name):
            return hashlib.file_digest(stream, "sha256").hexdigest() == blob.name
        if re.fullmatch("[0-9a-f]{40}", blob.name):
            content = stream.read()  # a mirror may hash it without git's header
            return blob.name in (
                hashlib.sha1(head + content).hexdigest() for head in (b"blob %d\0" % len(content), b"")
            )
        return suffix not in _WEIGHTS or bytes(_BLOCK) not in iter(lambda: stream.read(_BLOCK), b"")
