"""Photos with a segmentation mask each, matched by name: in parallel folders, or in the same one."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable
from pathlib import Path
from typing import ClassVar, NamedTuple

from rapidfuzz.distance import Prefix

from tfmill.base import InputError, short_list, text
from tfmill.data.formats import folder_labels, mask_legend, pair_members, pairs, splits
from tfmill.data.formats.annotations import Annotation, wanted
from tfmill.data.formats.base import Data, Scan, Tree, read_image
from tfmill.data.formats.file_names import folder_of, folders_of, stem
from tfmill.data.formats.heuristics import image_pairs
from tfmill.data.formats.tables import joining, search
from tfmill.data.formats.tables.entry import Entry
from tfmill.modalities.image import image_codec

# Of several masks for one photo, those with such a word are not the class masks.
_SECONDARY_MASK_WORDS = frozenset("object instance instances color colour vis visualization overlay".split())
_MASK_AFFIX = re.compile(r"[\W_]+(mask|seg|gt|label|annot|leftimg)[a-z\d_]*$|^(mask|seg|gt|label)[\W_]+")


class _Group(NamedTuple):
    """Photos and masks whose names match."""

    photos: list[str]
    masks: list[str]


class Masks:
    """The source for data.format=masks.

    It claims a tree only if the recipe names the format or the task. Otherwise `Pairs` and `ClassFolders` hand over
    what they find to be masks.
    """

    LOOKS_LIKE: ClassVar = "photos and their masks, with equal names: images/a.jpg and masks/a.png"

    def claims(self, tree: Tree, data: Data) -> bool:
        if tree.focus or not tree.images or not (data.format or wanted(data) == Annotation.MASK):
            return False
        tables = [] if data.format else search.find_tables(tree, tree.images, data)
        return not any(table.names_files(column) for table in tables for column in table.value_columns())

    def scan(self, tree: Tree, data: Data, scratch: Path) -> Scan:
        scan = Scan(Annotation.MASK, [], read_image, splits_from="the folders' names", heeded=("input", "label"))
        photos, masks = _photos_and_masks(tree, data)
        entries = _entries(tree, _match(photos, masks), scan)
        if not entries:
            advice = "For segmentation, give each mask its photo's name. To classify, set data.task=classification."
            raise InputError(f"In {tree.shown}, masks such as {masks[0]} match no photo, such as {photos[0]}. {advice}")
        split_lists = search.without_values(search.find_tables(tree, photos, Data(encoding=data.encoding)))
        pairs.add_items(tree, joining.apply_split_lists(entries, split_lists, scan), scan)
        scan.leave_out(photos, "no mask of the same name; a photo with nothing to mark needs an empty one")
        scan.leave_out(tree.images, "neither a photo nor the mask that is used")
        scan.labels_from = f"the masks of the same names: {entries[0].value} for {entries[0].name}"
        if not (wanted(data) or data.format):
            _warn_of_class_folders(tree, entries, scan)
        return mask_legend.for_mask_files(scan, read_image)


def _photos_and_masks(tree: Tree, data: Data) -> tuple[list[str], list[str]]:
    """Tells them apart as the recipe says, or else by their pixels, by the usual words, or by the PNG suffix."""
    if data.input or data.label:
        members = pair_members.by_recipe(tree, data)
        photos = [member.name for member in members if member.kind == "input"]
        masks = [member.name for member in members if member.kind == "target"]
        return photos, masks
    mask_pattern = image_pairs.PairFinder(tree, tree.images).find_masks()
    mask_tests: list[Callable[[str], bool]] = [
        lambda name: mask_pattern is not None and mask_pattern.matches(name),
        image_pairs.mentions_masks,
        lambda name: pair_members.of_folder(folder_of(name)).kind == "target",
        lambda name: image_codec.suffix(name) == "png",
    ]
    for is_mask in mask_tests:
        masks = list(filter(is_mask, tree.images))
        others = [name for name in tree.images if not is_mask(name)]
        if masks and others:
            photos = [name for name in others if not image_pairs.mentions_masks(name)]
            return photos or others, masks
    raise InputError(
        f"Which images in {tree.shown} are the masks? Give the photos' folder, or a word in their names, in "
        "data.input, and the masks' in data.label."
    )


def _entries(tree: Tree, groups: list[_Group], scan: Scan) -> list[Entry]:
    """Returns an entry for each group of one photo and one class mask, and skips the other groups with masks."""
    entries = []
    for photos, masks in groups:
        class_masks = [mask for mask in masks if _SECONDARY_MASK_WORDS.isdisjoint(splits.words(mask))] or masks
        if len(photos) == 1 and len(class_masks) == 1:
            role = tree.roles.of(folder_of(photos[0])) or tree.roles.of(folder_of(class_masks[0]))
            entries.append(Entry.of_file(photos[0], role, class_masks[0]))
            scan.leave_out(masks, "another mask of the same photo is used; data.label can name these")
        elif masks:
            reason = (
                f"its pair is ambiguous among {short_list(photos + masks)}" if photos else "it has no photo of its name"
            )
            scan.skipped += [(text.normalize_name(name), reason) for name in photos + masks]
    return entries


def _warn_of_class_folders(tree: Tree, entries: list[Entry], scan: Scan) -> None:
    photos = {entry.name for entry in entries}
    in_folders = folder_labels.find_if_unambiguous(tree, tree.images)
    classes = sorted({example.label for example in in_folders if example.name in photos})
    if 1 < len(classes) < len(photos) / 2:
        advice = "To classify by folder, set data.task=classification."
        scan.notes.append(f"The masks are learned, and not the folders {short_list(classes, 3)}. {advice}")


def _match(photos: list[str], masks: list[str]) -> list[_Group]:
    """Tries several ways to compare names, and returns the groups of the one under which most photos find a mask."""
    photo_folders = {folder for name in photos for folder in folders_of(name)}
    shared_folders = photo_folders.intersection(folder for name in masks for folder in folders_of(name))

    def location(name: str) -> Hashable:
        folders = folders_of(name)
        role = next(filter(None, map(splits.role, folders)), "")
        return role, *(folder for folder in folders if folder in shared_folders and not splits.role(folder))

    def group(simplify: Callable[[list[str]], list[str]], by_location: bool) -> list[_Group]:
        def keys(names: list[str]) -> dict[str, Hashable]:
            stems = simplify([stem(text.normalize_name(name)) for name in names])
            return {name: (location(name) if by_location else "", key) for name, key in zip(names, stems, strict=True)}

        groups: dict[Hashable, _Group] = defaultdict(lambda: _Group([], []))
        for photo, key in keys(photos).items():
            groups[key].photos.append(photo)
        for mask, key in keys(masks).items():
            groups[key].masks.append(mask)
        return list(groups.values())

    simplifications = (list, _without_mask_affixes, _without_common_affixes)
    attempts = (group(simplify, by_location) for by_location in (True, False) for simplify in simplifications)
    return max(attempts, key=_count_matched_photos)


def _count_matched_photos(groups: list[_Group]) -> int:
    return sum(len(group.photos) == 1 and bool(group.masks) for group in groups)


def _without_mask_affixes(stems: list[str]) -> list[str]:
    """Drops a prefix such as mask_, and everything from a word such as _mask or _gtFine on."""
    return [_MASK_AFFIX.sub("", name) for name in stems]


def _without_common_affixes(stems: list[str]) -> list[str]:
    """Drops the words with which all the stems begin and end."""
    start = len(_common_prefix(stems))
    suffix_length = len(_common_prefix([name[start:][::-1] for name in stems]))
    return [name[start : len(name) - suffix_length] for name in stems]


def _common_prefix(stems: list[str]) -> str:
    """Stops short of a number, which may go on differently in each."""
    first = min(stems)
    length = Prefix.similarity(first, max(stems))
    return first[:length].rstrip("0123456789")
