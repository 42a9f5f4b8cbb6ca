"""From `data.path` to files that a source can read: a folder, a file, an archive, a URL or the built-in digits."""

from collections.abc import Collection
from pathlib import Path

from tfmill.base import InputError
from tfmill.config import secrecy
from tfmill.config.settings import Data
from tfmill.data.formats import outside_files, spans
from tfmill.data.formats.tree import Contents, Tree
from tfmill.io import archives, download, files
from tfmill.store import reuse
from tfmill.store.plan import LeftOut

DIGITS = "builtin:digits"


def fingerprint(data: Data, ignore: Collection[str] = ()) -> str:
    """Returns a hash that changes whenever the data does. The arguments are those of `contents`."""
    return contents(data, ignore).fingerprint


def contents(data: Data, ignore: Collection[str] = ()) -> Contents:
    """Hashes the data, without downloading or unpacking anything.

    Args:
        data: The recipe's `data` section.
        ignore: Folders to leave out, such as a work folder inside the data.

    Raises:
        InputError: If the path does not exist, or is a URL without data.checksum.
    """
    if data.path == DIGITS:
        return Contents("digits")
    if download.is_url(data.path):
        return Contents(_required_checksum(data))
    root = files.with_listing(files.path(data.path))
    if selection := spans.select(data, root):
        fingerprints = [(span.name, _local_contents(span, str(span), data).fingerprint) for span in selection.taken]
        return Contents(reuse.digest(fingerprints))
    _check_exists(root, data.path)
    return _local_contents(root, data.path, data, ignore)


def spans_of(data: Data) -> spans.Spans | None:
    """Returns the spans that a run takes, or None if the data is not in spans."""
    if data.path == DIGITS or download.is_url(data.path):
        return None
    return spans.select(data)


def beside_spans(data: Data) -> list[LeftOut]:
    """Lists what lies beside the spans that are taken.

    It may change while those spans do not, so it is never stored with their records.
    """
    selection = spans_of(data)
    return selection.left_out() if selection else []


def tree(data: Data, scratch: Path, ignore: Collection[str] = (), span: str = "") -> Tree:
    """Lists the data's files, after downloading and unpacking them if necessary.

    Args:
        data: The recipe's `data` section.
        scratch: A folder for unpacked files.
        ignore: Folders to leave out, such as a work folder inside the data.
        span: The span's name, if data.path is one span of a larger data set.
    """
    location = _locate(data, scratch)
    is_users_own = not (archives.is_archive(location) or download.is_url(data.path))
    if archives.is_archive(location) and not _is_shard(location, data):
        archives.unpack(location, scratch / "unpacked")
        location = scratch / "unpacked"
    listing = Tree.at(location, data.path, ignore)
    if is_users_own:
        listing = outside_files.added_to(listing, data)
    if not span:
        return listing.unwrapped()
    # A span may hold a single class, so only an archive's folder of the span's own name is stepped into.
    if all(name.startswith(f"{span}/") for name in listing.names):
        return listing.under(span)
    return listing


def _is_shard(archive: Path, data: Data) -> bool:
    from tfmill.data.formats.packed import webdataset  # and NumPy, which a run on unchanged data does without

    return webdataset.is_shard(archive, data)


def _local_contents(location: Path, shown: str, data: Data, ignore: Collection[str] = ()) -> Contents:
    return outside_files.added_to(Tree.at(location, shown, ignore), data).contents()


def _locate(data: Data, scratch: Path) -> Path:
    if data.path == DIGITS:
        return _write_digits(scratch / "digits")
    if download.is_url(data.path):
        private_url = secrecy.reveal(data.private_url) if data.private_url else None
        return download.cached(data.path, _required_checksum(data), private_url)
    location = files.path(data.path)
    _check_exists(location, data.path)
    return location


def _required_checksum(data: Data) -> str:
    if not data.checksum:
        raise InputError(f"A download needs data.checksum, such as sha256:HEX, to know {data.path} by.")
    return data.checksum.lower()


def _check_exists(location: Path, shown: str) -> None:
    if not location.exists():
        raise InputError(f"No such file or folder: {shown}")


def _write_digits(folder: Path) -> Path:
    """Writes scikit-learn's copy of the UCI handwritten digits (Alpaydin and Kaynak) as class folders of PNG files."""
    from sklearn.datasets import load_digits

    from tfmill.modalities.image import image_codec

    digits = load_digits()
    for number, (image, label) in enumerate(zip(digits.images, digits.target, strict=True)):
        class_folder = folder / str(label)
        class_folder.mkdir(parents=True, exist_ok=True)
        pixels = image_codec.from_unit_floats(image[..., None] / 16)
        (class_folder / f"{number}.png").write_bytes(image_codec.encode_png(pixels))
    return folder
