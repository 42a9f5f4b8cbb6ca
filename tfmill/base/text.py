"""Users' text: decoding files however they were saved, and ordering and showing names."""

import json
import re
import unicodedata
from pathlib import Path
from typing import NamedTuple

from tfmill.base import InputError

_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
JOINERS = "\u200c\u200d"  # invisible, and part of the spelling in Persian and in Indic scripts


class NotText(InputError):
    pass


class Decoded(NamedTuple):
    text: str
    is_guess: bool  # whether it is not Unicode, and was taken for Windows-1252


def read_text(file: Path) -> str:
    return decoded(file).text


def decoded(file: Path, encoding: str | None = None) -> Decoded:
    """Reads `encoding`, or else Unicode or Windows-1252, with any kind of line end, and without padding.

    Other code pages are not guessed at: among ASCII file names, chardet takes "café" for Cyrillic or Thai.
    """
    import chardet  # not charset_normalizer, which takes "gâté" in Windows-1252 for UTF-16

    try:
        data = file.read_bytes()
        found = encoding or chardet.detect(data, max_bytes=len(data) + 1, include_encodings=_ENCODINGS)["encoding"]
        text = data.decode(found or "utf-8")
    except OSError as error:
        raise InputError(f"Cannot read {file}: {error.strerror or error}.") from error
    except UnicodeError as error:
        raise NotText(f"{file} is not text in {encoding or 'a known encoding'}. Save it as UTF-8.") from error
    plain = re.sub(r"\r*\n|\r", "\n", text.replace("\0", "")).lstrip("\ufeff").rstrip("\x1a")
    return Decoded(plain, not encoding and "1252" in str(found) and not plain.isascii())


def clean(name: str) -> str:
    """One spelling for a name: accents composed (macOS splits them), undecodable bytes escaped."""
    if name.isascii():
        return name
    return unicodedata.normalize("NFC", encodable(name))


def encodable(name: str) -> str:
    """A file's name as it is spelt on the disk, apart from bytes that are no UTF-8, which are escaped."""
    return name.encode(errors="surrogateescape").decode(errors="backslashreplace")


def inert_json(content: object) -> str:
    """JSON in which no platform finds a placeholder: Kubernetes expands $(NAME), and Kubeflow and Vertex AI {{...}}."""
    return json.dumps(content).replace("$", "\\u0024").replace("{{", "{\\u007b")


def natural(name: str) -> tuple[list[str | int], str]:
    """A sort key that puts 2 before 10 and ignores letter case."""
    parts = re.split(r"([0-9]+)", name.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], name


def printable(text: str) -> str:
    """Escapes control characters and line breaks, so that a name can neither drive the terminal nor start a line."""
    return "".join(c if _is_harmless(c) else _escaped(c) for c in text)


def one_line(text: str) -> str:
    """Escapes line breaks, and nothing else."""
    return "".join(c if c.splitlines() == [c] else _escaped(c) for c in text)


def _is_harmless(character: str) -> bool:
    return character.isprintable() or character in JOINERS or unicodedata.category(character) == "Zs"


def _escaped(character: str) -> str:
    return character.encode("unicode_escape").decode()


def quoted_tag(tag: str) -> str:
    """As in CSV: in quotes if it holds a comma or a quote, so that a list of tags can be taken apart again."""
    return '"{}"'.format(tag.replace('"', '""')) if "," in tag or '"' in tag else tag
