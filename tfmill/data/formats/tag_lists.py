"""Multi-label targets: parsing the tags in a table's cell, and packing them into an `Item`'s label."""

import contextlib
import itertools
import json
import re
from collections import Counter
from collections.abc import Iterable, Sequence

from tfmill.data.formats.heuristics import label_types

_NO_TAGS = frozenset(["none", "no tags", "-", "–", "—"])
_MIN_REPEATS = 5  # of two words together, to suspect that they are one tag


def packed(tags: Iterable[str], unknown: Iterable[str] = ()) -> str:
    """Returns the `Item.label` of a multi-label example: its distinct tags, sorted, as JSON.

    Args:
        tags: The tags that the example has.
        unknown: The tags of which nobody knows whether it has them. All others are absent.

    Example:
        >>> packed(["scab", "rust", "scab"])
        '["rust", "scab"]'
    """
    present = set(tags)
    open_tags = sorted(set(unknown) - present)
    content = {"tags": sorted(present), "unknown": open_tags} if open_tags else sorted(present)
    return json.dumps(content, ensure_ascii=False)


def unpacked(label: str) -> list[str]:
    """Returns the tags that are present in a label that `packed` wrote.

    Example:
        >>> unpacked('["rust", "scab"]')
        ['rust', 'scab']
    """
    content = json.loads(label)
    return list(content["tags"] if isinstance(content, dict) else content)


def unknown(label: str) -> list[str]:
    """Returns the tags that are neither present nor absent in a label that `packed` wrote.

    Example:
        >>> unknown(packed(["rust"], unknown=["scab"]))
        ['scab']
    """
    return list(json.loads(label)["unknown"]) if label.startswith("{") else []


def read(cells: Sequence[str]) -> list[str]:
    """Parses a column of tags, and returns a packed label for each cell.

    Spaces separate tags only where the column has no clearer separator, and the words combine freely.
    """
    cells = ["" if cell.casefold() in _NO_TAGS else cell for cell in cells]
    distinct = list(filter(None, dict.fromkeys(cells)))
    separator = label_types.LIST_SEPARATOR
    if not any(re.search(separator, cell) for cell in distinct):
        separator = label_types.tag_separator(distinct, has_tag_title=True) or separator
    labels = {cell: packed(_split_tags(cell, separator)) for cell in ["", *distinct]}
    return [labels[cell] for cell in cells]


def inseparable_pairs(cells: Sequence[str], tags: set[str]) -> list[str]:
    """Finds two tags that may be one, such as "leaf spot": the first is frequent, and the second always follows it."""
    rows = [cell.split() for cell in cells]
    word_counts = Counter(word for words in rows for word in words)
    pair_counts = Counter(pair for words in rows for pair in itertools.pairwise(words) if tags.issuperset(pair))
    return sorted(
        f"{first} {second}"
        for (first, second), count in pair_counts.items()
        if count >= _MIN_REPEATS and count == word_counts[first]
    )


def _split_tags(cell: str, separator: str) -> list[str]:
    if cell.startswith("["):
        with contextlib.suppress(ValueError):
            tags = [str(value).strip() for value in json.loads(cell)]
            return list(filter(None, tags))
    if cell[:1] + cell[-1:] in ("[]", "()", "{}"):
        tags = [part.strip("'\" ") for part in re.split(separator, cell[1:-1])]
    else:
        tags = [part.strip() for part in re.split(separator, cell)]
    return list(filter(None, tags))
