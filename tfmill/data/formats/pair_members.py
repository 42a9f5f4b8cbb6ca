"""Which images are inputs and which are targets: by the usual words, or by those that the recipe names."""

import functools
import itertools
import re
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from tfmill.base import InputError, short_list, text
from tfmill.data.formats import splits
from tfmill.data.formats.base import Data, Tree
from tfmill.data.formats.file_names import base_name, folder_of, folders_of, without_suffix

_INPUT_WORDS = frozenset("input inputs images image imgs lr lq source degraded".split())
_TARGET_WORDS = frozenset("target targets label labels gt groundtruth truth hr hq".split())
# These could also be the names of two classes, so there the files must match as well.
_MAYBE_INPUT_WORDS = frozenset("noisy noise low blur blurry blurred hazy rainy x".split())
_MAYBE_TARGET_WORDS = frozenset("clean high sharp clear original y".split())
_LETTERS = frozenset("xy")  # they count only in a folder's name
_ANY_TARGET_WORDS = _TARGET_WORDS | _MAYBE_TARGET_WORDS
_ALL_WORDS = _INPUT_WORDS | _MAYBE_INPUT_WORDS | _ANY_TARGET_WORDS
RESTORATION_WORDS = (_MAYBE_INPUT_WORDS | _MAYBE_TARGET_WORDS | {"lr", "lq", "hr", "hq", "degraded"}) - _LETTERS

_ANY_WORD = "|".join(sorted(_ALL_WORDS))
_MARKERS = re.compile(rf"^({_ANY_WORD})[-_ .]|[-_ .]({_ANY_WORD})$|( x |x)[2348]$")
_TARGET_IN_NAME = re.compile(rf"(?<![a-z])({'|'.join(sorted(_ANY_TARGET_WORDS - _LETTERS))})(?![a-z])", re.IGNORECASE)
_SCALE_SUFFIX = re.compile(r"x[2348]$", re.IGNORECASE)


class PairMember(NamedTuple):
    """An image that is the input or the target of a pair."""

    name: str
    kind: str  # "input" or "target"
    role: str
    key: str  # what it has in common with its partner
    is_certain: bool  # whether the word that gave its kind can mean nothing else


class FolderKind(NamedTuple):
    """What a folder's path says about the images in it."""

    kind: str  # "input", "target" or ""
    is_certain: bool  # whether the word that gave the kind can mean nothing else
    key: str  # the parts of the path that a partner's folder must have too


def by_folders(tree: Tree) -> list[PairMember]:
    """Finds members by their folders, as in input/1.png and target/1.png. Returns none if no folder holds targets."""
    if not any(of_folder(folder_of(name)).kind == "target" for name in tree.names):
        return []
    members = []
    for name in tree.images:
        folder = folder_of(name)
        kind, is_certain, folder_key = of_folder(folder)
        if kind:
            key = text.normalize_name(f"{folder_key}/{_stem(name)}").casefold()
            members.append(PairMember(name, kind, tree.roles.of(folder), key, is_certain))
    return members


def by_file_names(tree: Tree) -> list[PairMember]:
    """Finds members by their own names, as in 1_LR.png and 1_HR.png. Beside 1_gt.png, the input needs no word."""
    if not _TARGET_IN_NAME.search(splits.vocabulary(map(base_name, tree.names))):
        return []
    members = []
    for name in tree.images:
        folder = folder_of(name)
        tokens = _tokens(_stem(name))
        kind, is_certain = _kind_of(set(tokens) - _LETTERS)
        stem_key = " ".join(token for token in tokens if token not in _ALL_WORDS)
        members.append(PairMember(name, kind or "input", tree.roles.of(folder), f"{folder}/{stem_key}", is_certain))
    return members


def by_recipe(tree: Tree, data: Data) -> list[PairMember]:
    """Finds members by data.input and data.label, which name a folder or a word in the files' names.

    Of two folders, it is enough to name one.

    Raises:
        InputError: If it is unclear which images are the inputs, or no image has one of the names.
    """
    input_marker, target_marker = _input_and_target_markers(tree, data)
    markers = {"input": _tokens(input_marker), "target": _tokens(target_marker)}
    members = []
    for name in tree.images:
        if match := _match_markers(name, markers):
            kind, key = match
            members.append(PairMember(name, kind, tree.roles.of(folder_of(name)), key, is_certain=True))
    for kind, marker in markers.items():
        if not any(member.kind == kind for member in members):
            raise InputError(f"No image in {tree.shown} has {' '.join(marker)} in its path, to mark the {kind}s.")
    return members


def has_marker(name: str, marker: str) -> bool:
    """Returns whether a folder or the name of a file has the words of a setting such as data.label."""
    return _match_markers(name, {"marked": _tokens(marker)}) is not None


def own_markers(name: str, others: Iterable[str]) -> list[str]:
    """Returns the folders and words in a file's path that mark none of the other files, and no split."""
    words = [word for word in re.findall(r"[^\W_]+", _stem(name)) if not word.isdecimal()]
    letters = [re.sub(r"\d+", "", word) for word in words]
    markers = dict.fromkeys([*reversed(folders_of(name)), *letters, *words])
    others = list(others)
    return [
        marker
        for marker in markers
        if has_marker(name, marker)
        and not splits.is_split_word(marker)
        and not any(has_marker(other, marker) for other in others)
    ]


def without_markers(key: str) -> str:
    """Returns a member's key without affixes such as _noisy or x2."""
    folder, _, stem = key.rpartition("/")
    return f"{folder}/{_MARKERS.sub('', stem)}"


@functools.lru_cache(maxsize=4096)
def of_folder(folder: str) -> FolderKind:
    """Reads a folder's path. Its innermost part with a word for inputs or targets decides."""
    kind = ""
    is_certain = False
    key_parts = []
    for part in folder.split("/"):
        words = set(splits.words(_SCALE_SUFFIX.sub("", part)))
        if words & _ALL_WORDS:
            kind, is_certain = _kind_of(words)
        elif (words and not splits.role(part)) or part.isdigit():
            key_parts.append(part)
    return FolderKind(kind, is_certain, "/".join(key_parts))


def _kind_of(words: set[str]) -> tuple[str, bool]:
    """`noisy_images` is an input and `clean_images` a target, but only `labels` and the like are certain."""
    if words & _ANY_TARGET_WORDS:
        return "target", bool(words & _TARGET_WORDS)
    if words & _ALL_WORDS:
        return "input", False
    return "", False


def _match_markers(name: str, markers: dict[str, list[str]]) -> tuple[str, str] | None:
    """Returns the kind and the key of an image whose path has a marker. A folder named just that comes first."""
    longest_first = sorted(markers, key=lambda kind: -len(markers[kind]))  # no_rain before rain
    parts = [_tokens(part) for part in (*folder_of(name).split("/"), _stem(name))]
    exact = (kind for part in parts[:-1] for kind in markers if part == markers[kind])
    partial = (kind for part in parts for kind in longest_first if _remove(part, markers[kind]) != part)
    matched_kind = next(exact, None) or next(partial, None)
    if not matched_kind:
        return None
    for kind in longest_first:
        parts = [_remove(part, markers[kind]) for part in parts]
    *folders, stem = (" ".join(part) for part in parts)
    folder_key = "/".join(folder for folder in folders if folder and not splits.role(folder))
    return matched_kind, f"{folder_key}/{stem}"


def _input_and_target_markers(tree: Tree, data: Data) -> tuple[str, str]:
    if data.input and data.label:
        return data.input, data.label
    folders = _two_folders(tree)
    setting = data.input or data.label or ""
    for first, second in itertools.permutations(folders, 2):
        if _tokens(first) == _tokens(setting):
            return (first, second) if data.input else (second, first)
    if not setting:
        for first, second in itertools.permutations(folders, 2):
            if _is_input_of(first, second):
                return first, second
    raise InputError(
        f"Which images in {tree.shown} are the inputs ({short_list(folders or tree.images)})? Give the folder's name, "
        "or a word in the files' names, in data.input, and the targets' in data.label."
    )


def _is_input_of(first: str, second: str) -> bool:
    """The first folder holds the inputs if the second negates it, as no_rain does, or only one has a usual word."""
    first_word = "".join(_tokens(first))
    second_word = "".join(_tokens(second))
    if second_word in (f"no{first_word}", f"de{first_word}", f"without{first_word}"):
        return True
    first_kind = of_folder(first).kind
    second_kind = of_folder(second).kind
    return first_kind != second_kind and (first_kind == "input" or second_kind == "target")


def _two_folders(tree: Tree) -> list[str]:
    """Returns the folders' names at the first depth that has exactly two, apart from splits."""
    names_by_depth = defaultdict(set)
    for image in tree.images:
        for depth, folder in enumerate(folders_of(image)):
            names_by_depth[depth].add(folder)
    for depth in sorted(names_by_depth):
        names = sorted(name for name in names_by_depth[depth] if name and not splits.is_split_word(name))
        if len(names) == 2:
            return names
    return []


def _stem(name: str) -> str:
    return without_suffix(base_name(name))


def _tokens(part: str) -> list[str]:
    return re.findall(r"[^\W\d_]+|\d+", text.normalize_name(part).casefold())


def _remove(tokens: list[str], marker: list[str]) -> list[str]:
    """Returns the tokens without the first run that equals the marker."""
    for start in range(len(tokens)):
        end = start + len(marker)
        if tokens[start:end] == marker:
            return tokens[:start] + tokens[end:]
    return tokens
