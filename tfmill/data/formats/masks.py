"""Photos with a mask each, matched by name: in parallel folders, or side by side."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable
from pathlib import Path
from typing import ClassVar

from rapidfuzz.distance import Prefix

from tfmill.base import InputError, some, text
from tfmill.data.formats import mask_legend, pairs, placing, sides, splits
from tfmill.data.formats.base import Data, Scan, Tree, read_picture
from tfmill.data.formats.evidence import namesakes
from tfmill.data.formats.tables import joining, search
from tfmill.data.formats.tables.table import Entry
from tfmill.data.formats.tree import stem
from tfmill.modalities.image import image_codec

_OF_OTHER_MASKS = frozenset("object instance instances color colour vis visualization overlay".split())


class Masks:
    LOOKS_LIKE: ClassVar = "photos and their masks, with equal names: images/a.jpg and masks/a.png"

    def claims(self, tree: Tree, data: Data) -> bool:
        if tree.focus or not tree.pictures or not (data.format or data.task == "segmentation"):
            return False  # without a word from the recipe, the other sources hand over what they see to be masks
        tables = [] if data.format else search.tables(tree, tree.pictures, data)
        return not any(table.names_files(at) for table in tables for at in table.others())

    def scan(self, tree: Tree, data: Data, scratch: Path) -> Scan:
        scan = Scan("segmentation", [], read_picture, splits_from="the folders' names", heeded=("input", "label"))
        photos, masks = _sides(tree, data)
        entries = []
        for own, theirs in _matched(photos, masks):
            plain = [mask for mask in theirs if _OF_OTHER_MASKS.isdisjoint(splits.words(mask))]
            if len(own) == 1 and len(chosen := plain or theirs) == 1:
                role = tree.roles.of(own[0].rpartition("/")[0]) or tree.roles.of(chosen[0].rpartition("/")[0])
                entries.append(Entry(own[0], own[0], own[0], role, chosen[0]))
                scan.leave_out(theirs, "another mask of the same photo is used; data.label can name these")
            elif theirs:
                reason = f"its pair is ambiguous among {some(own + theirs)}" if own else "it has no photo of its name"
                scan.skipped += [(text.clean(name), reason) for name in own + theirs]
        if not entries:
            advice = "For segmentation, give each mask its photo's name. To classify, set data.task=classification."
            raise InputError(f"In {tree.shown}, masks such as {masks[0]} match no photo, such as {photos[0]}. {advice}")
        lists = [table for table in search.tables(tree, photos, Data(encoding=data.encoding)) if not table.others()]
        pairs.add_items(tree, joining.split_by_lists(entries, lists, scan), scan)
        scan.leave_out(photos, "no mask of the same name; a photo with nothing to mark needs an empty one")
        scan.leave_out(tree.pictures, "neither a photo nor the mask that is used")
        scan.labels_from = f"the masks of the same names: {entries[0].value} for {entries[0].name}"
        taken = {entry.name for entry in entries}
        folders = sorted({one.label for one in placing.if_clear(tree, tree.pictures) if one.name in taken})
        if 1 < len(folders) < len(taken) / 2 and not (data.task or data.format):
            advice = "To classify by folder, set data.task=classification."
            scan.notes.append(f"The masks are learned, and not the folders {some(folders, 3)}. {advice}")
        return mask_legend.of_files(scan, read_picture)


def _sides(tree: Tree, data: Data) -> tuple[list[str], list[str]]:
    """The photos and the masks: as the recipe says, as their pixels show, or by the usual words."""
    if data.input or data.label:
        halves = sides.by_recipe(tree, data)
        return [one.name for one in halves if one.side == "input"], [one.name for one in halves if one.side != "input"]
    seen = namesakes.Namesakes(tree, tree.pictures).masks()
    tests: list[Callable[[str], object]] = [
        lambda name: seen and seen.holds(name),
        namesakes.speaks_of_masks,
        lambda name: sides.of_folder(name.rpartition("/")[0])[0] == "target",
        lambda name: image_codec.suffix(name) == "png",
    ]
    for is_mask in tests:
        masks = list(filter(is_mask, tree.pictures))
        photos = [name for name in tree.pictures if not is_mask(name)]
        if masks and photos:
            return [name for name in photos if not namesakes.speaks_of_masks(name)] or photos, masks
    raise InputError(
        f"Which images in {tree.shown} are the masks? Give the photos' folder, or a word in their names, in "
        "data.input, and the masks' in data.label."
    )


def _matched(photos: list[str], masks: list[str]) -> list[tuple[list[str], list[str]]]:
    """Groups of photos and masks, by the kind of name under which most of them find one partner."""
    shared = set.intersection(*({part for name in side for part in name.split("/")[:-1]} for side in (photos, masks)))

    def place(name: str) -> Hashable:
        folders = name.split("/")[:-1]
        role = next(filter(None, map(splits.role, folders)), "")
        return role, *(part for part in folders if part in shared and not splits.role(part))

    def grouped(core: Callable[[list[str]], list[str]], by_place: bool) -> list[tuple[list[str], list[str]]]:
        groups: dict[Hashable, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
        for side, names in enumerate((photos, masks)):
            for name, key in zip(names, core([stem(text.clean(name)) for name in names]), strict=True):
                groups[place(name) if by_place else "", key][side].append(name)
        return list(groups.values())

    ways = (grouped(core, by_place) for by_place in (True, False) for core in (list, _unmarked, _inner))
    return max(ways, key=lambda groups: sum(len(own) == 1 and bool(theirs) for own, theirs in groups))


def _unmarked(stems: list[str]) -> list[str]:
    """Without all from a word such as _mask or _gtFine on."""
    return [
        re.sub(r"[\W_]+(mask|seg|gt|label|annot|leftimg)[a-z\d_]*$|^(mask|seg|gt|label)[\W_]+", "", one)
        for one in stems
    ]


def _inner(stems: list[str]) -> list[str]:
    """Without the words with which all of them begin and end."""
    start = _shared(stems)
    end = _shared([one[len(start) :][::-1] for one in stems])
    return [one[len(start) : len(one) - len(end)] for one in stems]


def _shared(stems: list[str]) -> str:
    """What they all begin with, short of a number that goes on."""
    first, last = min(stems), max(stems)
    return first[: Prefix.similarity(first, last)].rstrip("0123456789")
