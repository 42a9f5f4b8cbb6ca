"""Finds what the data itself says belongs together: a patient's scans, a speaker's clips, a recording, a fold.

A model that is scored on a patient whom it knows can be right by knowing the patient.
"""

import contextlib
import re
from collections.abc import Callable, Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

from tfmill.base import InputError, some, text
from tfmill.data.formats import litter, splits
from tfmill.data.formats.base import Data, Scan, Tree
from tfmill.data.formats.tables import search
from tfmill.data.formats.tables.sheet import key
from tfmill.data.formats.tables.table import Table
from tfmill.modalities.audio import audio_codec

_ID = "id|uid|no|nr|num|number|name|code"
# The widest first: a person has several recordings. The odd ones are Common Voice's, UrbanSound8K's and ESC-50's.
_IDENTITIES = ("patient|subject|participant", "speaker|spk|spkr|clientid", "recording|fsid|srcfile")
_FOLD = "fold|kfold|cvfold"
# Corpora of sound that say it in each file's name, by task: LibriSpeech, Speech Commands and ESC-50.
_IN_NAMES = (
    ("transcription", "speaker", r"([1-9]\d*)-\d+-\d{4}"),
    ("classification", "speaker", r"([0-9a-f]{8})_nohash_\d+"),
    ("classification", "recording", r"[1-5]-(\d+)-[A-Z](?:-\d+)?"),
)
_UNKNOWN = frozenset(["", "-", "-1", "?", "na", "n/a", "nan", "none", "null", "unknown"])


class _Column(NamedTuple):
    title: str
    values: list[str]  # for each item; empty where it is unknown
    tables: Sequence[Table] = ()  # that were read only for it


def assign(scan: Scan, tree: Tree, data: Data, is_span: bool) -> str:
    """Gives the items their groups, and says what those are. A pattern in data.group_by is left to the conversion."""
    if data.ignores_groups or not scan.items:
        return ""
    if data.group_by:
        named = data.group_by
        if not any(item.group for item in scan.items):
            _apply(_column(scan, tree, data, lambda title: key(title) == key(named)), scan)
        return named

    def telling(noun: str) -> _Column | None:
        found = _column(scan, tree, data, lambda title: _names(noun, title))
        return found if found and (is_span or _joins_some(found.values)) else None  # other spans may have the same

    identity = next(filter(None, map(telling, _IDENTITIES)), None) or _in_names(scan) or _recordings(scan)
    fold = None if any(item.split for item in scan.items) else telling(_FOLD)
    if fold and not is_span and (not identity or _nests(identity.values, fold.values)):
        _hold_out_folds(fold, scan, data.eval_share)
        return _apply(identity, scan)
    return _apply(identity or fold, scan)


def _names(noun: str, title: str) -> bool:
    """Patient ID and anon_patient_id name a patient, and Patient Age does not."""
    is_whole = re.fullmatch(f"(id)?({noun})({_ID})?", key(title))
    return bool(is_whole or re.search(f" ({noun}) ({_ID})$", " ".join(splits.words(title))))


def _column(scan: Scan, tree: Tree, data: Data, fits: Callable[[str], bool]) -> _Column | None:
    """From the table that gave the labels, or else from any other that lists the files."""
    if titles := sorted(filter(fits, {title for item in scan.items for title, _ in item.columns})):
        return _Column(titles[0], [_known(dict(item.columns).get(titles[0], "")) for item in scan.items])
    title, by_file, read = "", dict[str, str](), []
    for table in _other_tables(scan, tree, data):
        if (at := next((at for at in table.extras() if fits(table.title(at))), None)) is not None:
            title = text.clean(table.title(at))
            rows = zip(table.resolved.files, table.values(at), strict=True)
            by_file |= {tree.file(names[0]): text.clean(value) for names, value in rows if len(names) == 1}
            read.append(table)
    values = [_known(by_file.get(item.file, "")) for item in scan.items] if by_file else []
    return _Column(title, values, read) if any(values) else None


def _other_tables(scan: Scan, tree: Tree, data: Data) -> list[Table]:
    def read() -> list[Table]:
        is_sound = audio_codec.is_named_like_one(scan.items[0].file)
        with contextlib.suppress(InputError):  # it is left out and named, like any other file
            return search.tables(
                tree, list(filter(audio_codec.is_named_like_one, tree.names)) if is_sound else tree.pictures, data
            )
        return []

    if not any(name.lower().endswith(litter.TABLES) for name in tree.names if name not in scan.used):
        return []
    return [table for table in tree.once((__name__, scan.items[0].file), read) if table.file not in scan.used]


def _in_names(scan: Scan) -> _Column | None:
    if not audio_codec.is_named_like_one(scan.items[0].file):
        return None
    for task, noun, pattern in _IN_NAMES:
        if task != scan.task:
            continue
        found = (re.fullmatch(pattern, PurePosixPath(item.source).stem) for item in scan.items)
        values = [match[1] if match else "" for match in found]
        if 2 * values.count("") < len(values) and _joins_some(values):
            return _Column(f"the {noun} in each file's name", values)
    return None


def _recordings(scan: Scan) -> _Column | None:
    """Where a manifest's rows are stretches of longer files."""
    if not audio_codec.is_named_like_one(scan.items[0].file):
        return None
    values = [
        item.source.rpartition("#")[0] if not audio_codec.is_named_like_one(item.source) else "" for item in scan.items
    ]
    return _Column("the recording", values) if _joins_some(values) else None


def _known(value: str) -> str:
    """pandas writes whole numbers as 1.0 once one of them is missing."""
    value = re.sub(r"^(-?\d+)[.,]0$", r"\1", value)
    return "" if value.lower() in _UNKNOWN else value


def _joins_some(values: list[str]) -> bool:
    """Not where every item has its own value, or all have the same."""
    known = list(filter(None, values))
    return 1 < len(set(known)) < len(known)


def _nests(groups: list[str], folds: list[str]) -> bool:
    pairs = {(group, fold) for group, fold in zip(groups, folds, strict=True) if group}
    return len(pairs) == len({group for group, _ in pairs})


def _apply(column: _Column | None, scan: Scan) -> str:
    if not column:
        return ""
    scan.items[:] = [item._replace(group=value) for item, value in zip(scan.items, column.values, strict=True)]
    scan.used |= {table.file for table in column.tables}
    return column.title


def _hold_out_folds(fold: _Column, scan: Scan, share: float) -> None:
    """The first ones, so that they stay as further folds arrive."""
    names = sorted(set(fold.values) - {""}, key=text.natural)
    held_out = names[: min(len(names) - 1, max(1, round(share * len(names))))]
    sides = ("eval" if value in held_out else "train" for value in fold.values)
    scan.items[:] = [item._replace(split=side) for item, side in zip(scan.items, sides, strict=True)]
    scan.used |= {table.file for table in fold.tables}
    scan.splits_from = f"the column {fold.title}, with {some(held_out)} held out"
    trained, scored = ({item.label for item in scan.items if item.split == side} for side in ("train", "eval"))
    if scan.task == "classification" and (scored - trained or len(scored) < min(2, len(trained))):
        problem = f"The splits are {scan.splits_from}, and then some classes lie on one side only."
        raise InputError(f"{problem} Give each fold every class, or ignore the folds with data.group_by=none.")
