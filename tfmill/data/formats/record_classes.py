"""From the labels in other people's records to classes: which records have one, and what each class is called."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from tfmill.base import InputError, counted, some, text
from tfmill.data.formats.base import Data, Scan, Tree
from tfmill.data.formats.evidence import labels
from tfmill.store.plan import LeftOut

_NAMES_FILE = re.compile(r"(.*\.)?(labels|classes|class_?names|label_names)\.txt", re.IGNORECASE)


def labelled(scan: Scan, found: list[str], ids: Sequence[list[Any]], names: Sequence[str]) -> list[int]:
    """The places of the records that have a label. The others are left out."""
    none = {"", labels.no_label(found)}
    has_label = [
        label not in none and (number != [-1] or label == "-1") for label, number in zip(found, ids, strict=True)
    ]
    files_of = [item.source.rpartition("#")[0] for item in scan.items]
    sizes, lacking_one = (
        Counter(files_of),
        Counter(file for file, has in zip(files_of, has_label, strict=True) if not has),
    )
    if found and not any(has_label):
        raise InputError(f"None of the records in {some(names)} has a label.")
    for file, count in lacking_one.items():
        reason = f"{counted(count, 'records have')} no label, or the label -1"
        scan.parts_left_out.append(LeftOut(path=file, files=int(count == sizes[file]), reason=reason))
    return [at for at, has in enumerate(has_label) if has]


def named(tree: Tree, data: Data, found: list[str], ids: Sequence[list[Any]], scan: Scan) -> list[str]:
    """Ids take their names from a file beside the shards. Two ids that share a name stay two classes."""
    numbers = [str(one[0]) if len(one) == 1 and isinstance(one[0], int) else "" for one in ids]
    if all(map(str.isdecimal, found)) and (names := _names_beside(tree, data, set(map(int, found)), scan)):
        numbers, found = found, [names[int(number)] for number in found]
        scan.aliases = dict(zip(found, numbers, strict=True))
        scan.classes = [name for name in names.values() if name in scan.aliases]
    by_name: dict[str, set[str]] = defaultdict(set)
    for name, number in zip(found, numbers, strict=True):
        by_name[name] |= {number} - {""}
    if shared := sorted(name for name, own in by_name.items() if len(own) > 1):
        scan.notes.append(f"Several ids share the name {some(shared)}, so the id is added to it.")
        scan.classes, scan.aliases = [], {}
    return [f"{name} ({n})" if len(by_name[name]) > 1 else name for name, n in zip(found, numbers, strict=True)]


def _names_beside(tree: Tree, data: Data, ids: set[int], scan: Scan) -> dict[int, str]:
    """From lines such as `daisy`, counted from 0 or from 1, or `0:daisy`."""
    found = [name for name in tree.names if _NAMES_FILE.fullmatch(name.rpartition("/")[2])]
    found = [name for name in found if f"{data.label or 'label'}.labels" in name] or found
    if len(found) != 1 or not ids:
        return {}
    decoded = text.decoded(tree.path(found[0]), data.encoding)
    lines = [text.clean(line).strip() for line in decoded.text.split("\n") if line.strip()]
    if all(numbered := [re.fullmatch(r"(\d+)\s*[:,\t ]\s*(.+)", line) for line in lines]):
        names = {int(match[1]): match[2] for match in numbered if match}
    else:
        names = dict(enumerate(lines, start=int(min(ids) > 0 and max(ids) == len(lines))))
    if missing := sorted(ids - names.keys()):
        raise InputError(f"{tree.file(found[0])} names {counted(len(names), 'classes')}, and none for id {missing[0]}.")
    if decoded.is_guess:
        shown = next(line for line in lines if not line.isascii())
        scan.notes.append(
            f"{found[0]} is not Unicode, and as Windows-1252 it has {shown!r}; data.encoding names another."
        )
    scan.used.add(found[0])
    scan.labels_from += f", named by {found[0]}"
    return dict(sorted(names.items()))


def in_order_of_ids(names: Sequence[str], ids: Sequence[list[Any]]) -> list[str]:
    known = {name: one[0] for name, one in zip(names, ids, strict=True) if len(one) == 1 and isinstance(one[0], int)}
    is_whole = len(set(known.values())) == len(known) == len(set(names))
    return sorted(known, key=known.__getitem__) if is_whole else []
