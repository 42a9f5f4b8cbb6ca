"""Finds what the data itself says belongs together: a patient's scans, a speaker's clips, a recording, a fold.

Each group stays in one split. A model that is scored on a patient whom it was trained on can be right by recognizing
the patient.
"""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath

from tfmill.base import InputError, short_list, text
from tfmill.data.formats import holdout, item_values, splits
from tfmill.data.formats.annotations import Annotation
from tfmill.data.formats.base import Data, Scan, Tree
from tfmill.data.formats.exports import roboflow_names
from tfmill.data.formats.item_values import Column
from tfmill.data.formats.tables.sheet import title_key

_ID_WORDS = "id|uid|no|nr|num|number|name|code"
# The widest first: a person has several recordings. The odd ones are Common Voice's, UrbanSound8K's and ESC-50's.
_IDENTITY_NOUNS = (
    "patient|subject|participant",
    "speaker|spk|spkr|clientid",
    "recording|fsid|srcfile|lesionid",
)
_FOLD_NOUNS = "fold|kfold|cvfold"
_FOLD_NAME = re.compile(r"\D*\d+|[A-Za-z]")  # a column `fold` of yes and no, or of proteins' shapes, is something else
# Audio corpora that have the group in each file's name: their annotation, what the group is, and the pattern.
_FILE_NAME_PATTERNS = (
    (Annotation.TEXT, "speaker", r"([1-9]\d*)-\d+-\d{4}"),  # LibriSpeech
    (Annotation.CLASS, "speaker", r"([0-9a-f]{8})_nohash_\d+"),  # Speech Commands
    (Annotation.CLASS, "recording", r"[1-5]-(\d+)-[A-Z](?:-\d+)?"),  # ESC-50
)
_SEGMENT_NAME = re.compile(r"(.+)#[\d.e-]+\+[\d.e-]+")  # FILE#START+LENGTH; a shard's FILE#ROW is no segment
_UNKNOWN_VALUES = frozenset(["", "-", "-1", "?", "na", "n/a", "nan", "none", "null", "unknown"])


def assign(scan: Scan, tree: Tree, data: Data, is_span: bool) -> str:
    """Gives the scan's items their groups, and their splits if data.split_by or cross-validation folds say so.

    `folder` or a regular expression in data.group_by is left to the conversion.

    Args:
        scan: The scan, whose items are changed.
        tree: The data set's files.
        data: The recipe's `data` section.
        is_span: Whether the tree is one span of a larger data set.

    Returns:
        What the items are grouped by, for the plan, or "" if there are no groups.

    Raises:
        InputError: If data.holdout does not fit the data, or holding out folds would leave a class in one split only.
    """
    if not scan.items:
        return ""
    if data.ignores_groups:
        groups = None
    elif data.group_by:
        groups = _named_groups(scan, tree, data, data.group_by)
    else:
        groups = next(_identities(scan, tree, data, is_span), None)

    may_use_folds = not (data.group_by or data.split_by or data.holdout or any(item.split for item in scan.items))
    folds = _folds(scan, tree, data, is_span) if may_use_folds else None
    if folds and not is_span and (not groups or _each_group_in_one_fold(groups.values, folds.values)):
        _hold_out_folds(folds, scan, data.eval_share)
    else:
        groups = groups or folds
    holdout.apply(scan, tree, data, is_span)
    return _apply(groups, scan)


def is_group_title(title: str) -> bool:
    """Returns whether a column of this title names a patient, a speaker, a recording or a fold."""
    return any(_title_identifies(nouns, title) for nouns in (*_IDENTITY_NOUNS, _FOLD_NOUNS))


def _named_groups(scan: Scan, tree: Tree, data: Data, setting: str) -> Column:
    """The groups of data.group_by. They are all empty if it is to be searched for in the paths."""
    if column := item_values.named_column(scan, tree, data, setting):
        return _without_unknown(column)._replace(title=setting)
    is_for_reader = item_values.is_plain_name(setting)  # a format may know its speakers without any column
    return Column(setting, [item.group if is_for_reader else "" for item in scan.items])


def _identities(scan: Scan, tree: Tree, data: Data, is_span: bool) -> Iterator[Column]:
    """Yields the groupings that the data has, the best first."""
    stated = [item.group for item in scan.items]
    for nouns in _IDENTITY_NOUNS:
        column = _column_for(nouns, scan, tree, data, is_span)
        if column and (not any(stated) or column.values == stated):
            yield column
    if any(stated) and (is_span or _is_informative(stated)):
        yield Column("the data's own groups", stated)
    if item_values.is_audio(scan):
        candidates = [*_from_file_names(scan), _by_recording(scan)]
        yield from (column for column in candidates if _is_informative(column.values))
    copies = roboflow_names.source_images(scan.items, scan.annotation)
    if any(copies) and (is_span or _is_informative(copies)):
        yield Column("the source image in Roboflow's file names", copies)


def _folds(scan: Scan, tree: Tree, data: Data, is_span: bool) -> Column | None:
    column = _column_for(_FOLD_NOUNS, scan, tree, data, is_span)
    names = set(column.values) - {""} if column else set()
    return column if all(_FOLD_NAME.fullmatch(name) or splits.is_split_word(name) for name in names) else None


def _column_for(nouns: str, scan: Scan, tree: Tree, data: Data, is_span: bool) -> Column | None:
    column = item_values.further_column(scan, tree, data, lambda title: _title_identifies(nouns, title))
    if not column:
        return None
    column = _without_unknown(column)
    return column if is_span or _is_informative(column.values) else None  # other spans may have the same values


def _title_identifies(nouns: str, title: str) -> bool:
    """Patient ID and anon_patient_id identify a patient, and Patient Age does not."""
    is_whole_title = re.fullmatch(f"(id)?({nouns})({_ID_WORDS})?", title_key(title))
    ends_title = re.search(f" ({nouns}) ({_ID_WORDS})$", " ".join(splits.words(title)))
    return bool(is_whole_title or ends_title)


def _from_file_names(scan: Scan) -> Iterator[Column]:
    for annotation, noun, pattern in _FILE_NAME_PATTERNS:
        if annotation != scan.annotation:
            continue
        matches = (re.fullmatch(pattern, PurePosixPath(item.source).stem) for item in scan.items)
        values = [match[1] if match else "" for match in matches]
        if 2 * values.count("") < len(values):
            yield Column(f"the {noun} in each file's name", values)


def _by_recording(scan: Scan) -> Column:
    matches = (_SEGMENT_NAME.fullmatch(item.source) for item in scan.items)
    return Column("the recording", [match[1] if match else "" for match in matches])


def _without_unknown(column: Column) -> Column:
    return column._replace(values=["" if value.lower() in _UNKNOWN_VALUES else value for value in column.values])


def _is_informative(values: list[str]) -> bool:
    """A grouping says nothing if every item has its own value, or all have the same."""
    known = list(filter(None, values))
    return 1 < len(set(known)) < len(known)


def _each_group_in_one_fold(groups: list[str], folds: list[str]) -> bool:
    pairs = {(group, fold) for group, fold in zip(groups, folds, strict=True) if group}
    return len(pairs) == len({group for group, _ in pairs})


def _apply(groups: Column | None, scan: Scan) -> str:
    groups = groups or Column("", [""] * len(scan.items))
    scan.items[:] = [
        item if item.group == group else item._replace(group=group)
        for item, group in zip(scan.items, groups.values, strict=True)
    ]
    scan.used.update(groups.tables)
    return groups.title


def _hold_out_folds(folds: Column, scan: Scan, fraction: float) -> None:
    """Holds out the first folds, so that they stay held out as further folds arrive. One called train is never."""
    names = sorted(set(folds.values) - {""}, key=text.natural_sort_key)
    if all(map(splits.is_split_word, names)):
        roles = {name: splits.role(name) for name in names}
    else:
        count = min(len(names) - 1, max(1, round(fraction * len(names))))
        roles = dict.fromkeys(names[:count], "eval")
    split_of = splits.split_by_role(["", *roles.values()])
    scan.items[:] = [
        item._replace(split=split_of[roles.get(fold, "")]) for item, fold in zip(scan.items, folds.values, strict=True)
    ]
    scan.used.update(folds.tables)
    held_out = [name for name, role in roles.items() if role != "train"]
    scan.splits_from = f"the column {folds.title}, with {short_list(held_out)} held out"
    if scan.annotation != Annotation.CLASS:
        return
    train_classes = {item.label for item in scan.items if item.split == "train"}
    held_out_classes = {item.label for item in scan.items if item.split != "train"}
    if held_out_classes - train_classes or len(held_out_classes) < min(2, len(train_classes)):
        raise InputError(
            f"The splits are {scan.splits_from}, and then some classes lie in one split only. Choose other folds with "
            "data.split_by and data.holdout, or ignore the folds with data.split_by=none."
        )
