"""The small text files in which labelling tools state the classes."""

import re

from tfmill.base import text
from tfmill.data.formats.base import Data, Tree

_COLOUR = r"\d+\s+\d+\s+\d+"


def lines_of(tree: Tree, file: str, data: Data) -> list[str]:
    """Returns a text file's lines, stripped, without blank ones and comments."""
    content = text.read_text(tree.path(file), data.encoding)
    lines = [line.strip() for line in content.split("\n")]
    return [text.normalize_name(line) for line in lines if line and not line.startswith("# ")]


def of_list(tree: Tree, file: str, data: Data) -> dict[int, str]:
    """Returns the classes by id, from a name on each line."""
    return dict(enumerate(lines_of(tree, file, data)))


def of_label_colours(tree: Tree, file: str, data: Data) -> dict[int, str]:
    """Returns the classes by id, from lines `R G B NAME`. If no class is black, id 0 is an unlisted background."""
    lines = lines_of(tree, file, data)
    names = [re.sub(rf"^{_COLOUR}\s+", "", line) for line in lines]
    if "background" not in names and not any(line.startswith("0 0 0 ") for line in lines):
        names.insert(0, "background")
    return dict(enumerate(names))
