"""Downloads a file once, and checks it against its checksum."""

import hashlib
import re
import urllib.parse
from pathlib import Path

from tfmill.core.base import events, files
from tfmill.core.base.errors import InputError, TfmillError


def is_url(location: str) -> bool:
    return location.lower().startswith(("http://", "https://"))


def cached(url: str, checksum: str) -> Path:
    algorithm, expected = checksum.lower().split(":")
    name = re.sub(r"[^\w.-]", "_", urllib.parse.urlsplit(url).path.rpartition("/")[2]).lstrip(".")
    file = files.cache_folder() / expected[:16] / (name or "download")
    if file.exists() and _hash(file, algorithm) == expected:
        return file
    file.parent.mkdir(parents=True, exist_ok=True)
    with files.replacing(file) as partial:
        _fetch(url, partial)
        if (found := _hash(partial, algorithm)) != expected:
            raise InputError(
                f"The download of {url} has the checksum {algorithm}:{found}, and {checksum} was expected. "
                "Try again, or correct data.checksum."
            )
    return file


def _hash(file: Path, algorithm: str) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, algorithm).hexdigest()


def _fetch(url: str, target: Path) -> None:
    import requests
    import urllib3

    try:
        # The checksum is that of the file as it lies on the server, so its bytes must not be decoded.
        with requests.get(url, stream=True, timeout=30, headers={"Accept-Encoding": "identity"}) as reply:
            reply.raise_for_status()
            size = int(reply.headers.get("Content-Length", 0)) or None
            with target.open("wb") as writer, events.listener().progress("Downloading", size) as advance:
                for chunk in reply.raw.stream(2**18, decode_content=False):
                    advance(writer.write(chunk))
    except (requests.RequestException, urllib3.exceptions.HTTPError) as error:
        raise TfmillError(
            f"Cannot download {url}: {error}\nDownload it some other way, and give tfmill the file."
        ) from error
