"""Users' text: decoding files however they were saved, and ordering and showing names."""

import codecs
import re
import unicodedata
from pathlib import Path

from tfmill.core.base.errors import InputError

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def read_text(file: Path) -> str:
    """Reads UTF-8, UTF-16 or UTF-32, or failing those Windows-1252, with any kind of line end."""
    try:
        data = file.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {file}: {error.strerror or error}.") from error
    encodings = [name for mark, name in _MARKS if data.startswith(mark)][:1]
    if not encodings and 4 * (head := data[:200].rstrip(b"\0")).count(0) > len(head):  # UTF-16 without its mark
        encodings = ["utf-16-le" if data[1:200:2].count(0) > data[:200:2].count(0) else "utf-16-be"]
    for encoding in encodings or ["utf-8", "cp1252"]:
        try:
            return re.sub(r"\r*\n|\r", "\n", data.decode(encoding)).lstrip("\ufeff").rstrip("\x1a\0")
        except UnicodeDecodeError:
            continue
    raise InputError(f"{file} is not text in a known encoding. Save it as UTF-8.")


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
