"""Users' text: decoding files however they were saved, and ordering and showing names."""

import re
import unicodedata
from pathlib import Path

from tfmill.core.base import InputError

_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")


def read_text(file: Path) -> str:
    """Reads Unicode or Windows-1252, with any kind of line end, and without padding."""
    import chardet  # not charset_normalizer, which takes "gâté" in Windows-1252 for UTF-16

    try:
        data = file.read_bytes()
        found = chardet.detect(data, max_bytes=len(data) + 1, include_encodings=_ENCODINGS)
        text = data.decode(found["encoding"] or "utf-8")
    except OSError as error:
        raise InputError(f"Cannot read {file}: {error.strerror or error}.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{file} is not text in a known encoding. Save it as UTF-8.") from error
    return re.sub(r"\r*\n|\r", "\n", text.replace("\0", "")).lstrip("\ufeff").rstrip("\x1a")


def clean(name: str) -> str:
    """One spelling for a name: accents composed (macOS splits them), undecodable bytes escaped."""
    if name.isascii():
        return name
    valid = name.encode(errors="surrogateescape").decode(errors="backslashreplace")
    return unicodedata.normalize("NFC", valid)


def natural(name: str) -> tuple[list[str | int], str]:
    """A sort key that puts 2 before 10 and ignores letter case."""
    parts = re.split(r"([0-9]+)", name.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], name


def printable(text: str) -> str:
    """Escapes control characters other than line ends, so that a name cannot drive the terminal."""
    return "".join(c if c.isprintable() or c == "\n" else c.encode("unicode_escape").decode() for c in text)
