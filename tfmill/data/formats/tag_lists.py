"""Multi-label targets: parsing the tags in a table's cell, and packing them into an `Item`'s label."""

import itertools
import json
import re
from collections import Counter
from collections.abc import Iterable, Sequence

from tfmill.base import InputError
from tfmill.data.formats.heuristics import label_types

_NO_TAGS = frozenset(["none", "no tags", "-", "–", "—"])
_NUMBER = re.compile(r"[-+]?\d+(\.\d*)?(e[-+]?\d+)?")
_MANY_NUMBERS = 20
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


def read(cells: Sequence[str], where: str = "A column") -> list[str]:
    """Parses a column of tags, and returns a packed label for each cell.

    Spaces separate tags only where the column has no clearer separator, and the words combine freely. Among lists in
    JSON, a plain cell is one tag. Lists of 0 and 1 are multi-hot rows, whose tags are the positions.

    Raises:
        InputError: If the cells are lists of measurements, or objects.
    """
    cells = ["" if cell.casefold() in _NO_TAGS else cell for cell in cells]
    distinct = list(filter(None, dict.fromkeys(cells)))
    json_lists = {cell: tags for cell in distinct if (tags := _json_list(cell, where)) is not None}
    separator = label_types.LIST_SEPARATOR
    if not any(re.search(separator, cell) for cell in distinct):
        separator = label_types.tag_separator(distinct, has_tag_title=True) or separator
    if any(json_lists.values()):
        tags_by_cell = {cell: json_lists.get(cell, [cell]) for cell in distinct}
    else:
        tags_by_cell = {cell: _split_tags(cell, separator) for cell in distinct}
    _refuse_measurements(tags_by_cell, where)
    if _are_multi_hot(list(tags_by_cell.values())):
        tags_by_cell = {cell: _marked_positions(row) for cell, row in tags_by_cell.items()}
    labels = {cell: packed(tags_by_cell.get(cell, ())) for cell in ["", *distinct]}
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


def _json_list(cell: str, where: str) -> list[str] | None:
    """Returns the members of a JSON list, also of one that is wrapped as in {"choices": [...]}, or else None."""
    try:
        content = json.loads(cell) if cell.startswith(("[", "{")) else None
    except (ValueError, RecursionError):
        return None
    if content is None:
        return None
    members = next(iter(content.values())) if isinstance(content, dict) and len(content) == 1 else content
    if not isinstance(members, list) or any(isinstance(member, dict | list) for member in members):
        raise InputError(f"{where} has {cell[:80]}, which is no list of tags. Name another column in data.label.")
    return list(filter(None, (str(member).strip() for member in members if member is not None)))


def _refuse_measurements(tags_by_cell: dict[str, list[str]], where: str) -> None:
    """Fractions, or a fixed count of whole numbers that hardly repeat, are a point or a vector."""
    rows = list(tags_by_cell.values())
    tags = {tag for row in rows for tag in row}
    if not tags or not all(_NUMBER.fullmatch(tag) for tag in tags):
        return
    has_one_length = len(set(map(len, rows))) == 1 and len(rows[0]) > 1
    has_fractions = any(not float(tag).is_integer() for tag in tags)
    if has_one_length and (has_fractions or len(tags) > max(_MANY_NUMBERS, len(rows) / 2)):
        raise InputError(
            f"{where} has several numbers in a cell, such as {next(iter(tags_by_cell))[:80]}, and a model learns one. "
            "Give each number a column of its own, and name one in data.label."
        )


def _are_multi_hot(rows: list[list[str]]) -> bool:
    has_one_length = len(set(map(len, rows))) == 1 and len(rows[0]) > 1
    return has_one_length and all(tag in ("0", "1", "0.0", "1.0") for row in rows for tag in row)


def _marked_positions(row: list[str]) -> list[str]:
    return [str(position) for position, flag in enumerate(row) if float(flag)]


def _split_tags(cell: str, separator: str) -> list[str]:
    if cell[:1] + cell[-1:] in ("[]", "()", "{}"):
        tags = [part.strip("'\" ") for part in re.split(separator, cell[1:-1])]
    else:
        tags = [part.strip() for part in re.split(separator, cell)]
    return list(filter(None, tags))
