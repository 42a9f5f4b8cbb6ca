"""Files beside masks that name their values.

| File | Lines |
|---|---|
| Roboflow's _classes.csv | `1, crack`, below the titles `Pixel Value, Class` |
| labelme's class_names.txt and label_names.txt; classes.txt | `crack`, in the order of the ids |
| CVAT's labelmap.txt | `crack:128,0,0::`, in the order of the ids |
| CamVid's class_dict.csv and label_colors.txt | `crack,128,0,0` or `128 0 0 crack` |
"""

import csv
import re
import unicodedata
from collections.abc import Collection, Mapping
from typing import NamedTuple

from tfmill.base import InputError, limits, text
from tfmill.data.formats.base import Data, Tree
from tfmill.data.formats.file_names import base_name
from tfmill.modalities.image import mask_codec

_FILE_NAME = re.compile(
    r"_?(classes|labels|label_?map|(label_)?class_dict(_seg)?|(class|label)_(names|colou?rs))\.(csv|txt)", re.IGNORECASE
)
_LEVELS = r"(?P<red>\d{1,3})[,\s]+(?P<green>\d{1,3})[,\s]+(?P<blue>\d{1,3})"
_CVAT_LINE = re.compile(rf"(?P<name>[^:]+):\s*(?:{_LEVELS})?\s*:[^:]*(:[^:]*)?")
_LINE_PATTERNS = (
    _CVAT_LINE,
    re.compile(rf"(?P<name>[^\t]+)\s+{_LEVELS}"),
    re.compile(rf"{_LEVELS}\s+(?P<name>[^\t]+)"),
    re.compile(r"(?P<id>\d+)(\s*[:\t]\s*| +)(?P<name>[^\t]+)"),
    re.compile(r"(?P<name>[^\t]+)\t(?P<id>\d+)"),
    re.compile(r"(?P<name>[^\t]+)"),
)
_IGNORED = "__ignore__"  # labelme's id -1
_BACKGROUND = re.compile(r"_*(background|bg|unlabell?ed|void)_*", re.IGNORECASE)
_VOID = re.compile(r"_*(void|ignored?)_*", re.IGNORECASE)


class Names(NamedTuple):
    """What a file calls the values in masks. It may give ids, colours or both."""

    by_id: dict[int, str]
    by_colour: dict[int, str]  # by `mask_codec.code_of`
    is_plain_list: bool = False  # which does not say whether it counts from 0 or 1

    def fitting(self, pixels: Mapping[int, int], ids: Mapping[int, int]) -> dict[int, str]:
        """Returns the names as `mask_legend.for_mask_files` takes them, or none if they are not about these masks.

        Args:
            pixels: How many pixels each class's code has.
            ids: Each code's index in the masks' palette, or else the code itself.
        """
        if self.by_colour and 2 * len(self.by_colour.keys() & pixels.keys()) > len(pixels):
            return _without_void(self.by_colour, pixels)
        pixels_by_id = {ids[code]: count for code, count in pixels.items()}
        if pixels_by_id.keys() == {0, 255} and self.by_id.keys() == {0, 1}:
            return {0: self.by_id[0], 255: self.by_id[1]}
        return _without_void(self.by_id, pixels_by_id) if self._fits_ids(pixels_by_id.keys() - {255}) else {}

    def _fits_ids(self, ids: Collection[int]) -> bool:
        if self.is_plain_list and not _BACKGROUND.fullmatch(self.by_id[0]):
            return max(ids, default=0) == max(self.by_id)
        return 2 * len(self.by_id.keys() & set(ids)) > len(ids)


def find(tree: Tree, data: Data) -> dict[str, Names]:
    """Returns the files of names in a tree, with what each says."""

    def read_all() -> dict[str, Names]:
        candidates = [name for name in tree.names if _FILE_NAME.fullmatch(base_name(name))]
        return {name: names for name in candidates if (names := read(tree, name, data))}

    return tree.once((__name__, data.encoding), read_all)


def is_legend(tree: Tree, file: str, row_count: int, data: Data) -> bool:
    """Returns whether a table names the values in masks. One that labels images by their numbers has more rows."""
    is_short = row_count <= limits.MASK_CLASSES + 1 and 4 * row_count <= len(tree.images)
    return is_short and file in find(tree, data)


def read(tree: Tree, file: str, data: Data) -> Names | None:
    """Reads one file of names. Returns None if it is something else, such as a table of the images' labels."""
    lines = [line.strip() for line in text.read_leniently(tree.path(file), data.encoding).split("\n")]
    lines = [line for line in lines if line and not line.startswith("#") and line != _IGNORED]
    if not lines or any(re.search(r"\.(png|jpe?g|tiff?|bmp|webp)\b", line, re.IGNORECASE) for line in lines[:3]):
        return None
    if file.lower().endswith(".csv"):
        delimiter = max(",;\t", key=lines[0].count)
        rows = csv.reader(lines[1:], delimiter=delimiter, skipinitialspace=True)
        has_titles = not re.search(r"\d", lines[0])
        first = [] if has_titles else [lines[0].replace(delimiter, "\t")]
        lines = [*first, *("\t".join(cell.strip() for cell in row).strip() for row in rows)]
        lines = list(filter(None, lines))
    for pattern in _LINE_PATTERNS:
        matches = [match for line in lines if (match := pattern.fullmatch(line))]
        if matches and len(matches) == len(lines):
            return _parsed(matches)
    return None


def merged(names_by_file: Mapping[str, Mapping[int, str]], tree: Tree) -> dict[int, str]:
    """Returns the names that several files give, as each split of an export has one.

    Raises:
        InputError: If two files disagree, or a name does not decode.
    """
    first_files: dict[int, str] = {}
    for file, names in names_by_file.items():
        if any(map(text.has_undecodable, names.values())):
            raise InputError(f"{file} in {tree.shown} is not Unicode. Save it as UTF-8, or set data.encoding.")
        for key, name in names.items():
            first_file = first_files.setdefault(key, file)
            if names_by_file[first_file][key] != name:
                raise InputError(
                    f"In {tree.shown}, one value in the masks is {names_by_file[first_file][key]} by {first_file}, "
                    f"and {name} by {file}. Export all masks with one list of classes, or set "
                    "data.mask_values=objects to learn all that is marked as one class."
                )
    return {key: names_by_file[file][key] for key, file in first_files.items()}


def _parsed(matches: list[re.Match[str]]) -> Names:
    fields = matches[0].re.groupindex.keys()
    names = Names({}, {}, is_plain_list=fields == {"name"})
    for place, match in enumerate(matches):
        name = unicodedata.normalize("NFC", match["name"].strip())
        name = "background" if name == "_background_" else name
        if "red" in fields and match["red"]:
            levels = (min(int(match[channel]), 255) for channel in ("red", "green", "blue"))
            names.by_colour.setdefault(mask_codec.code_of(*levels), name)
        if "id" in fields:
            names.by_id[int(match["id"])] = name
        elif names.is_plain_list or match.re is _CVAT_LINE:
            names.by_id[place] = name
    return names


def _without_void(names: Mapping[int, str], pixels: Mapping[int, int]) -> dict[int, str]:
    """A class called void is ignored, unless it is so large that it must be the background."""
    is_small = {key: len(pixels) > 2 and 4 * pixels.get(key, 0) < sum(pixels.values()) for key in names}
    return {key: "" if _VOID.fullmatch(name) and is_small[key] else name for key, name in names.items()}
