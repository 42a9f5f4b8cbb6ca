"""Pairs of pictures, an input and its target, matched by name."""

import functools
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import ClassVar, NamedTuple

from tfmill.core.base import InputError, Unreadable, files, some, text
from tfmill.core.formats import pictures
from tfmill.core.sources import splits, tables
from tfmill.core.sources.base import Data, Item, Sample, Scan, Tree

_INPUT = "input inputs images image imgs lr lq source degraded".split()
_TARGET = "target targets label labels gt groundtruth truth hr hq".split()
# These could also be the names of two classes, so there the files' names must match as well.
_MAYBE_INPUT = "noisy noise low blur blurry blurred hazy rainy x".split()
_MAYBE_TARGET = "clean high sharp clear original y".split()
_SIDE_WORDS = "|".join([*_INPUT, *_MAYBE_INPUT, *_TARGET, *_MAYBE_TARGET])
_MARKS = re.compile(rf"^({_SIDE_WORDS})[-_ .]|[-_ .]({_SIDE_WORDS})$|x[2348]$")


class _Half(NamedTuple):
    name: str
    side: str  # input or target
    role: str
    key: str
    is_certain: bool


class Pairs:
    LOOKS_LIKE: ClassVar = "pairs of pictures with equal names: train_images/ and train_labels/, or input/ and target/"

    def claims(self, tree: Tree, data: Data) -> bool:
        if tree.focus or not any(_folder(name.rpartition("/")[0])[0] == "target" for name in tree.names):
            return False
        halves, others = _halves(tree)
        inputs, targets = ({_bare(h.key) for h in halves if h.side == side} for side in ("input", "target"))
        if not inputs or not targets:
            return False
        is_certain = data.format or any(half.is_certain for half in halves)
        return bool(is_certain or (not others and 2 * len(inputs & targets) > max(len(inputs), len(targets))))

    def scan(self, tree: Tree, data: Data, scratch: Path) -> Scan:
        halves, others = _halves(tree)
        scan = Scan("restoration", [], read_pair)
        with_targets = {half.role for half in halves if half.side == "target"}
        others += [half.name for half in halves if half.role not in with_targets]
        split_of = splits.settle(with_targets)
        for role in sorted(with_targets):
            for inputs, targets in _matched([half for half in halves if half.role == role]):
                if len(inputs) == len(targets) == 1:
                    item = Item(text.clean(inputs[0]), split_of[role], "", tree.file(inputs[0]))
                    scan.items.append(item._replace(target=tree.file(targets[0])))
                    continue
                reason = f"it has no {'target' if inputs else 'input'} of the same name"
                if inputs and targets:
                    reason = f"its pair is ambiguous among {some(inputs + targets)}"
                scan.skipped += [(text.clean(name), reason) for name in inputs + targets]
        if not scan.items:
            raise InputError(f"No input in {tree.shown} has a target of its name: {some([h.name for h in halves])}.")
        scan.leave_out(others, "pictures have no folder to pair with and were")
        if not data.format and not any(half.is_certain for half in halves):
            advice = "If the folders are classes, set data.format=folders."
            scan.notes.append(f"Read as pairs, since the names match. {advice}")
        return scan


def read_pair(item: Item, slices: files.Slices) -> Sample:
    given = pictures.read(item.file)
    try:
        target = pictures.read(item.target)
    except Unreadable as reason:
        raise Unreadable(f"its target: {reason}") from reason
    return Sample(given.pixels, given.format, given.deep or target.deep, target.pixels)


@functools.lru_cache(maxsize=4096)
def _folder(folder: str) -> tuple[str, bool, str]:
    """The side that a path speaks of, whether it can mean nothing else, and the part of it that must match."""
    side, is_certain, rest = "", False, []
    for part in folder.split("/"):
        words = set(splits.words(re.sub(r"(?i)x[2348]$", "", part)))
        sides = (("target", _TARGET, _MAYBE_TARGET), ("input", _INPUT, _MAYBE_INPUT))
        marks = [(name, bool(words & set(sure))) for name, sure, unsure in sides if words & {*sure, *unsure}]
        if marks:
            # `noisy_images` is an input and `clean_images` a target, but only `labels` and the like settle it.
            side, is_certain = marks[0][0], marks[0] == ("target", True)
        elif (words and not splits.role(part)) or part.isdigit():
            rest.append(part)
    return side, is_certain, "/".join(rest)


def _halves(tree: Tree) -> tuple[list[_Half], list[str]]:
    halves, others = [], []
    for name in tree.pictures():
        folder, _, base = name.rpartition("/")
        side, is_certain, rest = _folder(folder)
        key = text.clean(f"{rest}/{base.rpartition('.')[0] or base}").casefold()
        if side:
            halves.append(_Half(name, side, tables.role_of(folder), key, is_certain))
        else:
            others.append(name)
    return halves, others


def _bare(key: str) -> str:
    folder, _, stem = key.rpartition("/")
    return f"{folder}/{_MARKS.sub('', stem)}"


def _matched(halves: list[_Half]) -> Iterator[tuple[list[str], list[str]]]:
    """Inputs and targets that share a name. Marks such as _noisy or x2 are dropped if nothing matches with them."""
    exact = {half.key for half in halves if half.side == "input"} & {h.key for h in halves if h.side == "target"}
    groups: dict[str, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
    for half in halves:
        groups[half.key if exact else _bare(half.key)][half.side == "target"].append(half.name)
    return iter(groups.values())
