"""Compares the paths in annotation files, which are often another machine's, with the names in the tree.

Each format has its own rule for what a path starts from. These are the steps that the rules share.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

from tfmill.base import text
from tfmill.data.formats import splits
from tfmill.data.formats.file_names import folder_of
from tfmill.data.formats.tree import Tree


def folded(path: str) -> str:
    """Returns a path in lower case and with forward slashes."""
    return text.normalize_name(path).casefold().replace("\\", "/")


def endings(path: str) -> list[str]:
    """Returns `["a/b/c", "b/c", "c"]` for `a/b/c`."""
    parts = path.split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]


def by_ending(names: Iterable[str], spelling: Callable[[str], str] = text.normalize_name) -> dict[str, list[str]]:
    """Returns the names by each of the `endings` of their spelling."""
    index = defaultdict(list)
    for name in names:
        for ending in endings(spelling(name)):
            index[ending].append(name)
    return index


def stated_role(folders: Sequence[str]) -> str:
    """Returns the role of the innermost of these folders that is a word for a split, or ""."""
    return next((splits.role(folder) for folder in reversed(folders) if splits.is_split_word(folder)), "")


def may_have_role(tree: Tree, name: str, role: str) -> bool:
    """Returns whether a file may be meant for this role. One in another split's folder is another file."""
    return not role or tree.roles.of(folder_of(name)) in ("", role)
