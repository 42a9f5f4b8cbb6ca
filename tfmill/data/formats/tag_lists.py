"""The tags in a cell, and the one text in which an item carries them."""

import contextlib
import itertools
import json
import re
from collections import Counter
from collections.abc import Iterable, Sequence

from tfmill.data.formats.evidence import labels

_NO_TAG = frozenset(["none", "no tags", "-", "–", "—"])


def packed(tags: Iterable[str]) -> str:
    return json.dumps(sorted(set(tags)), ensure_ascii=False)


def unpacked(label: str) -> list[str]:
    return list(json.loads(label))


def read(cells: Sequence[str]) -> list[str]:
    """Packed. Spaces part tags only where nothing plainer does, and the words combine freely."""
    cells = ["" if cell.casefold() in _NO_TAG else cell for cell in cells]
    distinct = list(filter(None, dict.fromkeys(cells)))
    is_plain = any(re.search(labels.PLAIN_SEPARATOR, cell) for cell in distinct)
    between = labels.PLAIN_SEPARATOR if is_plain else labels.separator(distinct, is_titled_so=True)
    found = {cell: packed(_tags(cell, between or labels.PLAIN_SEPARATOR)) for cell in ["", *distinct]}
    return [found[cell] for cell in cells]


def inseparable(cells: Sequence[str], tags: set[str]) -> list[str]:
    """Two tags with a space between them, of which the first comes again and again, and never without the second."""
    words = [cell.split() for cell in cells]
    counts = Counter(word for cell in words for word in cell)
    pairs = Counter(pair for cell in words for pair in itertools.pairwise(cell) if tags.issuperset(pair))
    return sorted(" ".join(pair) for pair, count in pairs.items() if 5 <= count == counts[pair[0]])


def _tags(cell: str, between: str) -> list[str]:
    if cell.startswith("["):
        with contextlib.suppress(ValueError):
            return [tag for one in json.loads(cell) if (tag := str(one).strip())]
    is_bracketed = cell[:1] + cell[-1:] in ("[]", "()", "{}")
    parts = re.split(between, cell[1:-1] if is_bracketed else cell)
    return list(filter(None, (part.strip("'\" ") if is_bracketed else part.strip() for part in parts)))
