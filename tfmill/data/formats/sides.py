"""Which images are inputs and which are targets: by the usual words, or by those that the recipe names."""

import functools
import re
from typing import NamedTuple

from tfmill.base import InputError, some, text
from tfmill.data.formats import splits
from tfmill.data.formats.base import Data, Tree

_INPUT = "input inputs images image imgs lr lq source degraded".split()
_TARGET = "target targets label labels gt groundtruth truth hr hq".split()
# These could also be the names of two classes, so there the files must match as well.
_MAYBE_INPUT = "noisy noise low blur blurry blurred hazy rainy x".split()
_MAYBE_TARGET = "clean high sharp clear original y".split()
_ALL = frozenset([*_INPUT, *_MAYBE_INPUT, *_TARGET, *_MAYBE_TARGET])
_SIDE_WORDS = "|".join(sorted(_ALL))
_MARKS = re.compile(rf"^({_SIDE_WORDS})[-_ .]|[-_ .]({_SIDE_WORDS})$|( x |x)[2348]$")
_IN_A_NAME = re.compile(rf"(?<![a-z])({'|'.join([*_TARGET, *_MAYBE_TARGET[:-1]])})(?![a-z])", re.IGNORECASE)
OF_RESTORATION = frozenset([*_MAYBE_INPUT[:-1], *_MAYBE_TARGET[:-1], "lr", "lq", "hr", "hq", "degraded"])


class Half(NamedTuple):
    name: str
    side: str  # input or target
    role: str
    key: str  # what it has in common with its partner
    is_certain: bool  # whether its side's word can mean nothing else


def by_folders(tree: Tree) -> list[Half]:
    if not any(of_folder(name.rpartition("/")[0])[0] == "target" for name in tree.names):
        return []
    halves = []
    for name in tree.pictures:
        folder, stem = _folder_and_stem(name)
        side, is_certain, rest = of_folder(folder)
        if side:
            halves.append(Half(name, side, tree.roles.of(folder), text.clean(f"{rest}/{stem}").casefold(), is_certain))
    return halves


def by_file_names(tree: Tree) -> list[Half]:
    """As in 1_LR.png and 1_HR.png. Beside 1_gt.png, the input needs no word."""
    if not _IN_A_NAME.search(splits.vocabulary(name.rpartition("/")[2] for name in tree.names)):
        return []
    halves = []
    for name in tree.pictures:
        folder, stem = _folder_and_stem(name)
        tokens = _tokens(stem)
        side, is_certain = _side(set(tokens) - {"x", "y"})
        key = f"{folder}/{' '.join(token for token in tokens if token not in _ALL)}"
        halves.append(Half(name, side or "input", tree.roles.of(folder), key, is_certain))
    return halves


def by_recipe(tree: Tree, data: Data) -> list[Half]:
    """data.input and data.label name a folder, or a word in the names. Of two folders, one is enough to name."""
    marks = dict(zip(("input", "target"), map(_tokens, _both_marks(tree, data)), strict=True))
    longest_first = sorted(marks, key=lambda side: -len(marks[side]))  # no_rain before rain
    halves = []
    for name in tree.pictures:
        folder, stem = _folder_and_stem(name)
        parts = [_tokens(part) for part in (*folder.split("/"), stem)]
        exact = (side for part in parts[:-1] for side in marks if part == marks[side])
        among = (side for part in parts for side in longest_first if _without(part, marks[side]) != part)
        if side := next(exact, None) or next(among, None):
            for one in longest_first:
                parts = [_without(part, marks[one]) for part in parts]
            folders = [" ".join(part) for part in parts[:-1] if part and not splits.role(" ".join(part))]
            key = f"{'/'.join(folders)}/{' '.join(parts[-1])}"
            halves.append(Half(name, side, tree.roles.of(folder), key, True))
    for side, mark in marks.items():
        if not any(half.side == side for half in halves):
            raise InputError(f"No image in {tree.shown} has {' '.join(mark)} in its path, to mark the {side}s.")
    return halves


def bare(key: str) -> str:
    """Without marks such as _noisy or x2."""
    folder, _, stem = key.rpartition("/")
    return f"{folder}/{_MARKS.sub('', stem)}"


@functools.lru_cache(maxsize=4096)
def of_folder(folder: str) -> tuple[str, bool, str]:
    """The side that a path speaks of, whether it can mean nothing else, and the part of it that must match."""
    side, is_certain, rest = "", False, []
    for part in folder.split("/"):
        words = set(splits.words(re.sub(r"(?i)x[2348]$", "", part)))
        if (found := _side(words))[0]:
            side, is_certain = found
        elif (words and not splits.role(part)) or part.isdigit():
            rest.append(part)
    return side, is_certain, "/".join(rest)


def _side(words: set[str]) -> tuple[str, bool]:
    """`noisy_images` is an input and `clean_images` a target, but only `labels` and the like settle it."""
    if words & {*_TARGET, *_MAYBE_TARGET}:
        return "target", bool(words & set(_TARGET))
    return "input" if words & _ALL else "", False


def _both_marks(tree: Tree, data: Data) -> tuple[str, str]:
    if data.input and data.label:
        return data.input, data.label
    folders = _two_folders(tree)
    given = [one for one in folders if _tokens(one) == _tokens(data.input or data.label or "")]
    if len(folders) == 2 and given:
        (other,) = set(folders) - {given[0]} or given
        return (given[0], other) if data.input else (other, given[0])
    if len(folders) == 2 and not (data.input or data.label):
        for first, second in (folders, folders[::-1]):
            ours, theirs = of_folder(first)[0], of_folder(second)[0]
            is_negation = re.fullmatch(rf"(no|de|without){re.escape(_joined(first))}", _joined(second))
            if is_negation or (ours != theirs and (ours == "input" or theirs == "target")):
                return first, second
    raise InputError(
        f"Which images in {tree.shown} are the inputs ({some(folders or tree.pictures)})? Give the folder's name, "
        "or a word in the files' names, in data.input, and the targets' in data.label."
    )


def _two_folders(tree: Tree) -> list[str]:
    """The names at the first depth that has exactly two, apart from splits."""
    paths = {name.rpartition("/")[0] for name in tree.pictures}
    levels = {(at, part) for path in paths for at, part in enumerate(path.split("/")) if part}
    for depth in sorted({at for at, _ in levels}):
        if len(found := sorted(part for at, part in levels if at == depth and not splits.is_plain(part))) == 2:
            return found
    return []


def _folder_and_stem(name: str) -> tuple[str, str]:
    folder, _, base = name.rpartition("/")
    return folder, base.rpartition(".")[0] or base


def _tokens(part: str) -> list[str]:
    return re.findall(r"[^\W\d_]+|\d+", text.clean(part).casefold())


def _joined(part: str) -> str:
    return "".join(_tokens(part))


def _without(tokens: list[str], mark: list[str]) -> list[str]:
    starts = (at for at in range(len(tokens)) if tokens[at : at + len(mark)] == mark)
    return tokens if (at := next(starts, None)) is None else tokens[:at] + tokens[at + len(mark) :]
