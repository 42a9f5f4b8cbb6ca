"""Stops at a cell that is used and did not decode. The encoding is never guessed: a few short labels cannot tell it."""

import contextlib
import re
from collections.abc import Sequence

from tfmill.base.questions import Ambiguous, Reading
from tfmill.data.formats.tables.table import Table

_ESCAPED_BYTE = re.compile(r"\\x([89a-f][0-9a-f])")  # as `text.normalize_name` writes it
_COMMON_ENCODINGS = ("cp1252", "cp1250", "cp1251", "cp1254", "mac_roman", "gbk", "cp932", "cp949")
_COMPARED_CELLS = 1000
_SHOWN_CHARACTERS = 40


def refuse(table: Table, columns: Sequence[int], titles_only: bool = False) -> None:
    """Asks for data.encoding if a title or a cell of these columns did not decode. Other columns do not matter."""
    if not table.sheet.has_undecodable:
        return
    cells = [] if titles_only else [cell for column in columns for cell in table.values(column)]
    cells += map(table.title, columns)
    undecodable = list(dict.fromkeys(filter(_ESCAPED_BYTE.search, cells)))[:_COMPARED_CELLS]
    if not undecodable:
        return
    raw = _original_bytes("\n".join(undecodable))
    encoding_by_text: dict[str, str] = {}
    for encoding in _COMMON_ENCODINGS:
        with contextlib.suppress(UnicodeError):
            encoding_by_text.setdefault(raw.decode(encoding), encoding)
    readings = [
        Reading(repr(decoded.replace("\n", ", ")[:_SHOWN_CHARACTERS]), {"data.encoding": encoding})
        for decoded, encoding in encoding_by_text.items()
    ]
    question = f"{table.name} has text that does not decode, such as {undecodable[0][:_SHOWN_CHARACTERS]}."
    raise Ambiguous(f"{question} Save it as UTF-8, or name its encoding in data.encoding.", readings)


def _original_bytes(cell: str) -> bytes:
    with_surrogates = _ESCAPED_BYTE.sub(lambda match: chr(0xDC00 + int(match[1], 16)), cell)
    return with_surrogates.encode(errors="surrogateescape")
