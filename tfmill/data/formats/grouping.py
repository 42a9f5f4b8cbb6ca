"""Finds what the data itself says belongs together: a patient's scans, a speaker's clips, a recording, a fold.

Each group stays in one split. A model that is scored on a patient whom it was trained on can be right by recognizing
the patient.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

from tfmill.base import InputError, short_list, text
from tfmill.data.formats import file_names, numbers, splits
from tfmill.data.formats.annotations import Annotation
from tfmill.data.formats.base import Data, Scan, Tree
from tfmill.data.formats.tables import search
from tfmill.data.formats.tables.sheet import title_key
from tfmill.data.formats.tables.table import Table
from tfmill.modalities.audio import audio_codec

_ID_WORDS = "id|uid|no|nr|num|number|name|code"
# The widest first: a person has several recordings. The odd ones are Common Voice's, UrbanSound8K's and ESC-50's.
_IDENTITY_NOUNS = ("patient|subject|participant", "speaker|spk|spkr|clientid", "recording|fsid|srcfile")
_FOLD_NOUNS = "fold|kfold|cvfold"
# Audio corpora that have the group in each file's name: their task, what the group is, and the pattern.
_FILE_NAME_PATTERNS = (
    (Annotation.TEXT, "speaker", r"([1-9]\d*)-\d+-\d{4}"),  # LibriSpeech
    (Annotation.CLASS, "speaker", r"([0-9a-f]{8})_nohash_\d+"),  # Speech Commands
    (Annotation.CLASS, "recording", r"[1-5]-(\d+)-[A-Z](?:-\d+)?"),  # ESC-50
)
_UNKNOWN_VALUES = frozenset(["", "-", "-1", "?", "na", "n/a", "nan", "none", "null", "unknown"])


class _Grouping(NamedTuple):
    title: str
    values: list[str]  # for each item; empty where it is unknown
    tables: Sequence[Table] = ()  # that were read only for it


def assign(scan: Scan, tree: Tree, data: Data, is_span: bool) -> str:
    """Gives the scan's items their groups. If the data has cross-validation folds and no splits, holds some out.

    A regular expression in data.group_by is left to the conversion.

    Args:
        scan: The scan, whose items are changed.
        tree: The data set's files.
        data: The recipe's `data` section.
        is_span: Whether the tree is one span of a larger data set.

    Returns:
        What the items are grouped by, for the plan, or "" if there are no groups.

    Raises:
        InputError: If holding out folds would leave a class in one split only.
    """
    if data.ignores_groups or not scan.items:
        return ""
    if data.group_by:
        if not any(item.group for item in scan.items):
            key = title_key(data.group_by)
            _apply(_find_column(scan, tree, data, lambda title: title_key(title) == key), scan)
        return data.group_by
    identity = next(_identities(scan, tree, data, is_span), None)
    has_splits = any(item.split for item in scan.items)
    folds = None if has_splits else _column_for(_FOLD_NOUNS, scan, tree, data, is_span)
    if folds and not is_span and (not identity or _each_group_in_one_fold(identity.values, folds.values)):
        _hold_out_folds(folds, scan, data.eval_share)
        return _apply(identity, scan)
    return _apply(identity or folds, scan)


def _identities(scan: Scan, tree: Tree, data: Data, is_span: bool) -> Iterator[_Grouping]:
    """Yields the groupings that the data has, the best first."""
    for nouns in _IDENTITY_NOUNS:
        if grouping := _column_for(nouns, scan, tree, data, is_span):
            yield grouping
    if _is_audio(scan):
        candidates = [*_from_file_names(scan), _by_recording(scan)]
        yield from (grouping for grouping in candidates if _is_informative(grouping.values))


def _column_for(nouns: str, scan: Scan, tree: Tree, data: Data, is_span: bool) -> _Grouping | None:
    grouping = _find_column(scan, tree, data, lambda title: _title_identifies(nouns, title))
    if grouping and (is_span or _is_informative(grouping.values)):  # other spans may have the same values
        return grouping
    return None


def _title_identifies(nouns: str, title: str) -> bool:
    """Patient ID and anon_patient_id identify a patient, and Patient Age does not."""
    is_whole_title = re.fullmatch(f"(id)?({nouns})({_ID_WORDS})?", title_key(title))
    ends_title = re.search(f" ({nouns}) ({_ID_WORDS})$", " ".join(splits.words(title)))
    return bool(is_whole_title or ends_title)


def _find_column(scan: Scan, tree: Tree, data: Data, fits: Callable[[str], bool]) -> _Grouping | None:
    """Looks in the table that gave the labels, and then in any other that lists the files."""
    titles = {title for item in scan.items for title, _ in item.columns}
    title = min(filter(fits, titles), default=None)
    if title is None:
        return _find_in_other_tables(scan, tree, data, fits)
    return _Grouping(title, [_clean_value(dict(item.columns).get(title, "")) for item in scan.items])


def _find_in_other_tables(scan: Scan, tree: Tree, data: Data, fits: Callable[[str], bool]) -> _Grouping | None:
    title = ""
    value_by_file = {}
    used_tables = []
    for table in _other_tables(scan, tree, data):
        columns = [column for column in table.metadata_columns() if fits(table.title(column))]
        if not columns:
            continue
        title = text.normalize_name(table.title(columns[0]))
        used_tables.append(table)
        for name, value in zip(table.resolved.unambiguous(), table.values(columns[0]), strict=True):
            if name:
                value_by_file[tree.file(name)] = text.normalize_name(value)
    if not value_by_file:
        return None
    values = [_clean_value(value_by_file.get(item.file, "")) for item in scan.items]
    return _Grouping(title, values, used_tables) if any(values) else None


def _other_tables(scan: Scan, tree: Tree, data: Data) -> list[Table]:
    def read() -> list[Table]:
        names = tree.audio_files if _is_audio(scan) else tree.images
        try:
            return search.find_tables(tree, names, data)
        except InputError:  # the table is reported as left out, like any other file
            return []

    if not any(file_names.is_table(name) for name in tree.names if name not in scan.used):
        return []
    tables = tree.once((__name__, scan.items[0].file), read)
    return [table for table in tables if table.file not in scan.used]


def _is_audio(scan: Scan) -> bool:
    return audio_codec.has_audio_suffix(scan.items[0].file)


def _from_file_names(scan: Scan) -> Iterator[_Grouping]:
    for task, noun, pattern in _FILE_NAME_PATTERNS:
        if task != scan.annotation:
            continue
        matches = (re.fullmatch(pattern, PurePosixPath(item.source).stem) for item in scan.items)
        values = [match[1] if match else "" for match in matches]
        if 2 * values.count("") < len(values):
            yield _Grouping(f"the {noun} in each file's name", values)


def _by_recording(scan: Scan) -> _Grouping:
    """Groups the segments of longer files, whose names are FILE#START+LENGTH."""
    sources = (item.source for item in scan.items)
    values = ["" if audio_codec.has_audio_suffix(source) else source.rpartition("#")[0] for source in sources]
    return _Grouping("the recording", values)


def _clean_value(value: str) -> str:
    value = numbers.without_zero_decimal(value)
    return "" if value.lower() in _UNKNOWN_VALUES else value


def _is_informative(values: list[str]) -> bool:
    """A grouping says nothing if every item has its own value, or all have the same."""
    known = list(filter(None, values))
    return 1 < len(set(known)) < len(known)


def _each_group_in_one_fold(groups: list[str], folds: list[str]) -> bool:
    pairs = {(group, fold) for group, fold in zip(groups, folds, strict=True) if group}
    return len(pairs) == len({group for group, _ in pairs})


def _apply(grouping: _Grouping | None, scan: Scan) -> str:
    if not grouping:
        return ""
    scan.items[:] = [item._replace(group=value) for item, value in zip(scan.items, grouping.values, strict=True)]
    scan.used |= {table.file for table in grouping.tables}
    return grouping.title


def _hold_out_folds(folds: _Grouping, scan: Scan, fraction: float) -> None:
    """Holds out the first folds, so that they stay held out as further folds arrive."""
    names = sorted(set(folds.values) - {""}, key=text.natural_sort_key)
    count = min(len(names) - 1, max(1, round(fraction * len(names))))
    held_out = names[:count]
    scan.items[:] = [
        item._replace(split="eval" if fold in held_out else "train")
        for item, fold in zip(scan.items, folds.values, strict=True)
    ]
    scan.used |= {table.file for table in folds.tables}
    scan.splits_from = f"the column {folds.title}, with {short_list(held_out)} held out"
    if scan.annotation != Annotation.CLASS:
        return
    train_classes = {item.label for item in scan.items if item.split == "train"}
    eval_classes = {item.label for item in scan.items if item.split == "eval"}
    if eval_classes - train_classes or len(eval_classes) < min(2, len(train_classes)):
        problem = f"The splits are {scan.splits_from}, and then some classes lie in one split only."
        raise InputError(f"{problem} Give each fold every class, or ignore the folds with data.group_by=none.")
