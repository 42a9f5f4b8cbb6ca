"""The lines that commands print: a heading in the left margin, then text or a table."""

import os
import shlex
from collections.abc import Iterable, Sequence

from tfmill.base import number_format, text

_MARGIN = 10


def headed(heading: str, lines: Iterable[str]) -> list[str]:
    """Indents the lines, with the heading in the margin of the first. Without lines there is no heading either."""
    indented = []
    for line in lines:
        indented.append(f"{heading:<{_MARGIN}}{line}")
        heading = ""
    return indented


def table(rows: Sequence[Sequence[object]]) -> list[str]:
    """Aligns rows of equal length in columns."""
    cells = [[text.printable(str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]


def score_lines(metrics: dict[str, float], intervals: dict[str, list[float]]) -> list[str]:
    """A line for each metric, with its confidence interval."""
    rows = [[name, number_format.with_interval(value, intervals.get(name))] for name, value in metrics.items()]
    return headed("Score", table(rows))


def shell_path(path: str) -> str:
    """A path as it would be typed into a shell: quoted, and relative if it lies below the current folder."""
    relative = os.path.relpath(path) if os.path.isabs(path) else path
    if relative.startswith(("..", "-")):
        return shlex.quote(path)
    return shlex.quote(relative)
