"""Makes one list of examples from several tables: lists that overlap, lists that give only the split, and repeats."""

from collections import Counter
from collections.abc import Iterable, Sequence

from tfmill.base import InputError, short_list, text
from tfmill.data.formats import splits
from tfmill.data.formats.base import Item, Scan, Tree
from tfmill.data.formats.file_names import base_name
from tfmill.data.formats.tables import reporting, undecodable
from tfmill.data.formats.tables.entry import Entry
from tfmill.data.formats.tables.sheet import title_key
from tfmill.data.formats.tables.table import Table

_COMMON_VOICE_UNVERIFIED = ("invalidatedtsv", "othertsv", "reportedtsv")  # clips whose sentence is in doubt


def without_overlap(tables: list[Table], scan: Scan) -> list[Table]:
    """Returns the tables to read, and notes the others as left out.

    Where a release has both its splits and wider lists, as Common Voice has, the splits count.
    """
    split_tables = [table for table in tables if table.gives_splits]
    files_in_splits = {name for table in split_tables for name in table.files}
    has_train = any(table.role == "train" or table.split_column is not None for table in split_tables)
    overlaps = any(table.files & files_in_splits for table in tables if table not in split_tables)
    kept = split_tables if has_train and overlaps else tables
    if any(_file_key(table) == "validatedtsv" for table in tables):
        kept = [table for table in kept if _file_key(table) not in _COMMON_VOICE_UNVERIFIED]
    for table in tables:
        if table not in kept:
            scan.leave_out([table.file], "the other lists give the splits; point at this one to read it")
            scan.leave_out(table.files, f"listed only in {table.name}, which is not read")
    return kept


def deduplicate(entries: Iterable[Entry], advice: str = "Remove one, or point at one table.") -> list[Entry]:
    """Returns each example once, in the split that any of its rows gives.

    Raises:
        InputError: If two rows disagree about an example's label or split. The message ends in `advice`.
    """
    unique: dict[object, Entry] = {}
    for entry in entries:
        first = unique.setdefault(entry.example_key, entry)
        roles_conflict = first.role and entry.role and first.role != entry.role
        if first.value != entry.value or roles_conflict:
            raise InputError(
                f"{entry.written} is listed twice, differently: {first.where} has {first.value!r} {first.role}, "
                f"and {entry.where} has {entry.value!r} {entry.role}. {advice}"
            )
        if entry.role and not first.role:
            unique[entry.example_key] = entry
    return list(unique.values())


def unread(tables: Sequence[Table], scan: Scan) -> list[Table]:
    """Returns the tables that the scan has neither used nor left out."""
    return [table for table in tables if table.file not in scan.used and table.file not in scan.unused]


def apply_split_lists(entries: list[Entry], tables: Sequence[Table], scan: Scan) -> list[Entry]:
    """Gives the entries the splits that tables such as train.txt and test.txt list them under.

    Examples that no table lists are trained on. If the tables list the training split too, they are left out.
    """
    labelled_files = {entry.name for entry in entries if entry.name and entry.value}
    split_lists = [table for table in tables if table.gives_splits and table.files & labelled_files]
    for table in split_lists:
        undecodable.refuse(table, [table.file_column])
    listed = [row for table in split_lists for row in table.entries([""] * len(table.rows))]
    if not any(row.role in ("eval", "test") for row in listed):
        return entries
    advice = "Keep only one list for each split, or ignore them with data.format=folders."
    roles = {row.name: row.role for row in deduplicate(listed, advice)}
    reporting.record_use(split_lists, scan)
    scan.splits_from = short_list([table.name for table in split_lists])
    missing = {row.written: row.where for row in listed if not row.name}
    scan.skipped += [(written, f"no such file ({where})") for written, where in missing.items()]
    if "train" in roles.values():
        unlisted = {entry.name for entry in entries if entry.name and entry.name not in roles and not entry.role}
        scan.leave_out(unlisted, "in none of the lists of splits")
        entries = [entry for entry in entries if entry.name not in unlisted]
    return [entry._replace(role=roles.get(entry.name, entry.role)) if entry.name else entry for entry in entries]


def add_items(entries: Sequence[Entry], tree: Tree, scan: Scan, *, no_file: str = "", no_label: str) -> None:
    """Adds the entries to the scan: as items, or as skipped if the file or the label is missing.

    Args:
        entries: The examples.
        tree: The data set's files.
        scan: Receives them.
        no_file: The reason to give for an entry without a file.
        no_label: The reason to give for an entry without a label.
    """
    split_of = splits.split_by_role(entry.role for entry in entries if entry.name and entry.value)
    entry_counts = Counter(entry.name for entry in entries)
    for entry in entries:
        if not (entry.name and entry.value):
            reason = no_label if entry.name else no_file
            scan.skipped.append((entry.written or entry.where, f"{reason} ({entry.where})"))
            scan.used.add(entry.name or "")
            continue
        start, length = entry.segment
        source = text.normalize_name(entry.name)
        if entry_counts[entry.name] > 1:
            source += f"#{start / 1e6:.10g}+{length / 1e6:.10g}"  # in seconds
        item = Item(
            source=source,
            split=split_of[entry.role],
            label=entry.value,
            file=tree.file(entry.name),
            offset=start,
            length=length,
            group=entry.group,
            columns=entry.columns,
        )
        scan.items.append(item)


def _file_key(table: Table) -> str:
    return title_key(base_name(table.file))
