"""Makes one list of examples from several tables: lists that overlap, lists that give only the split, and repeats."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from tfmill.base import InputError, some, text
from tfmill.data.formats import splits
from tfmill.data.formats.base import Item, Scan, Tree
from tfmill.data.formats.tables import telling
from tfmill.data.formats.tables.sheet import key
from tfmill.data.formats.tables.table import Entry, Table

_UNCHECKED = ("invalidatedtsv", "othertsv", "reportedtsv")  # Common Voice's clips whose sentence is in doubt


def without_overlap(tables: list[Table], scan: Scan) -> list[Table]:
    """Where a release has both its splits and wider lists, as Common Voice has, the splits count."""
    named = [table for table in tables if table.gives_splits]
    in_splits = set[str]().union(*(table.files for table in named))
    has_train = any(table.role == "train" or table.split_column is not None for table in named)
    overlaps = any(table.files & in_splits for table in tables if table not in named)
    kept = named if has_train and overlaps else tables
    if any(_base(table) == "validatedtsv" for table in tables):
        kept = [table for table in kept if _base(table) not in _UNCHECKED]
    for table in tables:
        if table not in kept:
            scan.leave_out([table.file], "the other lists give the splits; point at this one to read it")
            scan.leave_out(table.files, f"listed only in {table.name}, which is not read")
    return kept


def merged(entries: Iterable[Entry], advice: str = "Remove one, or point at one table.") -> Iterator[Entry]:
    """Each file once, in the split that any of its rows gives. Rows that disagree about it are refused."""
    seen: dict[object, Entry] = {}
    for entry in entries:
        first = seen.setdefault(identity := (entry.name or entry.where, entry.part), entry)
        if first.value != entry.value or (first.role and entry.role and first.role != entry.role):
            raise InputError(
                f"{entry.written} is listed twice, differently: {first.where} has {first.value!r} {first.role}, "
                f"and {entry.where} has {entry.value!r} {entry.role}. {advice}"
            )
        if entry.role and not first.role:
            seen[identity] = entry
    return iter(seen.values())


def split_by_lists(entries: list[Entry], lists: Sequence[Table], scan: Scan) -> list[Entry]:
    """Gives the entries the splits of `lists`. What they do not list is trained on, unless they list that too."""
    ours = {entry.name for entry in entries if entry.name and entry.value}
    lists = [table for table in lists if table.gives_splits and table.files & ours]
    rows = [row for table in lists for row in table.entries([""] * len(table.rows))]
    if not any(row.role in ("eval", "test") for row in rows):
        return entries
    advice = "Keep only one list for each split, or ignore them with data.format=folders."
    roles = {row.name: row.role for row in merged(rows, advice)}
    telling.record_use(lists, scan, [])
    scan.splits_from = some([table.name for table in lists])
    missing = {row.written: row.where for row in rows if not row.name}
    scan.skipped += [(written, f"no such file ({where})") for written, where in missing.items()]
    if "train" in roles.values():
        unlisted = {entry.name for entry in entries if entry.name and entry.name not in roles and not entry.role}
        scan.leave_out(unlisted, "in none of the lists of splits")
        entries = [entry for entry in entries if entry.name not in unlisted]
    return [entry._replace(role=roles.get(entry.name, entry.role)) if entry.name else entry for entry in entries]


def add_items(entries: Sequence[Entry], tree: Tree, scan: Scan, problems: tuple[str, str]) -> None:
    """`problems` are what to say of a row without a file, and of one without a value."""
    split_of = splits.settle(entry.role for entry in entries if entry.name and entry.value)
    parts = Counter(entry.name for entry in entries)
    for entry in entries:
        if not (entry.name and entry.value):
            scan.skipped.append((entry.written or entry.where, f"{problems[bool(entry.name)]} ({entry.where})"))
            scan.used.add(entry.name or "")
            continue
        start, length = entry.part
        source = text.clean(entry.name)
        source += f"#{start / 1e6:.10g}+{length / 1e6:.10g}" if parts[entry.name] > 1 else ""
        found = source, split_of[entry.role], entry.value, tree.file(entry.name), start, length
        scan.items.append(Item(*found, group=entry.group, columns=entry.columns))


def _base(table: Table) -> str:
    return key(table.file.rpartition("/")[2])
