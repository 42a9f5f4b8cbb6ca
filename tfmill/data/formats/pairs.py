"""Pairs of images for restoration: an input and its target, matched by name or by a table."""

import dataclasses
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import ClassVar

from tfmill.base import InputError, Unreadable, short_list, text
from tfmill.data.formats import mask_legend, pair_members, splits
from tfmill.data.formats.annotations import Annotation, wanted
from tfmill.data.formats.base import Data, Item, Sample, Scan, Tree, read_image, self_contained
from tfmill.data.formats.common import examples
from tfmill.data.formats.file_names import folder_of
from tfmill.data.formats.heuristics import image_pairs, image_stats
from tfmill.data.formats.pair_members import PairMember
from tfmill.data.formats.tables import joining, search
from tfmill.data.formats.tables.entry import Entry
from tfmill.data.formats.tables.table import Table
from tfmill.io import files
from tfmill.modalities.image import image_codec

_MIN_PAIRS_TO_COMPARE = 5  # with fewer, the names alone decide


class Pairs:
    """The source for data.format=pairs."""

    LOOKS_LIKE: ClassVar = "pairs of images with equal names: train_images/ and train_labels/, or input/ and target/"

    def claims(self, tree: Tree, data: Data) -> bool:
        return not tree.focus and wanted(data) in (None, Annotation.IMAGE) and bool(_members(tree, data))

    def scan(self, tree: Tree, data: Data, scratch: Path) -> Scan:
        members = _members(tree, data)
        scan = Scan(Annotation.IMAGE, [], read_pair, splits_from="the folders' names")
        entries = _match_pairs(members, scan)
        if not entries:
            names = short_list([member.name for member in members])
            raise InputError(f"No input in {tree.shown} has a target of its name: {names}.")
        split_lists = search.without_values(_readable_tables(tree, data))
        add_items(tree, joining.apply_split_lists(entries, split_lists, scan), scan)
        scan.leave_out(tree.images, "no folder to pair with")
        scan.labels_from = f"the targets of the same names: {entries[0].value} for {entries[0].name}"
        scan.heeded = ("input", "label") if _recipe_names_members(data) else ()
        if not (_is_requested(data) or any(member.is_certain for member in members)):
            advice = "If these are classes, set data.task=classification."
            scan.notes.append(f"Read as pairs, since the names match. {advice}")
        return scan


def are_photos_and_masks(tree: Tree, data: Data) -> bool:
    """Returns whether the images that `Pairs` claims are masks with their photos, by their pixels."""
    if entries := _match_pairs(_members(tree, data), Scan(Annotation.IMAGE, [], read_pair)):
        return _are_targets_masks(tree, entries)
    return not data.input and image_pairs.PairFinder(tree, tree.images).find_masks() is not None


@self_contained
def read_pair(item: Item, slices: files.Slices) -> Sample:
    """Decodes `item.file` as the input image, and `item.target` as the target image."""
    image = image_codec.read(item.file, item.decoding)
    try:
        target = image_codec.read(item.target, item.decoding)
    except Unreadable as reason:
        raise Unreadable(f"its target: {reason}") from reason
    return Sample(image.pixels, image.format, image.lost.joined(target.lost), target.pixels)


def from_tables(tree: Tree, data: Data, target_columns: Sequence[tuple[Table, int]], scan: Scan) -> Scan:
    """Returns the scan of tables that name two images in each row.

    Args:
        tree: The data set's files.
        data: The recipe's `data` section.
        target_columns: Each table, with its second column of files.
        scan: What is known of the tables, without items.
    """
    entries = [entry for table, column in target_columns for entry in _table_entries(table, column, data, scan)]
    add_items(tree, joining.deduplicate(entries), scan)
    scan.leave_out(tree.images, "in no pair of the table")
    if wanted(data):
        are_masks = wanted(data) == Annotation.MASK
    else:
        has_mask_title = any("mask" in table.title(column).lower() for table, column in target_columns)
        are_masks = has_mask_title or _are_targets_masks(tree, entries)
    if not are_masks:
        return dataclasses.replace(scan, annotation=Annotation.IMAGE, reader=read_pair)
    masks = dataclasses.replace(scan, annotation=Annotation.MASK)
    return mask_legend.for_mask_files(masks, read_image, data=data, tree=tree)


def add_items(tree: Tree, entries: Sequence[Entry], scan: Scan) -> None:
    """Adds an item to the scan for each entry, whose value is the name of its target image or mask."""
    paired = [
        examples.Example(str(entry.name), entry.role, mask=entry.value, group=entry.group, columns=entry.columns)
        for entry in entries
    ]
    examples.add_items(paired, tree, scan)


def _table_entries(table: Table, target_column: int, data: Data, scan: Scan) -> Iterator[Entry]:
    file_title = table.title(table.file_column)
    kinds = [pair_members.of_folder(title).kind for title in (file_title, table.title(target_column))]
    is_reversed = not data.input and kinds == ["target", "input"]
    if is_reversed:
        scan.labels_from = f"the column {file_title} of {table.name}"
        scan.guessed = {}
    targets = table.resolve(target_column).unambiguous()
    for entry in table.entries(targets, data.group_by, table.metadata_columns(target_column)):
        if not (entry.name and entry.value):
            missing = "target" if entry.name else "image"
            scan.skipped.append((entry.written, f"no such {missing} ({entry.where})"))
        elif is_reversed:
            yield entry._replace(name=entry.value, value=entry.name)
        else:
            yield entry


def _is_requested(data: Data) -> bool:
    return bool(wanted(data) or data.format)


def _recipe_names_members(data: Data) -> bool:
    """data.label alone does not count, as it may be left from a table that the data once had."""
    return bool(data.input or (data.label and _is_requested(data)))


def _members(tree: Tree, data: Data) -> list[PairMember]:
    """Returns nothing unless the images are pairs."""
    return tree.once((__name__, data), lambda: _find_members(tree, data))


def _find_members(tree: Tree, data: Data) -> list[PairMember]:
    is_requested = _is_requested(data)
    tables = [] if data.format else _readable_tables(tree, data)
    has_label_table = any(table.files and table.value_columns() for table in tables)
    if _recipe_names_members(data) and tree.images and not has_label_table:
        return pair_members.by_recipe(tree, data)
    members = pair_members.by_folders(tree)
    if {member.kind for member in members} == {"input", "target"}:
        if is_requested or any(member.is_certain for member in members):
            return members
        return members if len(members) == len(tree.images) and _are_pairs(tree, members, is_requested) else []
    if has_label_table:
        return []
    if not data.label_from:
        members = pair_members.by_file_names(tree)
        if _are_pairs(tree, members, is_requested):
            return members
    return pair_members.by_recipe(tree, data) if is_requested and tree.images else []


def _readable_tables(tree: Tree, data: Data) -> list[Table]:
    """Pairs need no table, so one that cannot be read is only left out, unless data.input must mean a column."""
    try:
        return search.find_tables(tree, tree.images, data)
    except InputError:
        if data.input and not any(data.input.casefold() in name.casefold() for name in tree.images):
            raise
        return []


def _match_pairs(members: list[PairMember], scan: Scan) -> list[Entry]:
    """Returns the pairs, and skips the members without exactly one partner. Splits without targets are passed over."""
    entries = []
    for role in sorted(_roles_with_targets(members)):
        for inputs, targets in _group_by_key([member for member in members if member.role == role]):
            if len(inputs) == len(targets) == 1:
                entries.append(Entry.of_file(inputs[0], role, targets[0]))
                continue
            if inputs and targets:
                reason = f"its pair is ambiguous among {short_list(inputs + targets)}"
            else:
                reason = f"it has no {'target' if inputs else 'input'} of the same name"
            scan.skipped += [(text.normalize_name(name), reason) for name in inputs + targets]
    return entries


def _are_pairs(tree: Tree, members: list[PairMember], is_requested: bool) -> bool:
    """Most names must match. Where the words could be classes, as low and high could, the images must match too."""
    by_role = defaultdict(list)
    for member in members:
        by_role[member.role].append(member)
    groups = [group for role_members in by_role.values() for group in _group_by_key(role_members)]
    pairs = [(inputs[0], targets[0]) for inputs, targets in groups if inputs and targets]
    roles = _roles_with_targets(members)
    kind_counts = Counter(member.kind for member in members if member.role in roles)
    if 2 * len(pairs) <= max(kind_counts.values(), default=0):
        return False
    if is_requested or any(member.is_certain for member in members) or len(pairs) < _MIN_PAIRS_TO_COMPARE:
        return True
    _, first_target = pairs[0]
    return "y" in splits.words(folder_of(first_target)) or image_stats.may_be_pairs(_sampled_stats(tree, pairs))


def _are_targets_masks(tree: Tree, entries: Sequence[Entry]) -> bool:
    pairs = [(str(entry.name), entry.value) for entry in entries]
    if not pairs or pair_members.RESTORATION_WORDS.intersection(splits.words(" ".join(pairs[0]))):
        return False
    return image_stats.are_targets_masks(_sampled_stats(tree, pairs))


def _sampled_stats(tree: Tree, pairs: Sequence[tuple[str, str]]) -> list[image_stats.StatsPair]:
    return image_stats.of_pairs(image_stats.stable_sample(pairs), lambda name: image_stats.of_file(tree.file(name)))


def _roles_with_targets(members: list[PairMember]) -> set[str]:
    return {member.role for member in members if member.kind == "target"}


def _group_by_key(members: list[PairMember]) -> list[tuple[list[str], list[str]]]:
    """Returns the inputs and the targets of each key. Affixes such as _noisy or x2 are dropped if no keys match."""
    input_keys = {member.key for member in members if member.kind == "input"}
    has_exact_match = any(member.key in input_keys for member in members if member.kind == "target")
    groups: dict[str, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
    for member in members:
        inputs, targets = groups[member.key if has_exact_match else pair_members.without_markers(member.key)]
        if member.kind == "target":
            targets.append(member.name)
        else:
            inputs.append(member.name)
    return list(groups.values())
