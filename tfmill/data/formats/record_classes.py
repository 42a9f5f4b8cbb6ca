"""From the labels in other programs' TFRecords to classes: which records have one, and what each class is called.

`ids` are each record's values of the feature with the class id, which may be missing.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from tfmill.base import InputError, counted, short_list, text
from tfmill.data.formats import missing_labels
from tfmill.data.formats.base import Data, Scan, Tree
from tfmill.data.formats.file_names import base_name
from tfmill.store.plan import LeftOut

_NAMES_FILE = re.compile(r"(.*\.)?(labels|classes|class_?names|label_names)\.txt", re.IGNORECASE)
_NUMBERED_LINE = re.compile(r"(\d+)\s*[:,\t ]\s*(.+)")


def labelled_rows(
    scan: Scan, labels: list[str], ids: Sequence[list[Any]], shard_names: Sequence[str], data: Data
) -> list[int]:
    """Returns the indices of the scan's items that have a label, and notes the others as left out.

    Raises:
        InputError: If no record has a label.
    """
    shards = [item.source.rpartition("#")[0] for item in scan.items]
    missing = {"", "-1"} if missing_labels.leaves_out_minus_one(labels, shards, short_list(shard_names), data) else {""}
    rows = []
    shard_sizes: Counter[str] = Counter()
    unlabelled_counts: Counter[str] = Counter()
    for row, (shard, label, class_id) in enumerate(zip(shards, labels, ids, strict=True)):
        shard_sizes[shard] += 1
        if label in missing or (class_id == [-1] and label != "-1"):
            unlabelled_counts[shard] += 1
        else:
            rows.append(row)
    if labels and not rows:
        raise InputError(f"None of the records in {short_list(shard_names)} has a label.")
    for shard, count in unlabelled_counts.items():
        reason = f"{counted(count, 'records have')} no label, or the label -1"
        is_whole_shard = count == shard_sizes[shard]
        scan.parts_left_out.append(LeftOut(path=shard, files=int(is_whole_shard), reason=reason))
    return rows


def class_names(tree: Tree, data: Data, labels: list[str], ids: Sequence[list[Any]], scan: Scan) -> list[str]:
    """Returns each record's class name.

    Labels that are ids take their names from a file beside the shards. Two ids that share a name stay two classes.
    """
    id_texts = [str(values[0]) if _is_one_id(values) else "" for values in ids]
    name_by_id = {}
    if all(map(str.isdecimal, labels)):
        name_by_id = _read_names_file(tree, data, set(map(int, labels)), scan)
    if name_by_id:
        id_texts = labels
        labels = [name_by_id[int(class_id)] for class_id in id_texts]
        scan.aliases = dict(zip(labels, id_texts, strict=True))
        scan.classes = [name for name in name_by_id.values() if name in scan.aliases]
    ids_by_name = defaultdict(set)
    for name, class_id in zip(labels, id_texts, strict=True):
        if class_id:
            ids_by_name[name].add(class_id)
    shared = {name for name, class_ids in ids_by_name.items() if len(class_ids) > 1}
    if shared:
        scan.notes.append(f"Several ids share the name {short_list(sorted(shared))}, so the id is added to it.")
        scan.classes = []
        scan.aliases = {}
    return [f"{name} ({class_id})" if name in shared else name for name, class_id in zip(labels, id_texts, strict=True)]


def in_order_of_ids(names: Sequence[str], ids: Sequence[list[Any]]) -> list[str]:
    """Returns the distinct class names ordered by id, or nothing unless each has an id of its own."""
    id_by_name = {name: values[0] for name, values in zip(names, ids, strict=True) if _is_one_id(values)}
    is_one_to_one = len(set(id_by_name.values())) == len(id_by_name) == len(set(names))
    return sorted(id_by_name, key=id_by_name.__getitem__) if is_one_to_one else []


def _is_one_id(values: list[Any]) -> bool:
    return len(values) == 1 and isinstance(values[0], int)


def _read_names_file(tree: Tree, data: Data, ids: set[int], scan: Scan) -> dict[int, str]:
    """Returns the class names by id, or nothing unless exactly one file such as labels.txt fits."""
    candidates = [name for name in tree.names if _NAMES_FILE.fullmatch(base_name(name))]
    candidates = [name for name in candidates if f"{data.label or 'label'}.labels" in name] or candidates
    if len(candidates) != 1 or not ids:
        return {}
    file = candidates[0]
    content = text.read_text(tree.path(file), data.encoding)
    lines = [text.normalize_name(line).strip() for line in content.split("\n") if line.strip()]
    names = _parse_names(lines, ids)
    if missing := ids - names.keys():
        raise InputError(f"{tree.file(file)} names {counted(len(names), 'classes')}, and none for id {min(missing)}.")
    scan.used.add(file)
    scan.labels_from += f", named by {file}"
    return dict(sorted(names.items()))


def _parse_names(lines: list[str], ids: set[int]) -> dict[int, str]:
    """Reads lines such as `0:daisy`, or such as `daisy`, counted from 0 or from 1."""
    matches = [_NUMBERED_LINE.fullmatch(line) for line in lines]
    if all(matches):
        return {int(match[1]): match[2] for match in matches if match}
    counts_from_one = min(ids) > 0 and max(ids) == len(lines)
    return dict(enumerate(lines, start=1 if counts_from_one else 0))
