"""Pieces of messages: counts, shortened lists and spelling hints."""

import difflib
import re
from collections.abc import Iterable, Sequence

_SINGULAR = {
    "are": "is",
    "were": "was",
    "have": "has",
    "exceed": "exceeds",
    "repeat": "repeats",
    "exact copies": "an exact copy",
    "copies or near-duplicates": "a copy or near-duplicate",
}
_PLURAL_ENDING = re.compile(r"(?<=\w\w)(((?<=ss)|(?<=ox))e)?s\b")  # as in "items", "classes" and "boxes"


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """Returns " Did you mean X?" for the known word closest to `word`, or an empty string if none is close."""
    matches = difflib.get_close_matches(word.lower(), list(known), n=1)
    return f" Did you mean {matches[0]}?" if matches else ""


def short_list(names: Sequence[str], limit: int = 5) -> str:
    """Lists the first `limit` names and counts the rest, as in "a, b and 3 more"."""
    listed = ", ".join(names[:limit])
    if len(names) <= limit:
        return listed
    return f"{listed} and {len(names) - limit:,} more"


def counted(number: int, phrase: str) -> str:
    """Puts a number before a phrase, and makes the phrase's first noun and its verbs agree with it.

    Args:
        number: The count.
        phrase: Words in the plural. It must hold no user's text, which would be changed too.

    Example:
        >>> counted(1, "images are blank")
        '1 image is blank'
    """
    if number == 1:
        phrase = _PLURAL_ENDING.sub("", phrase, count=1)
        for plural, singular in _SINGULAR.items():
            phrase = re.sub(rf"\b{plural}\b", singular, phrase)
    return f"{number:,} {phrase}"
