"""From `data.path` to files that a source can read: a folder, a file, an archive, a URL or the built-in digits."""

from collections.abc import Collection
from pathlib import Path

from tfmill.base import InputError
from tfmill.config import secrecy
from tfmill.config.settings import Data
from tfmill.data.formats import spans
from tfmill.data.formats.tree import Contents, Tree
from tfmill.io import archives, download, files
from tfmill.store import reuse
from tfmill.store.plan import LeftOut

DIGITS = "builtin:digits"


def fingerprint(data: Data, ignore: Collection[str] = ()) -> str:
    """Changes whenever the data does. Nothing is downloaded or unpacked for it."""
    return contents(data, ignore).fingerprint


def contents(data: Data, ignore: Collection[str] = ()) -> Contents:
    if data.path == DIGITS:
        return Contents("digits")
    if download.is_url(data.path):
        return Contents(_checksum(data))
    if found := spans.select(data, root := files.listed(files.path(data.path))):
        each = [(span.name, Tree.at(span, str(span)).contents().fingerprint) for span in found.taken]
        return Contents(reuse.digest(each))
    return Tree.at(_existing(root, data.path), data.path, ignore).contents()


def spans_of(data: Data) -> spans.Spans | None:
    return None if data.path == DIGITS or download.is_url(data.path) else spans.select(data)


def beside_spans(data: Data) -> list[LeftOut]:
    """It may change while the spans that are taken do not, so it is never kept with their records."""
    return found.left_out() if (found := spans_of(data)) else []


def tree(data: Data, scratch: Path, ignore: Collection[str] = (), span: str = "") -> Tree:
    if data.path == DIGITS:
        location = _write_digits(scratch / "digits")
    elif download.is_url(data.path):
        private_url = secrecy.revealed(data.private_url) if data.private_url else None
        location = download.cached(data.path, _checksum(data), private_url)
    else:
        location = _existing(files.path(data.path), data.path)
    if archives.is_archive(location):
        archives.unpack(location, scratch / "unpacked")
        location = scratch / "unpacked"
    found = Tree.at(location, data.path, ignore)
    if not span:
        return found.unwrapped()
    # A span may hold a single class, so only an archive's folder of the span's own name is stepped into.
    return found.under(span) if all(name.startswith(f"{span}/") for name in found.names) else found


def _checksum(data: Data) -> str:
    if not data.checksum:
        raise InputError(f"A download needs data.checksum, such as sha256:HEX, to know {data.path} by.")
    return data.checksum.lower()


def _existing(location: Path, shown: str) -> Path:
    if not location.exists():
        raise InputError(f"No such file or folder: {shown}")
    return location


def _write_digits(folder: Path) -> Path:
    """scikit-learn's copy of the UCI handwritten digits (Alpaydin and Kaynak), as a folder of PNG files."""
    from sklearn.datasets import load_digits

    from tfmill.modalities.image import image_codec

    digits = load_digits()
    for number, (image, label) in enumerate(zip(digits.images, digits.target, strict=True)):
        (folder / str(label)).mkdir(parents=True, exist_ok=True)
        pixels = image_codec.from_unit_floats(image[..., None] / 16)
        (folder / str(label) / f"{number}.png").write_bytes(image_codec.encode_png(pixels))
    return folder
