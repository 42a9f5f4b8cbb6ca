"""`data.split_by` and `data.holdout`, which hold out a fold, a site or a day in place of any other split."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence

from tfmill.base import InputError, counted, short_list, text
from tfmill.base.questions import Ambiguous, Reading
from tfmill.data.formats import item_values, spans
from tfmill.data.formats.base import Data, Scan, Tree
from tfmill.data.formats.item_values import FOLDER, Column
from tfmill.io import files

_VALUES_SHOWN = 20
_READINGS_OFFERED = 5


def split_by(data: Data) -> str:
    """Returns the column, `folder` or the pattern that gives the split, or "" if data.split_by is unset or `none`."""
    setting = data.split_by or ""
    return "" if setting.lower() == "none" else setting


def apply(scan: Scan, tree: Tree, data: Data, is_span: bool) -> None:
    """Gives the scan's items the split that the recipe asks for, if it asks for one.

    A span may lie wholly in one split, so spans are checked once they are joined, by `check_joined`.

    Raises:
        InputError: If one of the two keys is missing, or they leave a split empty.
    """
    setting = split_by(data)
    if not setting and not data.holdout:
        return
    prefix = f"{spans.name_of(files.path(data.path))}/" if is_span else ""
    paths = [prefix + item.source for item in scan.items]
    if not setting:
        raise _no_split_by_error(scan, tree, data, paths)
    column = item_values.named_column(scan, tree, data, setting)
    values = _Values(setting, column, paths)
    if not is_span:
        values.check(data.holdout, [] if column else item_values.titles(scan, tree, data))
    if column and column.tables:
        _add_to_items(column, scan)

    is_held_out = values.among(data.holdout)
    scan.notes += _warnings(scan, values, is_held_out)
    scan.items[:] = [
        item._replace(split="eval" if held_out else "train")
        for item, held_out in zip(scan.items, is_held_out, strict=True)
    ]
    scan.splits_from = f"{values.origin}, with {short_list(data.holdout) or 'nothing'} held out"


def check_joined(data: Data, paths: Sequence[str], columns: Mapping[str, Sequence[str]]) -> None:
    """Raises `InputError` for what `apply` would refuse in data without spans.

    Args:
        data: The recipe's `data` section, which has a `split_by`.
        paths: The source of each example in all spans.
        columns: The further columns by title, with a value for each example.
    """
    setting = split_by(data)
    title = next((title for title in columns if item_values.names_column(setting, title)), None)
    column = Column(title, list(map(item_values.cleaned, columns[title]))) if title else None
    _Values(setting, column, paths).check(data.holdout, list(columns))


def divided_group_warnings(groups: Sequence[str], splits: Sequence[str]) -> list[str]:
    """Warns of the groups that the recipe's split divides. Both arguments have an entry for each example."""
    trained = {group for group, split in zip(groups, splits, strict=True) if group and split == "train"}
    divided = Counter(
        group for group, split in zip(groups, splits, strict=True) if split != "train" and group in trained
    )
    if not divided:
        return []
    names = short_list(sorted(divided, key=text.natural_sort_key))
    return [
        f"data.holdout divides {counted(len(divided), 'groups')} ({names}), so no score counts "
        f"{counted(divided.total(), 'held-out examples')}. If the model is meant only for the groups that it knows, "
        "set data.group_by=none."
    ]


class _Values:
    """Each example's value of data.split_by: from the column if there is one, or else from its path."""

    def __init__(self, setting: str, column: Column | None, paths: Sequence[str]) -> None:
        self._setting = setting
        self._first_path = paths[0]
        self._are_folders = not column and setting == FOLDER
        if column:
            self.values = column.values
            self.origin = f"the column {column.title}"
        else:
            self.values = item_values.in_paths(paths, "data.split_by", setting)
            self.origin = "the folders" if self._are_folders else f"what {setting} finds in the names"

    def among(self, holdout: Collection[str]) -> list[bool]:
        """Which examples have one of these values. A folder's name also stands for all that lies below it."""
        wanted = {*map(text.normalize_name, holdout), *map(item_values.cleaned, holdout)}
        if self._are_folders:
            parts = [f"/{name.strip('/')}/" for name in wanted]
            wanted = {folder for folder in set(self.values) if any(part in f"/{folder}/" for part in parts)}
        return [value in wanted for value in self.values]

    def check(self, holdout: Sequence[str], titles: Sequence[str]) -> None:
        """Refuses a `holdout` that is missing, misspelt or everything. `titles` are the data's columns."""
        counts = Counter(filter(None, self.values))
        if not counts:
            columns = f" The columns are: {short_list(titles, _VALUES_SHOWN)}." if titles else ""
            raise InputError(
                f"data.split_by={self._setting} is no column of a table, and finds nothing in any path, such as "
                f"{self._first_path}.{columns} Give a column, folder, or a regular expression such as '^(day\\d+)_'."
            )
        names = sorted(counts, key=text.natural_sort_key)
        listed = short_list([f"{name} ({counts[name]:,})" for name in names], _VALUES_SHOWN)
        existing = f"By {self.origin}, the examples have: {listed}."
        if not holdout:
            splitting = [name for name in names[:_READINGS_OFFERED] if not all(self.among([name]))]
            readings = [Reading(f"holding out {name}", {"data.holdout": [name]}) for name in splitting]
            raise Ambiguous(f"data.split_by needs data.holdout, the values to hold out. {existing}", readings)
        if missing := [name for name in holdout if not any(self.among([name]))]:
            raise InputError(f"data.holdout names {short_list(missing)}, which no example has. {existing}")
        if all(self.among(holdout)):
            raise InputError(f"data.holdout holds out every example, and leaves none to train on. {existing}")


def _no_split_by_error(scan: Scan, tree: Tree, data: Data, paths: Sequence[str]) -> InputError:
    """Offers each column that has the values of data.holdout, and the folders if they do."""
    readings = []
    for setting in dict.fromkeys([*item_values.titles(scan, tree, data), FOLDER]):
        column = item_values.named_column(scan, tree, data, setting)
        if not column and setting != FOLDER:
            continue
        values = _Values(setting, column, paths)
        if all(any(values.among([name])) for name in data.holdout) and not all(values.among(data.holdout)):
            readings.append(Reading(values.origin, {"data.split_by": setting}))
    return Ambiguous(
        f"data.holdout needs data.split_by, which says where {short_list(data.holdout)} is found: in a column, in "
        f"the folder, or by a regular expression in a path such as {paths[0]}.",
        readings[:_READINGS_OFFERED],
    )


def _add_to_items(column: Column, scan: Scan) -> None:
    """Puts a column of another table into the records, where `check_joined` and gate.slices find it."""
    scan.used.update(column.tables)
    scan.items[:] = [
        item._replace(columns=(*item.columns, (column.title, value))) if value else item
        for item, value in zip(scan.items, column.values, strict=True)
    ]


def _warnings(scan: Scan, values: _Values, is_held_out: list[bool]) -> list[str]:
    warnings = []
    without_value = [item.source for item, value in zip(scan.items, values.values, strict=True) if not value]
    if without_value:
        subject = counted(len(without_value), "examples have no value of data.split_by, and are trained on")
        warnings.append(f"{subject}: {short_list(without_value, 3)}.")
    now_trained = [item for item, held_out in zip(scan.items, is_held_out, strict=True) if not held_out]
    if count := sum(item.split not in ("", "train") for item in now_trained):
        subject = counted(count, "examples of its held-out splits are")
        warnings.append(f"data.split_by replaces the data's own splits, so {subject} trained on.")
    return warnings
