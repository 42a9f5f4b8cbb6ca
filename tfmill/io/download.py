"""Downloads a file once, and checks it against its checksum."""

import contextlib
import re
import types
import urllib.parse
from pathlib import Path

from tfmill.base import InputError, TfmillError, events
from tfmill.io import files


def is_url(location: str) -> bool:
    return location.lower().startswith(("http://", "https://"))


def cached(url: str, checksum: str, private_url: str | None = None) -> Path:
    """`private_url` is where it is really fetched from. Pooch never sees that, as it logs what it is given."""
    import pooch
    import requests

    def start(reply: requests.Response, **options: object) -> None:
        # The checksum is that of the file as it lies on the server, so its bytes must not be decoded.
        reply.raw.headers.pop("Content-Encoding", None)
        if reply.status_code == 200:
            size = int(reply.headers.get("Content-Length", 0)) or None
            bar.update = stack.enter_context(events.listener().progress("Downloading", size))

    name = re.sub(r"[^\w.-]", "_", urllib.parse.urlsplit(url).path.rpartition("/")[2]).lstrip(".") or "download"
    folder = files.cache_folder() / checksum.partition(":")[2][:16]
    bar = types.SimpleNamespace(update=lambda amount: None, reset=lambda: None, close=lambda: None)
    headers = {"Accept-Encoding": "identity"}
    get = pooch.HTTPDownloader(bar, 2**18, timeout=30, headers=headers, hooks={"response": start})

    def download(_: str, *where: object) -> None:
        get(private_url or url, *where)

    try:
        with contextlib.ExitStack() as stack:
            return Path(pooch.retrieve(url, checksum, name, folder, downloader=download))
    except requests.RequestException as error:
        advice = "Download it some other way, and give tfmill the file."
        raise TfmillError(f"Cannot download {url}: {_reason(error)}.", advice) from None
    except ValueError as error:
        raise InputError(f"The download of {url} is wrong. Try again, or correct data.checksum.", error) from error


def _reason(error: BaseException) -> str:
    """Not in the client's own words, which quote the URL, or the signed one that it was redirected to."""
    reply = getattr(error, "response", None)
    if reply is not None:
        return f"the server answered {reply.status_code} {reply.reason}"
    while error.__context__:
        error = error.__context__
    return getattr(error, "strerror", None) or type(error).__name__
