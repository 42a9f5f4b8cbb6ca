"""A sheet understood: its header, the column that names files, and each row's file and split."""

import functools
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tfmill.base import InputError, nearest, some, text
from tfmill.data.formats import splits
from tfmill.data.formats.base import Columns, Tree
from tfmill.data.formats.tables import sheet
from tfmill.data.formats.tables.finder import Finder, Resolved
from tfmill.data.formats.tables.sheet import Knows, Row, Sheet, key

_SPLIT_TITLES = ("split", "set", "subset", "partition", "usage", "dataset")
_FLAG_TITLE = re.compile(r"is(train|training|val|valid|validation|test|testing)(img|image|set)?")  # as in fastai
_FLAGS = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False}
_COUNTER_TITLES = ("", "index", "unnamed0", "row", "no", "#")


class Entry(NamedTuple):
    where: str  # the table and the line
    written: str  # the file's name as the table has it
    name: str | None  # its name in the tree, if it is there
    role: str
    value: str
    group: str = ""
    part: tuple[int, int] = (0, 0)  # of a recording: its start and length in microseconds
    columns: Columns = ()


@dataclass(frozen=True, eq=False)
class Table:
    tree: Tree
    finder: Finder
    file: str
    sheet: Sheet  # without its title rows; its header is empty if there is none
    file_column: int

    @functools.cached_property
    def name(self) -> str:
        return text.clean(f"{self.file}[{self.sheet.part}]" if self.sheet.part else self.file)

    @property
    def rows(self) -> list[Row]:
        return self.sheet.rows

    @property
    def header(self) -> list[str]:
        return self.sheet.header or []

    @functools.cached_property
    def width(self) -> int:
        return len(self.header) or Counter(len(row.cells) for row in self.rows).most_common(1)[0][0]

    @functools.cached_property
    def role(self) -> str:
        """The split that its name speaks of."""
        return splits.Roles([self.sheet.part]).own(self.sheet.part) or self.tree.roles.of(self.file)

    @functools.cached_property
    def split_column(self) -> int | None:
        if not self.header:
            columns = (set(self.values(at)) for at in range(self.width))
            return next(
                (at for at, cells in enumerate(columns) if all(map(splits.is_plain, cells)) and len(cells) > 1), None
            )
        found = self.column(_SPLIT_TITLES)
        if found is not None and any(map(splits.role, self.values(found))):
            return found
        return next((at for at in self._flag_columns() if self._flags_a_split(at)), None)

    def _flag_columns(self) -> list[int]:
        return [at for at, title in enumerate(self.header) if _FLAG_TITLE.fullmatch(key(title))]

    def _flags_a_split(self, column: int) -> bool:
        """An is_valid that is mostly true says that the rows are sound, and not that they are held out."""
        flags = [_FLAGS.get(cell.lower()) for cell in self.values(column)]
        return set(flags) == {True, False} and (
            key(self.title(column)) != "isvalid" or 2 * sum(map(bool, flags)) < len(flags)
        )

    def _split_of(self, row: Row, column: int) -> str:
        if flag := _FLAG_TITLE.fullmatch(key(self.title(column))):
            marked = splits.role(flag[1])
            return marked if _FLAGS[row.cell(column).lower()] else "test" if marked == "train" else "train"
        if not (role := splits.role(row.cell(column))):
            raise InputError(f"{self.where(row)}: the split is {row.cell(column)!r}, not train, val or test.")
        return role

    @property
    def notes(self) -> list[str]:
        """What was assumed in reading it."""
        idle = None if self.split_column is not None else self.column(["split", "partition"])
        unread = f"The column {self.title(idle or 0)} of {self.name} does not say train, val or test, and is not used."
        return [*self.resolved.notes, *[unread] * (idle is not None)]

    @property
    def gives_splits(self) -> bool:
        return bool(self.role) or self.split_column is not None

    @functools.cached_property
    def resolved(self) -> Resolved:
        return self.resolve(self.file_column)

    @functools.cached_property
    def files(self) -> set[str]:
        return {name for names in self.resolved.files for name in names}

    def resolve(self, column: int) -> Resolved:
        return self.finder.resolve(self.values(column), self.file, self.role)

    def values(self, column: int) -> list[str]:
        return [row.cell(column) for row in self.rows]

    def names_files(self, column: int) -> bool:
        """Whether that column, too, does."""
        cells = self.values(column)
        return 2 * sum("." in cell and self.finder.knows(cell) for cell in set(cells)) > len(cells) > 0

    def title(self, column: int) -> str:
        """As data.label and data.input name it."""
        return self.header[column] if self.header else str(column + 1)

    def where(self, row: Row) -> str:
        return f"{self.name} {self.sheet.unit} {row.line}"

    def column(self, titles: Iterable[str]) -> int | None:
        """The column with the first of these titles."""
        keys = {key(cell): at for at, cell in reversed(list(enumerate(self.header))) if at != self.file_column}
        return next((keys[key(text.clean(title))] for title in titles if key(text.clean(title)) in keys), None)

    def chosen(self, title: str) -> int | None:
        """By its title, or where there is no header by its number."""
        if not self.header and title.isdecimal() and 1 <= int(title) <= self.width:
            return int(title) - 1
        return self.column([title])

    def lacks(self, title: str) -> InputError:
        if key(title) == key(self.title(self.file_column)):
            return InputError(f"The column {title} of {self.name} names the files. Choose another as the label.")
        hint = nearest(title, self.header) or f" Its columns are: {', '.join(self.header) or 'unnamed'}."
        return InputError(f"{self.name} has no column {title}.{hint}")

    def others(self) -> list[int]:
        """The columns that could hold the label."""
        taken = (self.file_column, self.split_column, self.column(_SPLIT_TITLES))
        return [at for at in range(self.width) if at not in taken and self.title(at)]

    def extras(self, *used: int | None) -> list[int]:
        """The titled columns that say something else of an example than its file, its split and what is `used`."""
        return [at for at in self.others() if at not in used] if self.header else []

    def which(self, columns: Sequence[int], what: str, otherwise: str = "") -> InputError:
        listed = ", ".join(map(self.title, columns)) if self.header else "it has no header row, so count from 1"
        return InputError(f"Which column of {self.name} is the {what} ({listed})? Name it in data.label.{otherwise}")

    def entries(
        self, values: Sequence[str], group_by: str | None = None, carried: Sequence[int] = ()
    ) -> Iterator[Entry]:
        """One for each row. `values` are their labels, and the `carried` columns go with them."""
        titles = {text.clean(self.title(at)): at for at in reversed(carried)}
        group_column = self.column([group_by]) if group_by else None
        for row, found, value in zip(self.rows, self.resolved.files, values, strict=True):
            where, written = self.where(row), row.cell(self.file_column)
            if len(row.cells) > self.width:
                advice = "Put quotes around text that holds the separator."
                raise InputError(
                    f"{where} has {len(row.cells)} cells, and the table has {self.width} columns. {advice}"
                )
            stated = self.role if self.split_column is None else self._split_of(row, self.split_column)
            if len(found) > 1:
                found = [name for name in found if stated and self.tree.roles.of(name) == stated] or found
            if len(found) > 1:
                raise InputError(f"{where}: {written} could be any of {some(found)}. Give its folder and suffix.")
            role = stated or (self.tree.roles.of(found[0].rpartition("/")[0], but=value) if found else "")
            group = "" if group_column is None else row.cell(group_column)
            columns = tuple((title, text.clean(cell)) for title, at in titles.items() if (cell := row.cell(at)))
            yield Entry(where, written, found[0] if found else None, role, value, group, columns=columns)


def understand(tree: Tree, finder: Finder, file: str, raw: Sheet, knows: Knows, chosen: str | None) -> Table | None:
    """None if no column names files. `chosen` is data.input."""
    if not (scores := sheet.file_scores(raw.rows, knows, raw.header)):
        return None
    column = max(sorted(scores), key=scores.__getitem__)
    table = Table(tree, finder, file, raw if raw.header is not None else _with_header(raw, column, knows), column)
    is_a_sentence = len(raw.rows) == 1 and file.lower().endswith(".txt") and raw.rows[0].cell(column).isdecimal()
    if not table.rows or is_a_sentence:
        return None
    if chosen and key(table.title(column)) != key(chosen):
        found = table.chosen(chosen)
        return table if found is None else Table(tree, finder, file, table.sheet, found)
    if not chosen:
        _refuse_rival_column(table, knows)
    return table


def _with_header(raw: Sheet, column: int, knows: Knows) -> Sheet:
    rows, titles = raw.rows, sheet.FILE_TITLES | {"id"}
    above = rows[: next(at for at, row in enumerate(rows) if knows(row.cell(column)))]
    is_list = all(len(row.cells) == 1 for row in rows)
    titled = [at for at, row in enumerate(above) if key(row.cell(column)) in titles and (row.cells[1:] or is_list)]
    while above and not titled and re.search(r"\.\w{3,4}$|^\d+$|/", above[-1].cell(column)):
        if not (above[-1].cells[1:] or is_list):
            break
        above.pop()  # a row whose file is missing, not a header
    if titled:
        above = above[: titled[-1] + 1]
    header = above[-1].cells if above and len(above[-1].cells) > max(1, column) else []

    def is_comment(row: Row) -> bool:
        return row.cells[0].startswith("#") and not any(map(knows, row.cells))

    body = [row for row in rows[len(above) :] if row.cells != header and not is_comment(row)]
    return raw._replace(header=header, rows=body)


def _refuse_rival_column(table: Table, knows: Knows) -> None:
    """Where two columns of bare numbers both name the files, either may be a row number."""
    own = table.values(table.file_column)[: sheet.PROBED_ROWS]
    if key(table.title(table.file_column)) in sheet.FILE_TITLES or not all(map(str.isdecimal, own)):
        return
    for at in table.others():
        cells = table.values(at)[: sheet.PROBED_ROWS]
        hits = sum(map(knows, set(cells)))
        if cells != own and key(table.title(at)) not in _COUNTER_TITLES and 10 * hits >= 9 * max(len(own), 5):
            both = f"{table.title(table.file_column)} or {table.title(at)}"
            raise InputError(f"Which column of {table.name} names the files, {both}? Name it in data.input.")
