"""The tags in a cell, and the one text in which an item carries them."""

import contextlib
import json
import re
from collections.abc import Iterable, Sequence

from tfmill.core.sources.evidence import labels


def packed(tags: Iterable[str]) -> str:
    return json.dumps(sorted(set(tags)), ensure_ascii=False)


def unpacked(label: str) -> list[str]:
    return list(json.loads(label))


def read(cells: Sequence[str]) -> list[str]:
    """Packed. Spaces part tags only where nothing plainer does, and the words combine freely."""
    distinct = list(filter(None, dict.fromkeys(cells)))
    is_plain = any(re.search(labels.PLAIN_SEPARATOR, cell) for cell in distinct)
    between = labels.PLAIN_SEPARATOR if is_plain else labels.separator(distinct, is_titled_so=True)
    found = {cell: packed(_tags(cell, between or labels.PLAIN_SEPARATOR)) for cell in ["", *distinct]}
    return [found[cell] for cell in cells]


def _tags(cell: str, between: str) -> list[str]:
    if cell.startswith("["):
        with contextlib.suppress(ValueError):
            return [tag for one in json.loads(cell) if (tag := str(one).strip())]
    is_bracketed = cell[:1] + cell[-1:] in ("[]", "()", "{}")
    parts = re.split(between, cell[1:-1] if is_bracketed else cell)
    return list(filter(None, (part.strip("'\" ") if is_bracketed else part.strip() for part in parts)))
