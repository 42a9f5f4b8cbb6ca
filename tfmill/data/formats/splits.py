"""Which split a name stands for."""

import functools
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable

_WORDS = {
    "train": ("train", "training", "trainset", "trainingset", "traindata"),
    "eval": ("eval", "evaluation", "val", "valid", "validate", "validation", "dev", "valset", "validset"),
    "test": ("test", "testing", "testset", "testdata", "t10k"),
}
_ROLES = {word: name for name, words in _WORDS.items() for word in words}
ORDER = tuple(_WORDS)
# They say what a split consists of or which edition it is, so test_images is still the test split.
_NEUTRAL = frozenset(
    """
    set sets data dataset split part shard batch fold of list lists file files images image imgs img photos pictures
    audio clips wav wavs label labels annotation annotations manifest meta metadata gt ground truth groundtruth
    input inputs target targets final full public private holdout clean other new v a b x y""".split()
)
_ZEROS = str.maketrans("123456789", "0" * 9)
_ENDING = re.compile(r"\.(csv|tsv|txt|jsonl?|ndjson|xls[xmb]?|ods|parquet|np[yz]|tfrec\w*|records?|gz)\b.*", re.I)


def words(name: str) -> list[str]:
    return re.findall(r"t10k|[^\W\d_]+", re.sub(r"([a-z])([A-Z][a-z]|[A-Z]$)", r"\1 \2", name).lower())


def vocabulary(names: Iterable[str]) -> str:
    """The names with every digit as 0, each once. Searching this is quick, since most names differ by number alone."""
    return "\n".join(set("\n".join(names).translate(_ZEROS).split("\n")))


@functools.lru_cache(maxsize=4096)
def role(name: str) -> str:
    """train, eval or test, for a name that is known to be a split's, such as PublicTest or x_train; else empty."""
    name = unicodedata.normalize("NFKC", name)
    found = {_ROLES[word] for word in words(name) + re.findall("[a-z]+", name.lower()) if word in _ROLES}
    return found.pop() if len(found) == 1 else ""


def is_plain(name: str) -> bool:
    """Whether the name is a split's and nothing more."""
    return name.strip().lower() in _ROLES


def settle(roles: Iterable[str]) -> dict[str, str]:
    """The split for each role that the data has. Empty means that a hash of the content decides."""
    found = set(roles)
    if found <= {"", "train"}:
        return dict.fromkeys(found, "")
    return {"": "train", "train": "train", "eval": "eval", "test": "test" if "eval" in found else "eval"}


class Roles:
    """The splits that a data set's folders and files stand for. `test` and `val2017` are splits; `test_rig` is none.

    A longer name needs company: a twin, as seg_test has in seg_train, or a training split beside it and the split's
    word at its end.
    """

    def __init__(self, paths: Iterable[str]) -> None:
        beside: dict[str, set[str]] = defaultdict(set)
        for path in paths:
            while path:
                path, _, name = path.rpartition("/")
                if role(name):
                    beside[path].add(name)
        twins = defaultdict(set)
        for name in set().union(*beside.values()):
            twins[_rest(name)].add(role(name))
        self._roles: dict[str, str] = {}
        self.doubted: list[str] = []  # beside a training split, and taken for none
        for parent, names in beside.items():
            has_train = "train" in map(role, names)
            sure = {name for name in names if not _rest(name) or {"train"} < twins[_rest(name)]}
            sure |= {name for name in names if has_train and role(name) != "train" and _ends_in_split(name)}
            sure |= {name for name in names if role(name) == "train" and any(role(one) != "train" for one in sure)}
            self._roles |= {f"{parent}/{name}".lstrip("/"): role(name) for name in sure}
            self.doubted += sorted(name for name in names - sure if has_train and role(name) != "train")

    def own(self, path: str) -> str:
        """Of the path's last part."""
        return self._roles.get(path, "")

    def of(self, path: str, but: str = "") -> str:
        """Of the path's first part that has one. A part called `but`, such as the class train, has none."""
        parts = path.split("/") if self._roles else []
        each = (self.own("/".join(parts[: at + 1])) for at, part in enumerate(parts) if part != but)
        return next(filter(None, each), "")


def _meaningful(name: str) -> list[str]:
    stem = _ENDING.sub("", unicodedata.normalize("NFKC", name))
    whole = re.findall("[a-z]+", stem.lower())  # TrainSet, and tRain
    return [word for word in (words(stem) if set(words(stem)) & set(_ROLES) else whole) if word not in _NEUTRAL]


def _rest(name: str) -> tuple[str, ...]:
    return tuple(word for word in _meaningful(name) if word not in _ROLES)


def _ends_in_split(name: str) -> bool:
    return not set(_meaningful(name)[-1:]).isdisjoint(_ROLES)
