"""Which split a folder's, a table's or an array's name stands for.

A *role* is the split as the data names it: "train", "eval", "test", or "" if the data does not say. `split_by_role`
turns roles into the splits that are stored. The two differ where, for example, a lone test set serves for evaluation.
"""

import functools
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable

_WORDS_BY_ROLE = {
    "train": ("train", "training", "trainset", "trainingset", "traindata"),
    "eval": ("eval", "evaluation", "val", "valid", "validate", "validation", "dev", "valset", "validset"),
    "test": ("test", "testing", "testset", "testdata", "t10k"),
}
_ROLE_BY_WORD = {word: name for name, words in _WORDS_BY_ROLE.items() for word in words}
ORDER = tuple(_WORDS_BY_ROLE)
# They say what a split consists of or which edition it is, so test_images is still the test split.
_NEUTRAL_WORDS = frozenset(
    """
    set sets data dataset split part shard batch fold of list lists file files images image imgs img photos pictures
    audio clips wav wavs label labels annotation annotations manifest meta metadata gt ground truth groundtruth
    input inputs target targets final full public private holdout clean other new v a b x y""".split()
)
_FUSED_WORD = re.compile("|".join(sorted(_ROLE_BY_WORD, key=len, reverse=True)))  # as in an4test and trainmic
_DIGITS_TO_ZERO = str.maketrans("123456789", "000000000")
_FILE_SUFFIX = re.compile(
    r"-\d+-of-\d+.*|\.(csv|tsv|txt|jsonl?|ndjson|xls[xmb]?|ods|parquet|np[yz]|tfrec\w*|records?|tar|t?gz)\b.*",
    re.IGNORECASE,
)


def words(name: str) -> list[str]:
    """Splits a name into lower-case words, at punctuation, digits and camel case. MNIST's t10k is one word."""
    spaced = re.sub(r"([a-z])([A-Z][a-z]|[A-Z]$)", r"\1 \2", name)
    return re.findall(r"t10k|[^\W\d_]+", spaced.lower())


def vocabulary(names: Iterable[str]) -> str:
    """Returns the names with every digit as 0, each once and on a line of its own.

    Searching this is quick, since most names differ by number alone.
    """
    without_numbers = "\n".join(names).translate(_DIGITS_TO_ZERO)
    return "\n".join(set(without_numbers.split("\n")))


@functools.lru_cache(maxsize=4096)
def role(name: str) -> str:
    """Returns the role of a name that is known to be a split's, such as PublicTest or x_train, or else ""."""
    name = unicodedata.normalize("NFKC", name)
    candidates = words(name) + re.findall("[a-z]+", name.lower())
    roles = {_ROLE_BY_WORD[word] for word in candidates if word in _ROLE_BY_WORD}
    return roles.pop() if len(roles) == 1 else ""


def is_split_word(name: str) -> bool:
    """Returns whether the name is a word for a split and nothing more, such as `val`."""
    return name.strip().lower() in _ROLE_BY_WORD


def may_all_be_splits(names: Collection[str]) -> bool:
    """Returns whether folders that lie side by side could be splits by other names, and not classes.

    They could if they differ only by a word for a split, as an4_clstk and an4test_clstk do, or if each has such a
    word and not all the same. So could `tube` and `test_tube`, which only the user can tell.
    """
    if len(names) < 2:
        return False
    roles = set(map(role, names))
    if "" not in roles and (len(roles) > 1 or not any(map(_qualifier, names))):
        return True
    letters = ["".join(words(name)) for name in names]
    stems = [
        {name, *(name[: word.start()] + name[word.end() :] for word in _FUSED_WORD.finditer(name))} for name in letters
    ]
    return len(set(letters)) > 1 and bool(set.intersection(*stems))


def split_by_role(roles: Iterable[str]) -> dict[str, str]:
    """Returns the split for each of the data's roles. An empty split means that a hash of the content decides."""
    present = set(roles)
    if present <= {"", "train"}:
        return dict.fromkeys(present, "")
    return {"": "train", "train": "train", "eval": "eval", "test": "test" if "eval" in present else "eval"}


class Roles:
    """The splits that a data set's folders and files stand for. `test` and `val2017` are splits; `test_rig` is not.

    A name with other words in it is a split only if it has a counterpart, as seg_test has in seg_train, or if it ends
    in the split's word and lies beside a training split.

    Args:
        paths: The paths to examine. Every folder above them is examined too.

    Attributes:
        rejected: Names with a word for a held-out split that lie beside a training split, and are not taken for one.
    """

    def __init__(self, paths: Iterable[str]) -> None:
        siblings = _candidates_by_parent(paths)
        roles_by_qualifier = defaultdict(set)
        for names in siblings.values():
            for name in names:
                roles_by_qualifier[_qualifier(name)].add(role(name))

        def is_unmistakable(name: str) -> bool:
            has_counterpart = {"train"} < roles_by_qualifier[_qualifier(name)]
            return has_counterpart or not _qualifier(name)

        self._role_by_path: dict[str, str] = {}
        self.rejected: list[str] = []
        for parent, names in siblings.items():
            training = {name for name in names if role(name) == "train"}
            held_out = names - training
            accepted = set(filter(is_unmistakable, names))
            if training:
                accepted.update(filter(_ends_in_split_word, held_out))
                self.rejected += sorted(held_out - accepted)
            if accepted & held_out:
                accepted |= training
            for name in accepted:
                self._role_by_path[f"{parent}/{name}".lstrip("/")] = role(name)

    def of_last_part(self, path: str) -> str:
        """Returns the role of the path's last part, or ""."""
        return self._role_by_path.get(path, "")

    def of(self, path: str, ignore: str = "") -> str:
        """Returns the role of the path's first part that has one, or "".

        Args:
            path: A path relative to the data set's root.
            ignore: A part of this name has no role. Pass the example's label, which may be a class called train.
        """
        if not self._role_by_path:
            return ""
        parts = path.split("/")
        for depth, part in enumerate(parts, 1):
            part_role = self.of_last_part("/".join(parts[:depth]))
            if part_role and part != ignore:
                return part_role
        return ""


def _candidates_by_parent(paths: Iterable[str]) -> dict[str, set[str]]:
    """Returns the parts of the paths that have a word for a split, by the folder that they lie in."""
    siblings = defaultdict(set)
    for path in paths:
        while path:
            path, _, name = path.rpartition("/")
            if role(name):
                siblings[path].add(name)
    return siblings


def _meaningful_words(name: str) -> list[str]:
    stem = _FILE_SUFFIX.sub("", unicodedata.normalize("NFKC", name))
    stem_words = words(stem)
    if _ROLE_BY_WORD.keys().isdisjoint(stem_words):  # camel case splits TrainSet rightly, but not tRain
        stem_words = re.findall("[a-z]+", stem.lower())
    return [word for word in stem_words if word not in _NEUTRAL_WORDS]


def _qualifier(name: str) -> tuple[str, ...]:
    """Returns what the name says besides its split: `("seg",)` for seg_test."""
    return tuple(word for word in _meaningful_words(name) if word not in _ROLE_BY_WORD)


def _ends_in_split_word(name: str) -> bool:
    return any(word in _ROLE_BY_WORD for word in _meaningful_words(name)[-1:])
