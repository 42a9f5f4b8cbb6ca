"""Pairs of images, an input and its target, matched by name or by a table."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import ClassVar

from tfmill.base import InputError, Unreadable, some, text
from tfmill.data.formats import mask_legend, sides, splits
from tfmill.data.formats.base import Data, Item, Sample, Scan, Tree, read_picture, self_contained
from tfmill.data.formats.evidence import Handover, looks, namesakes
from tfmill.data.formats.sides import Half
from tfmill.data.formats.tables import joining, search
from tfmill.data.formats.tables.table import Entry, Table
from tfmill.io import files
from tfmill.modalities.image import image_codec

_FEWEST_TO_JUDGE = 5


class Pairs:
    LOOKS_LIKE: ClassVar = "pairs of images with equal names: train_images/ and train_labels/, or input/ and target/"

    def claims(self, tree: Tree, data: Data) -> bool:
        return not tree.focus and data.task in (None, "restoration") and bool(_halves(tree, data))

    def scan(self, tree: Tree, data: Data, scratch: Path) -> Scan:
        halves = _halves(tree, data)
        scan = Scan("restoration", [], read_pair, splits_from="the folders' names")
        with_targets, entries = {half.role for half in halves if half.side == "target"}, []
        for role in sorted(with_targets):
            for inputs, targets in _matched([half for half in halves if half.role == role]):
                if len(inputs) == len(targets) == 1:
                    entries.append(Entry(inputs[0], inputs[0], inputs[0], role, targets[0]))
                    continue
                reason = f"it has no {'target' if inputs else 'input'} of the same name"
                if inputs and targets:
                    reason = f"its pair is ambiguous among {some(inputs + targets)}"
                scan.skipped += [(text.clean(name), reason) for name in inputs + targets]
        is_settled = bool(data.task or data.format or data.input)
        if not entries:
            if not is_settled and namesakes.Namesakes(tree, tree.pictures).masks():
                raise Handover("masks")
            raise InputError(f"No input in {tree.shown} has a target of its name: {some([h.name for h in halves])}.")
        if not (data.task or data.format) and _are_masks(tree, entries):
            raise Handover("masks")
        lists = [table for table in _tables(tree, data) if not table.others()]
        add_items(tree, joining.split_by_lists(entries, lists, scan), scan)
        scan.leave_out(tree.pictures, "no folder to pair with")
        scan.labels_from = f"the targets of the same names: {entries[0].value} for {entries[0].name}"
        scan.heeded = ("input", "label") if _follows_recipe(data) else ()
        if not is_settled and not any(half.is_certain for half in halves):
            scan.notes.append(
                "Read as pairs, since the names match. If these are classes, set data.task=classification."
            )
        return scan


@self_contained
def read_pair(item: Item, slices: files.Slices) -> Sample:
    given = image_codec.read(item.file, item.bits)
    try:
        target = image_codec.read(item.target, item.bits)
    except Unreadable as reason:
        raise Unreadable(f"its target: {reason}") from reason
    return Sample(given.pixels, given.format, given.lost.joined(target.lost), target.pixels)


def from_tables(tree: Tree, data: Data, columns: Sequence[tuple[Table, int]], scan: Scan) -> Scan:
    entries, are_masks = [], data.task == "segmentation"
    for table, column in columns:
        titles = [table.title(table.file_column), table.title(column)]
        are_masks |= not data.task and "mask" in titles[1].lower()
        targets = [names[0] if len(names) == 1 else "" for names in table.resolve(column).files]
        is_reversed = not data.input and [sides.of_folder(title)[0] for title in titles] == ["target", "input"]
        for entry in table.entries(targets, data.group_by, table.extras(column)):
            if entry.name and entry.value:
                entries.append(entry._replace(name=entry.value, value=entry.name) if is_reversed else entry)
            else:
                scan.skipped.append((entry.written, f"no such {'target' if entry.name else 'image'} ({entry.where})"))
        if is_reversed:
            scan.labels_from, scan.guessed = f"the column {titles[0]} of {table.name}", {}
    scan.task, scan.reader = "restoration", read_pair
    add_items(tree, list(joining.merged(entries)), scan)
    scan.leave_out(tree.pictures, "in no pair of the table")
    are_masks |= not data.task and _are_masks(tree, entries)
    return mask_legend.of_files(scan, read_picture) if are_masks else scan


def add_items(tree: Tree, entries: Sequence[Entry], scan: Scan) -> None:
    split_of = splits.settle(entry.role for entry in entries)
    for entry in entries:
        item = Item(text.clean(name := str(entry.name)), split_of[entry.role], "", tree.file(name), group=entry.group)
        scan.items.append(item._replace(target=tree.file(entry.value), columns=entry.columns))


def _follows_recipe(data: Data) -> bool:
    """data.label alone may be left from a table that the data once had."""
    return bool(data.input or (data.label and (data.task or data.format)))


def _halves(tree: Tree, data: Data) -> list[Half]:
    """Empty unless the images are pairs."""
    return tree.once((__name__, data), lambda: _find_halves(tree, data))


def _find_halves(tree: Tree, data: Data) -> list[Half]:
    is_wanted = bool(data.task or data.format)
    tables = [] if data.format else _tables(tree, data)
    has_tables = any(table.files and table.others() for table in tables)
    if _follows_recipe(data) and tree.pictures and not has_tables:
        return sides.by_recipe(tree, data)
    halves = sides.by_folders(tree)
    if len({half.side for half in halves}) == 2:
        is_certain = is_wanted or any(half.is_certain for half in halves)
        return halves if is_certain or (len(halves) == len(tree.pictures) and _are_pairs(tree, halves)) else []
    if not has_tables and not data.label_from and _are_pairs(tree, halves := sides.by_file_names(tree), is_wanted):
        return halves
    return sides.by_recipe(tree, data) if is_wanted and tree.pictures and not has_tables else []


def _tables(tree: Tree, data: Data) -> list[Table]:
    """Pairs need no table, so one that cannot be read is only left out."""
    try:
        return search.tables(tree, tree.pictures, data)
    except InputError:
        if data.input and not any(data.input.casefold() in name.casefold() for name in tree.pictures):
            raise
        return []


def _are_pairs(tree: Tree, halves: list[Half], is_wanted: bool = False) -> bool:
    """Most names must match. Where the words could be classes, as low and high could, the images must too."""
    by_role = defaultdict(list)
    for half in halves:
        by_role[half.role].append(half)
    pairs = [(a[0], b[0]) for own in by_role.values() for a, b in _matched(own) if a and b]
    with_targets = {half.role for half in halves if half.side == "target"}
    counts = Counter(half.side for half in halves if half.role in with_targets)
    if 2 * len(pairs) <= max(counts.values(), default=0):
        return False
    if is_wanted or any(half.is_certain for half in halves) or len(pairs) < _FEWEST_TO_JUDGE:
        return True
    return "y" in splits.words(pairs[0][1].rpartition("/")[0]) or looks.may_be_pairs(_looks(tree, pairs))


def _looks(tree: Tree, pairs: Sequence[tuple[str, str]]) -> list[tuple[looks.Look, looks.Look]]:
    each = ((looks.of_file(tree.file(one)), looks.of_file(tree.file(other))) for one, other in looks.sampled(pairs))
    return [(one, other) for one, other in each if one and other]


def _are_masks(tree: Tree, entries: Sequence[Entry]) -> bool:
    pairs = [(str(entry.name), entry.value) for entry in entries]
    may_be = pairs and not sides.OF_RESTORATION.intersection(splits.words(" ".join(pairs[0])))
    return bool(may_be) and looks.are_targets_masks(_looks(tree, pairs))


def _matched(halves: list[Half]) -> Iterator[tuple[list[str], list[str]]]:
    """Inputs and targets that share a name. Marks such as _noisy or x2 are dropped if nothing matches with them."""
    exact = {half.key for half in halves if half.side == "input"} & {h.key for h in halves if h.side == "target"}
    groups: dict[str, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
    for half in halves:
        groups[half.key if exact else sides.bare(half.key)][half.side == "target"].append(half.name)
    return iter(groups.values())
