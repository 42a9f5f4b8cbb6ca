"""The small text files in which labelling tools state the classes."""

import re

from tfmill.base import InputError, text
from tfmill.data.formats.base import Data, Tree
from tfmill.modalities.image import mask_codec

_COLOUR = r"(\d{1,3})[ ,]+(\d{1,3})[ ,]+(\d{1,3})"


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


def of_label_map(tree: Tree, file: str, data: Data) -> dict[int, str]:
    """Returns the classes by colour, from CVAT's lines `NAME:R,G,B:PARTS:ACTIONS`, or by id if it has no colours.

    Raises:
        InputError: If a line's colour is not three numbers.
    """
    names = []
    by_colour = {}
    for line in lines_of(tree, file, data):
        if line.startswith("#") and ":" in line:
            continue
        name, colour, *_ = [*map(str.strip, line.split(":")), ""]
        names.append(name)
        match = re.fullmatch(_COLOUR, colour)
        if match and max(map(int, match.groups())) <= 255:
            by_colour[mask_codec.code_of(*map(int, match.groups()))] = name
        elif colour:
            raise InputError(f"In {file}, the line {line!r} has no colour such as 128,0,0 after its first colon.")
    return by_colour or dict(enumerate(names))
