"""Users' text: decoding files however they were saved, and normalizing, sorting and escaping names."""

import json
import re
import unicodedata
from pathlib import Path

from tfmill.base import InputError

_UNDECODABLE = re.compile("[\udc80-\udcff]")
JOINERS = "\u200c\u200d"  # invisible, and part of the spelling in Persian and in Indic scripts


class NotText(InputError):
    """A file cannot be decoded as text."""


def read_text(file: Path, encoding: str | None = None) -> str:
    """Reads a user's text file, all of which is used. The arguments are those of `read_leniently`.

    Raises:
        InputError: If the file cannot be read, or a part of it cannot be decoded.
    """
    content = read_leniently(file, encoding)
    if undecodable := _UNDECODABLE.search(content):
        line = content.count("\n", 0, undecodable.start()) + 1
        advice = "Save it as UTF-8, or name its encoding in data.encoding."
        raise NotText(f"Line {line} of {file} is not text in {encoding or 'Unicode'}. {advice}")
    return content


def read_leniently(file: Path, encoding: str | None = None) -> str:
    """Reads a user's text file, unifies its line ends, and drops its byte-order mark and padding.

    Args:
        file: The file to read.
        encoding: Its encoding, unless its first bytes show UTF-16, UTF-32 or a byte-order mark. By default, UTF-8.

    Returns:
        The text. Bytes that do not decode are kept as lone surrogates, which `has_undecodable` finds.

    Raises:
        InputError: If the file cannot be read, or is no text at all.
    """
    try:
        content = file.read_bytes()
        unicode_form = json.detect_encoding(content)
        text = content.decode((encoding or "utf-8") if unicode_form == "utf-8" else unicode_form, "surrogateescape")
    except OSError as error:
        raise InputError(f"Cannot read {file}: {error.strerror or error}.") from error
    except UnicodeError as error:
        raise NotText(f"{file} is not text in {encoding or 'Unicode'}. Save it as UTF-8.") from error
    text = re.sub(r"\r*\n|\r", "\n", text.replace("\0", ""))
    return text.lstrip("\ufeff").rstrip("\x1a")  # the byte-order mark, and DOS's end-of-file mark


def has_undecodable(content: str) -> bool:
    """Returns whether `read_leniently` met bytes that do not decode."""
    return bool(_UNDECODABLE.search(content))


def normalize_name(name: str) -> str:
    """Returns one spelling for a name: accents are composed (macOS splits them), and undecodable bytes escaped."""
    if name.isascii():
        return name
    return unicodedata.normalize("NFC", escape_undecodable(name))


def escape_undecodable(name: str) -> str:
    """Returns a file's name as it is spelt on the disk, with the bytes that are not UTF-8 escaped."""
    return name.encode(errors="surrogateescape").decode(errors="backslashreplace")


def json_without_placeholders(content: object) -> str:
    """Returns JSON that no platform expands: Kubernetes replaces $(NAME), and Kubeflow and Vertex AI {{...}}."""
    return json.dumps(content).replace("$", "\\u0024").replace("{{", "{\\u007b")


def natural_sort_key(name: str) -> tuple[list[str | int], str]:
    """Returns a sort key that puts 2 before 10 and ignores letter case."""
    parts = re.split(r"([0-9]+)", name.casefold())  # the numbers are at the odd positions
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], name


def printable(text: str) -> str:
    """Escapes control characters and line breaks, so that a name can neither drive the terminal nor start a line."""
    return "".join(character if _is_printable(character) else _escape(character) for character in text)


def one_line(text: str) -> str:
    """Escapes line breaks, and nothing else."""
    return "".join(_escape(character) if _is_line_break(character) else character for character in text)


def _is_printable(character: str) -> bool:
    return character.isprintable() or character in JOINERS or unicodedata.category(character) == "Zs"


def _is_line_break(character: str) -> bool:
    return character.splitlines() != [character]


def _escape(character: str) -> str:
    return character.encode("unicode_escape").decode()


def quoted_tag(tag: str) -> str:
    """Quotes a tag as CSV does if it holds a comma or a quote, so that a list of tags can be split again."""
    if "," not in tag and '"' not in tag:
        return tag
    escaped = tag.replace('"', '""')
    return f'"{escaped}"'
