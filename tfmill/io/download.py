"""Downloads a file once, and checks it against its checksum."""

import contextlib
import re
import types
import urllib.parse
from pathlib import Path

from tfmill.base import InputError, TfmillError, events
from tfmill.io import files


def is_url(location: str) -> bool:
    """Whether the location is an http or https URL."""
    return location.lower().startswith(("http://", "https://"))


def cached(url: str, checksum: str, private_url: str | None = None) -> Path:
    """Returns the file in the cache, and downloads it first if it is not there.

    Args:
        url: The file's URL, as it may be shown.
        checksum: The hash that the file must have, as sha256:HEX or md5:HEX.
        private_url: The URL to fetch it from, if that has a password or a signature. Pooch never sees it, since Pooch
            logs what it is given.

    Raises:
        TfmillError: If the download fails.
        InputError: If the file does not match the checksum.
    """
    import pooch
    import requests

    exit_stack = contextlib.ExitStack()
    progress_bar = types.SimpleNamespace(update=lambda amount: None, reset=lambda: None, close=lambda: None)

    def on_response(response: requests.Response, **options: object) -> None:
        # The checksum is that of the file as it lies on the server, so its bytes must not be decoded.
        response.raw.headers.pop("Content-Encoding", None)
        if response.status_code == 200:
            size = int(response.headers.get("Content-Length", 0)) or None
            progress_bar.update = exit_stack.enter_context(events.listener().progress("Downloading", size))

    http_downloader = pooch.HTTPDownloader(
        progressbar=progress_bar,
        chunk_size=2**18,
        timeout=30,
        headers={"Accept-Encoding": "identity"},
        hooks={"response": on_response},
    )

    def download(_: str, *destination: object) -> None:
        http_downloader(private_url or url, *destination)

    folder = files.cache_folder() / checksum.partition(":")[2][:16]
    name = _file_name(url)
    try:
        with exit_stack:
            return Path(pooch.retrieve(url, checksum, name, folder, downloader=download))
    except requests.RequestException as error:
        advice = "Download it some other way, and give tfmill the file."
        raise TfmillError(f"Cannot download {url}: {_reason(error)}.", advice) from None
    except ValueError as error:
        raise InputError(f"The download of {url} is wrong. Try again, or correct data.checksum.", error) from error


def _file_name(url: str) -> str:
    last_part = urllib.parse.urlsplit(url).path.rpartition("/")[2]
    return re.sub(r"[^\w.-]", "_", last_part).lstrip(".") or "download"


def _reason(error: BaseException) -> str:
    """Says why a request failed. The client's own message would quote the URL, or a signed one that it led to."""
    response = getattr(error, "response", None)
    if response is not None:
        return f"the server answered {response.status_code} {response.reason}"
    while error.__context__:
        error = error.__context__
    return getattr(error, "strerror", None) or type(error).__name__
