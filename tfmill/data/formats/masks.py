"""Photos with a segmentation mask each, matched by name: in parallel folders, or in the same one."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable
from pathlib import Path
from typing import ClassVar

from tfmill.base import InputError, counted, short_list, text
from tfmill.base.questions import Ambiguous, Reading
from tfmill.data.formats import folder_labels, mask_legend, mask_matching, mask_names, pair_members, pairs, splits
from tfmill.data.formats.annotations import Annotation, reading_as, wanted
from tfmill.data.formats.base import Data, Scan, Tree, read_image
from tfmill.data.formats.file_names import folder_of, folders_of, stem
from tfmill.data.formats.heuristics import image_pairs, image_stats
from tfmill.data.formats.label_tables import LabelTable
from tfmill.data.formats.mask_matching import Group
from tfmill.data.formats.tables import joining, search
from tfmill.data.formats.tables.entry import Entry
from tfmill.data.formats.tables.table import Table
from tfmill.modalities.image import image_codec


class Masks:
    """The source for data.format=masks."""

    LOOKS_LIKE: ClassVar = "photos and their masks, with equal names: images/a.jpg and masks/a.png"

    def claims(self, tree: Tree, data: Data) -> bool:
        if tree.focus or not tree.images:
            return False
        if data.format:
            return True
        if wanted(data):
            tables = _tables(tree, data) if wanted(data) == Annotation.MASK else None
            return tables is not None and not any(map(_pairs_files, tables))
        if pairs.Pairs().claims(tree, data):
            return pairs.are_photos_and_masks(tree, data)
        return not (_tables(tree, data) and LabelTable().claims(tree, data)) and _has_masks(tree)

    def scan(self, tree: Tree, data: Data, scratch: Path) -> Scan:
        scan = Scan(Annotation.MASK, [], read_image, splits_from="the folders' names", heeded=("input", "label"))
        photos, masks = _one_kind_of_masks(tree, *_photos_and_masks(tree, data), data)
        groups = mask_matching.match(photos, masks)
        if not mask_matching.matched_photos(groups):
            _ask_which_photos(tree, groups)
            advice = "For segmentation, give each mask its photo's name. To classify, set data.task=classification."
            raise InputError(f"In {tree.shown}, masks such as {masks[0]} match no photo, such as {photos[0]}. {advice}")
        masks_by_photo = _masks_by_photo(groups, data, scan)
        entries = []
        for photo, (mask, *_) in masks_by_photo.items():
            entries.append(
                Entry.of_file(photo, tree.roles.of(folder_of(photo)) or tree.roles.of(folder_of(mask)), mask)
            )
        split_lists = search.without_values(search.find_tables(tree, photos, Data(encoding=data.encoding)))
        pairs.add_items(tree, joining.apply_split_lists(entries, split_lists, scan), scan)
        scan.leave_out(photos, "no mask of the same name; a photo with nothing to mark needs an empty one")
        scan.leave_out(tree.images, "neither a photo nor the mask that is used; data.label can name other masks")
        if entries:
            scan.labels_from = f"the masks of the same names: {entries[0].value} for {entries[0].name}"
        if not (wanted(data) or data.format):
            _warn_of_class_folders(tree, entries, scan)
        further = {tree.file(first): list(map(tree.file, rest)) for first, *rest in masks_by_photo.values() if rest}
        scan.used.update(mask for _, *rest in masks_by_photo.values() for mask in rest)
        return mask_legend.for_mask_files(scan, read_image, data=data, tree=tree, further=further)


def _ask_which_photos(tree: Tree, groups: list[Group]) -> None:
    """Raises `Ambiguous` if the masks have a photo in each of several folders, as from two sensors."""
    group = next((group for group in groups if group.masks and len(group.photos) > 1), None)
    if not group:
        return
    mask_markers = pair_members.own_markers(group.masks[0], group.photos)
    readings = []
    for photo in group.photos:
        markers = pair_members.own_markers(photo, {*group.photos, *group.masks} - {photo})
        if markers and mask_markers:
            readings.append(reading_as(Annotation.MASK, f"those like {photo}", input=markers[0], label=mask_markers[0]))
    finding = f"The masks in {tree.shown} have several photos each, such as {short_list(group.photos)}."
    raise Ambiguous(f"{finding} Which are the inputs?", readings)


def _tables(tree: Tree, data: Data) -> list[Table]:
    """The ids in a file of class names are no files' names, though there may be a 0.jpg and a 1.jpg."""
    tables = search.find_tables(tree, tree.images, data)
    return [table for table in tables if not mask_names.is_legend(tree, table.file, len(table.rows), data)]


def _pairs_files(table: Table) -> bool:
    return any(map(table.names_files, table.value_columns()))


def _has_masks(tree: Tree) -> bool:
    """By the pixels, or by two folders that are called images and masks or the like."""
    if image_pairs.PairFinder.among_classes(tree).find_masks():
        return True
    folders = {example.label for example in folder_labels.find_if_unambiguous(tree, tree.images)}
    of_photos = {folder for folder in folders if image_pairs.PHOTO_FOLDERS.intersection(splits.words(folder)[-1:])}
    return len(folders) == 2 and bool(of_photos) and any(map(image_pairs.mentions_masks, folders - of_photos))


def _photos_and_masks(tree: Tree, data: Data) -> tuple[list[str], list[str]]:
    """Tells them apart as the recipe says, or else by their pixels, by the usual words, or by the PNG suffix."""
    if data.input:
        members = pair_members.by_recipe(tree, data)
        photos = [member.name for member in members if member.kind == "input"]
        masks = [member.name for member in members if member.kind == "target"]
        return photos, masks
    mask_pattern = None if data.label else image_pairs.PairFinder(tree, tree.images).find_masks()
    mask_tests: list[Callable[[str], bool]] = [
        lambda name: mask_pattern is not None and mask_pattern.matches(name),
        image_pairs.mentions_masks,
        lambda name: pair_members.of_folder(folder_of(name)).kind == "target",
        lambda name: image_codec.suffix(name) == "png",
    ]
    for is_mask in [lambda name: pair_members.has_marker(name, data.label or "")] if data.label else mask_tests:
        masks = list(filter(is_mask, tree.images))
        others = sorted(set(tree.images) - set(masks))
        if masks and others:
            photos = [name for name in others if not image_pairs.mentions_masks(name)] or others
            return _without_flat_kinds(tree, photos, masks), masks
    raise InputError(
        f"Which images in {tree.shown} are the masks? Give the photos' folder, or a word in their names, in "
        "data.input, and the masks' in data.label."
    )


def _kinds(names: list[str], photo_count: int) -> list[list[str]]:
    """Groups the files whose paths have the same common folders and words. Small groups are dropped."""
    parts = {name: {*folders_of(name), *stem(name).replace("-", "_").split("_")[1:]} for name in names}
    counts = Counter(part for name in names for part in parts[name])
    common = {part for part, count in counts.items() if 2 * count > photo_count and not splits.is_split_word(part)}
    kinds: dict[Hashable, list[str]] = defaultdict(list)
    for name in names:
        kinds[frozenset(parts[name] & common), image_codec.suffix(name)].append(name)
    return [kind for kind in kinds.values() if 4 * len(kind) > photo_count]


def _is_flat(tree: Tree, kind: list[str]) -> bool:
    sample = (image_stats.of_file(tree.file(name)) for name in image_stats.stable_sample(kind, 4))
    return all(stats and not stats.is_photo for stats in sample)


def _without_flat_kinds(tree: Tree, images: list[str], masks: list[str]) -> list[str]:
    """Further masks may lie among the photos, under a name that does not say so. They have no masks of their own."""
    kinds = _kinds(images, len(images) // 4)
    flat = {name for kind in kinds if len(kinds) > 1 and _is_flat(tree, kind) for name in kind}
    photos = [name for name in images if name not in flat]
    if not flat or not photos:
        return images
    matched, matched_before = (
        mask_matching.matched_photos(mask_matching.match(some, masks)) for some in (photos, images)
    )
    return photos if len(matched) >= len(matched_before) else images


def _one_kind_of_masks(tree: Tree, photos: list[str], masks: list[str], data: Data) -> tuple[list[str], list[str]]:
    """Returns the photos and their masks, unless most photos have several masks that could be meant.

    Raises:
        Ambiguous: If they have.
    """
    drawn = masks if data.label or data.input else sorted(set(tree.images) - set(photos))
    kinds = _kinds(image_pairs.without_secondary(drawn), len(photos))
    if len(kinds) < 2:
        return photos, masks
    matched = [mask_matching.matched_photos(mask_matching.match(photos, kind)) for kind in kinds]
    kind_counts = Counter(photo for photos_of_kind in matched for photo in photos_of_kind)
    rivals = [
        kind
        for kind, photos_of_kind in zip(kinds, matched, strict=True)
        if 4 * sum(kind_counts[photo] > 1 for photo in photos_of_kind) > len(photos)
    ]
    by_marker = {}
    for kind in rivals:
        others = [other[0] for other in rivals if other is not kind]
        markers = [
            *pair_members.own_markers(kind[0], [*photos[:1], *others]),
            *pair_members.own_markers(kind[0], photos[:1]),
        ]
        shared = (marker for marker in markers if all(pair_members.has_marker(name, marker) for name in kind))
        if marker := next(shared, None):
            by_marker[marker] = kind
    if data.label in by_marker:
        return photos, by_marker[data.label]
    if len(by_marker) < 2 or data.mask_values == "objects":
        return photos, masks
    raise Ambiguous(
        f"The photos in {tree.shown} have several masks each. Which are to be learned?",
        [reading_as(Annotation.MASK, f"those like {kind[0]}", label=marker) for marker, kind in by_marker.items()],
    )


def _masks_by_photo(groups: list[Group], data: Data, scan: Scan) -> dict[str, list[str]]:
    """Returns the class masks of each photo that has some, and skips what cannot be paired.

    Raises:
        Ambiguous: If more photos have several masks than may be skipped.
    """
    class_masks = set(image_pairs.without_secondary([mask for group in groups for mask in group.masks]))
    masks_by_photo = {}
    for photos, masks in groups:
        if len(photos) == 1 and masks:
            masks_by_photo[photos[0]] = image_pairs.without_secondary(masks)
        elif class_masks.intersection(masks):
            ambiguity = f"its pair is ambiguous among {short_list(photos + masks)}"
            reason = ambiguity if photos else "it has no photo of its name"
            scan.skipped += [(text.normalize_name(name), reason) for name in photos + masks]
    if data.mask_values == "objects":
        return masks_by_photo
    several = {photo: f"the masks {short_list(masks)}" for photo, masks in masks_by_photo.items() if len(masks) > 1}
    scan.skipped += [(text.normalize_name(photo), f"it has {masks}") for photo, masks in several.items()]
    single = {photo: masks for photo, masks in masks_by_photo.items() if photo not in several}
    skipped_fraction = len(scan.skipped) / (len(scan.skipped) + len(single))
    if several and (skipped_fraction > data.max_skipped or not single):
        readings = [Reading("a file for each object, to be learned as one class", {"data.mask_values": "objects"})]
        if single:
            readings.append(Reading("skipping them", {"data.max_skipped": math.ceil(100 * skipped_fraction) / 100}))
        seen = [f"{photo} has {masks}" for photo, masks in several.items()]
        raise Ambiguous(f"{counted(len(several), 'photos have')} several masks. What do they mean?", readings, seen[:3])
    return single


def _warn_of_class_folders(tree: Tree, entries: list[Entry], scan: Scan) -> None:
    photos = {entry.name for entry in entries}
    in_folders = folder_labels.find_if_unambiguous(tree, tree.images)
    classes = sorted({example.label for example in in_folders if example.name in photos})
    if 1 < len(classes) < len(photos) / 2 and not all(map(splits.role, classes)):
        advice = "To classify by folder, set data.task=classification."
        scan.notes.append(f"The masks are learned, and not the folders {short_list(classes, 3)}. {advice}")
