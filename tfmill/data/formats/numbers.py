"""Numbers as people write them in a column: with either decimal mark, with thousands separators, with a unit."""

import math
import re
from collections.abc import Sequence

from tfmill.base import InputError, short_list

_NUMERAL = r"[-+−–]?(?:\d+(?:[.,]\d+|[ \u00a0\u202f'’]\d{3})*|[.,]\d+)(?:e[-+]?\d+)?"
# For guessing whether a column is numeric. The group is the numeral.
WITH_COMMON_UNIT = re.compile(rf"[$€£]?\s*({_NUMERAL})\s*(%|°[cf]?|[kmcµ]?[gml]|lbs?|s|€)?", re.IGNORECASE)
_WITH_ANY_UNIT = re.compile(
    rf"(?P<currency>[$€£]?)\s*(?P<numeral>{_NUMERAL})\s*(?P<unit>[^\d\s.,+−–-][^\d]{{0,15}})?", re.IGNORECASE
)
_IN_THOUSANDS = r"[-+]?[1-9]\d{0,2}(?:[%s]\d{3})+"  # takes the separator
_ASCII_MINUS = str.maketrans("−–", "--")
_MAX_MAGNITUDE = 1e30  # records hold 32-bit floats


def read(cells: Sequence[str], where: str) -> list[str]:
    """Parses a column of numbers.

    Args:
        cells: The column's cells.
        where: What messages call the column.

    Returns:
        Each cell's number as Python writes a float, or "" if the cell holds none.

    Raises:
        InputError: If most cells are not numbers, or it is unclear whether commas are decimal marks.
    """
    matches = {cell: match for cell in set(cells) if (match := _WITH_ANY_UNIT.fullmatch(cell))}
    numeric_count = sum(cell in matches for cell in cells)
    if 2 * numeric_count < sum(map(bool, cells)):
        example = next(cell for cell in cells if cell and cell not in matches)
        raise InputError(f"{where} must hold numbers, and has {example!r}. Name the right column in data.label.")
    numerals = {
        cell: re.sub(r"[\s'’]", "", match["numeral"]).translate(_ASCII_MINUS) for cell, match in matches.items()
    }
    thousands_separator = "." if _has_decimal_commas(sorted(numerals.values()), where) else ","
    values = {cell: _parse(numeral, thousands_separator) for cell, numeral in numerals.items()}
    return [values.get(cell, "") for cell in cells]


def unit_of(cells: Sequence[str], where: str) -> str:
    """Returns the unit that all the column's numbers have, or "" if none has one. A plain 0 needs no unit.

    Raises:
        InputError: If the units differ, or only some cells have one. A bare 409 beside 0.4 kg may well be in grams.
    """
    units = set()
    for cell in set(cells) - {"0"}:
        if match := _WITH_ANY_UNIT.fullmatch(cell):
            unit = match["currency"] + (match["unit"] or "")
            units.add(unit.strip().casefold())
    if len(units) > 1:
        listed = short_list(sorted(unit or "none" for unit in units))
        raise InputError(f"{where} mixes units: {listed}. Give all values in one.")
    return min(units, default="")


def without_zero_decimal(cell: str) -> str:
    """Returns 1 for 1.0, which is how pandas writes a column of integers once one of them is missing."""
    return re.sub(r"^(-?\d+)[.,]0$", r"\1", cell)


def _parse(numeral: str, thousands_separator: str) -> str:
    well_grouped = _IN_THOUSANDS % thousands_separator + r"([.,]\d+)?"
    if thousands_separator in numeral and not re.fullmatch(well_grouped, numeral):
        return ""
    try:
        value = float(numeral.replace(thousands_separator, "").replace(",", "."))
    except ValueError:
        return ""
    return repr(value) if math.fabs(value) < _MAX_MAGNITUDE else ""


def _has_decimal_commas(numerals: list[str], where: str) -> bool:
    """The comma in 1,234 could be either mark, so the column's other values decide."""
    decimal_marks = [_decimal_mark(numeral) for numeral in numerals]
    with_comma = [numeral for numeral in numerals if "," in numeral]
    if with_comma and not any(decimal_marks):
        advice = "Write the numbers with a decimal point, and without marks between thousands."
        raise InputError(f"{where} has {with_comma[0]}, in which the comma may be a decimal mark or not. {advice}")
    return decimal_marks.count(",") > decimal_marks.count(".")


def _decimal_mark(numeral: str) -> str | None:
    """Returns the decimal mark that this numeral implies, if it implies one."""
    marks: list[str] = re.findall("[.,]", numeral)
    if not marks:
        return None
    if len(marks) > 1 and len(set(marks)) == 1:  # a mark that repeats separates thousands
        return "," if marks[0] == "." else "."
    return None if re.fullmatch(_IN_THOUSANDS % marks[-1], numeral) else marks[-1]
