"""Numbers as people write them in a column: with either decimal mark, with marks between thousands, with a unit."""

import math
import re
from collections.abc import Sequence

from tfmill.base import InputError, some

_FIGURES = r"[-+−–]?(?:\d+(?:[.,]\d+|[ \u00a0\u202f'’]\d{3})*|[.,]\d+)(?:e[-+]?\d+)?"
PATTERN = re.compile(rf"[$€£]?\s*({_FIGURES})\s*(%|°[cf]?|[kmcµ]?[gml]|lbs?|s|€)?", re.I)
_WITH_ANY_UNIT = re.compile(rf"([$€£]?)\s*({_FIGURES})\s*([^\d\s.,+−–-][^\d]{{0,15}})?", re.I)
_GROUPED = r"[-+]?[1-9]\d{0,2}(?:[%s]\d{3})+"
_MINUS = str.maketrans("−–", "--")
_LARGEST = 1e30  # records hold 32-bit floats


def read(cells: Sequence[str], where: str) -> list[str]:
    """Each as Python writes a float, or empty if it is no number."""
    matches = {cell: match for cell in set(cells) if (match := _WITH_ANY_UNIT.fullmatch(cell))}
    if 2 * sum(cell in matches for cell in cells) < sum(map(bool, cells)):
        example = next(cell for cell in cells if cell and cell not in matches)
        raise InputError(f"{where} must hold numbers, and has {example!r}. Name the right column in data.label.")
    figures = {cell: re.sub(r"[\s'’]", "", match[2]).translate(_MINUS) for cell, match in matches.items()}
    thousands = "." if _has_decimal_commas(sorted(figures.values()), where) else ","
    found = {cell: _number(one, thousands) for cell, one in figures.items()}
    return [found.get(cell, "") for cell in cells]


def unit_of(cells: Sequence[str], where: str) -> str:
    """The one that all have, or none. A bare 409 beside 0.4 kg may well be in grams."""
    matches = filter(None, map(_WITH_ANY_UNIT.fullmatch, set(cells)))
    units = {(one[1] + (one[3] or "")).strip().casefold() for one in matches if one[0] != "0"}
    if len(units) > 1:
        raise InputError(
            f"{where} mixes units: {some(sorted(one or 'none' for one in units))}. Give all values in one."
        )
    return min(units, default="")


def _number(figures: str, thousands: str) -> str:
    if thousands in figures and not re.fullmatch(_GROUPED % thousands + r"([.,]\d+)?", figures):
        return ""
    try:
        value = float(figures.replace(thousands, "").replace(",", "."))
    except ValueError:
        return ""
    return repr(value) if math.fabs(value) < _LARGEST else ""


def _has_decimal_commas(figures: list[str], where: str) -> bool:
    """1,234 alone could be either, so the column's other values must tell."""
    votes = {".": 0, ",": 0}
    for one in figures:
        if marks := re.findall("[.,]", one):
            if len(marks) > 1 and len(set(marks)) == 1:
                votes["," if marks[0] == "." else "."] += 1
            elif not re.fullmatch(_GROUPED % marks[-1], one):
                votes[marks[-1]] += 1
    if not any(votes.values()) and (unclear := [one for one in figures if "," in one]):
        advice = "Write the numbers with a decimal point, and without marks between thousands."
        raise InputError(f"{where} has {unclear[0]}, in which the comma may be a decimal mark or not. {advice}")
    return votes[","] > votes["."]
