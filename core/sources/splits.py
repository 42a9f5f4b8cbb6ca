"""Which split a name stands for."""

import functools
import re
from collections.abc import Iterable

_WORDS = {
    "train": ("train", "training", "trainset", "trainingset", "traindata"),
    "eval": ("eval", "evaluation", "val", "valid", "validate", "validation", "dev", "valset", "validset"),
    "test": ("test", "testing", "testset", "testdata", "t10k"),
}
_ROLES = {word: name for name, words in _WORDS.items() for word in words}
ORDER = tuple(_WORDS)


def words(name: str) -> list[str]:
    return re.findall(r"t10k|[^\W\d_]+", re.sub(r"([a-z])([A-Z][a-z])", r"\1 \2", name).lower())


@functools.lru_cache(maxsize=4096)
def role(name: str) -> str:
    """train, eval or test for names such as Train, seg_test or val2017; else empty."""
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
