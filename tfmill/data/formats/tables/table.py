"""A sheet whose header and file column are known, with each row's file and split."""

import functools
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from tfmill.base import InputError, did_you_mean, short_list, text
from tfmill.base.questions import Ambiguous, Reading
from tfmill.data.formats import splits
from tfmill.data.formats.annotations import Annotation, reading_as
from tfmill.data.formats.base import Tree
from tfmill.data.formats.file_names import base_name, folder_of
from tfmill.data.formats.tables import namesakes
from tfmill.data.formats.tables.entry import Entry
from tfmill.data.formats.tables.finder import FileFinder, Resolved
from tfmill.data.formats.tables.sheet import ROW_NUMBER_TITLES, Row, Sheet, title_key

_ID_TITLES = ROW_NUMBER_TITLES | {"id", "uuid"}
_ROLE_BY_NUMBER = {"0": "train", "1": "eval", "2": "test"}
_PREVIEWED_CHARACTERS = 30
_SPLIT_TITLES = ("split", "set", "subset", "partition", "usage", "dataset")
_SPLIT_FLAG_TITLE = re.compile(r"is(train|training|val|valid|validation|test|testing)(img|image|set)?")  # as in fastai
_FLAG_VALUES = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False}


@dataclass(frozen=True, eq=False)
class Table:
    """A table with a column that names files. Columns are referred to by their index."""

    tree: Tree
    finder: FileFinder
    file: str  # its name in the tree
    sheet: Sheet  # without its title rows; its header is empty if there is none
    file_column: int

    @functools.cached_property
    def name(self) -> str:
        """What messages call the table."""
        return text.normalize_name(f"{self.file}[{self.sheet.name}]" if self.sheet.name else self.file)

    @property
    def rows(self) -> list[Row]:
        return self.sheet.rows

    @property
    def header(self) -> list[str]:
        return self.sheet.header or []

    @functools.cached_property
    def width(self) -> int:
        """The number of columns: that of the header, or else the commonest among the rows."""
        return len(self.header) or Counter(len(row.cells) for row in self.rows).most_common(1)[0][0]

    def values(self, column: int) -> list[str]:
        """Returns a column's cells."""
        return [row.cell(column) for row in self.rows]

    def title(self, column: int) -> str:
        """Returns a column's name as data.label and data.input take it: its title, or else its number from 1."""
        return self.header[column] if self.header else str(column + 1)

    def title_key(self, column: int) -> str:
        """Returns a column's title in the form in which titles are compared."""
        return title_key(self.title(column))

    def where(self, row: Row) -> str:
        """Returns a row's location for messages, such as `labels.csv line 4`."""
        return f"{self.name} {self.sheet.row_noun} {row.line}"

    def find_column(self, titles: Iterable[str]) -> int | None:
        """Returns the column that has the earliest of these titles, or None. It is never the file column."""
        columns: dict[str, int] = {}
        for column, title in enumerate(self.header):
            if column != self.file_column:
                columns.setdefault(title_key(title), column)
        keys = (title_key(text.normalize_name(title)) for title in titles)
        return next((columns[key] for key in keys if key in columns), None)

    def column_named(self, title: str) -> int | None:
        """Returns the column that a setting names: by its title, or by its number where there is no header."""
        if not self.header and title.isdecimal() and 1 <= int(title) <= self.width:
            return int(title) - 1
        return self.find_column([title])

    def columns_titled(self, titles: Iterable[str]) -> list[int]:
        """Returns the columns whose whole title is one of these, in their order. Only spaces, _ and - may differ."""
        columns: dict[str, int] = {}
        for column in self.value_columns() if self.header else ():
            columns.setdefault(_without_spacing(self.header[column]), column)
        return [columns[key] for key in map(_without_spacing, titles) if key in columns]

    def value_columns(self) -> list[int]:
        """Returns the columns that could hold the label: all but those of the file and the split."""
        taken = (self.file_column, self.split_column, self.find_column(_SPLIT_TITLES))
        return [column for column in range(self.width) if column not in taken and self.title(column)]

    def metadata_columns(self, *used: int | None) -> list[int]:
        """Returns the titled columns besides the file, the split and those that are `used`."""
        taken = (self.file_column, self.split_column, *used)
        return [column for column, title in enumerate(self.header) if title and column not in taken]

    def is_id(self, column: int) -> bool:
        """Returns whether a column is called id or the like, and has another value in each row."""
        return self.title_key(column) in _ID_TITLES and len(set(self.values(column))) == len(self.rows)

    @property
    def has_ragged_rows(self) -> bool:
        """Whether a row has more cells than the table has columns, or rows without a header differ in length."""
        lengths = {len(row.cells) for row in self.rows}
        return max(lengths) > self.width if self.header else len(lengths) > 1

    def preview(self, columns: Sequence[int]) -> list[str]:
        """Returns a line for each column, with its title and its first few different values."""
        titles = [self.title(column) for column in columns]
        title_width = max(map(len, titles))
        lines = []
        for title, column in zip(titles, columns, strict=True):
            values = [cell[:_PREVIEWED_CHARACTERS] for cell in dict.fromkeys(self.values(column)) if cell]
            lines.append(f"{title:<{title_width}}  {short_list(values, 4) or '(empty)'}")
        return lines

    @functools.cached_property
    def resolved(self) -> Resolved:
        """The files that the file column names, row by row."""
        return self.resolve(self.file_column)

    @functools.cached_property
    def files(self) -> set[str]:
        """All the files in the tree that the table names."""
        return {name for names in self.resolved.files for name in names}

    def resolve(self, column: int) -> Resolved:
        """Finds the files that a column names."""
        return self.finder.resolve(self.values(column), self.file, self.role)

    def names_files(self, column: int) -> bool:
        """Returns whether most of a column's cells are the full names of different files."""
        cells = self.values(column)
        file_count = sum("." in cell and self.finder.is_file_name(cell) for cell in set(cells))
        return 2 * file_count > len(cells)

    @functools.cached_property
    def role(self) -> str:
        """The split that the sheet's name or the file's path stands for, or ""."""
        sheet_role = splits.Roles([self.sheet.name]).of_last_part(self.sheet.name)
        return sheet_role or self.tree.roles.of(self.file)

    @functools.cached_property
    def split_column(self) -> int | None:
        """The column that gives each row's split, by name or as a flag such as is_valid."""
        titled = self.find_column(_SPLIT_TITLES)
        if titled is not None and any(map(splits.role, self.values(titled))):
            return titled
        for gives_splits in (self._has_only_split_words, self._is_split_flag, self._is_numbered_partition):
            column = next(filter(gives_splits, range(self.width)), None)
            if column is not None:
                return column
        return None

    @property
    def gives_splits(self) -> bool:
        return bool(self.role) or self.split_column is not None

    def entries(
        self, values: Sequence[str], group_by: str | None = None, metadata_columns: Sequence[int] = ()
    ) -> Iterator[Entry]:
        """Yields an entry for each row.

        Args:
            values: Each row's label.
            group_by: The title of the column that gives the groups.
            metadata_columns: The columns whose cells go with the entries.

        Raises:
            InputError: If a row has too many cells, an unknown split, or a name that fits several files.
        """
        metadata = {text.normalize_name(self.title(column)): column for column in reversed(metadata_columns)}
        group_column = self.find_column([group_by]) if group_by else None
        strays = namesakes.find(self.tree, self.finder, self.rows, self.file_column, self.resolved, self.role)
        for row, candidates, value in zip(self.rows, self.resolved.files, values, strict=True):
            self._check_width(row)
            role = self._stated_role(row)
            name = self._only_file(row, candidates, role)
            where = self.where(row)
            if name in strays:
                where += f"; {name} lies apart from the other rows' files, so name its folder if it is meant"
                name = None
            if name and not role:
                role = self.tree.roles.of(folder_of(name), ignore=value)
            group = "" if group_column is None else row.cell(group_column)
            columns = tuple(
                (title, text.normalize_name(row.cell(column))) for title, column in metadata.items() if row.cell(column)
            )
            yield Entry(where, row.cell(self.file_column), name, role, value, group, columns=columns, table=self.name)

    def missing_column_error(self, title: str) -> InputError:
        """Returns the error for a setting that names no usable column."""
        if title_key(title) == self.title_key(self.file_column):
            return InputError(f"The column {title} of {self.name} names the files. Choose another as the label.")
        hint = did_you_mean(title, self.header) or f" Its columns are: {', '.join(self.header) or 'unnamed'}."
        return InputError(f"{self.name} has no column {title}.{hint}")

    def which_input_error(self, others: Sequence[int]) -> Ambiguous:
        """Returns the question whether the file column or one of these others names the inputs."""
        columns = sorted([self.file_column, *others])
        titles = list(map(self.title, columns))
        readings = [Reading(f"the column {title}", {"data.input": title}) for title in titles]
        question = f"Which column of {self.name} names the files, {' or '.join(titles)}?"
        return Ambiguous(question, readings, self.preview(columns))

    def _has_only_split_words(self, column: int) -> bool:
        if not splits.is_split_word(self.rows[0].cell(column)):
            return False
        distinct = set(self.values(column))
        return len(distinct) > 1 and all(map(splits.is_split_word, distinct))

    def _is_numbered_partition(self, column: int) -> bool:
        """CelebA numbers its partitions, of which the first is by far the largest."""
        title = self.title_key(column) if self.header else base_name(self.file).lower()
        if "partition" not in title or column == self.file_column:
            return False
        cells = self.values(column)
        return set(cells) == _ROLE_BY_NUMBER.keys() and 2 * cells.count("0") > len(cells)

    def _is_split_flag(self, column: int) -> bool:
        if not _SPLIT_FLAG_TITLE.fullmatch(self.title_key(column)):
            return False
        flags = [_FLAG_VALUES.get(cell.lower()) for cell in self.values(column)]
        if set(flags) != {True, False}:
            return False
        # An is_valid that is mostly true says that the rows are correct, and not that they are held out.
        return self.title_key(column) != "isvalid" or 2 * flags.count(True) < len(flags)

    @functools.cached_property
    def _has_numbered_splits(self) -> bool:
        return self.split_column is not None and self._is_numbered_partition(self.split_column)

    def _stated_role(self, row: Row) -> str:
        if self.split_column is None:
            return self.role
        cell = row.cell(self.split_column)
        if flag_title := _SPLIT_FLAG_TITLE.fullmatch(self.title_key(self.split_column)):
            flagged_role = splits.role(flag_title[1])
            other_role = "test" if flagged_role == "train" else "train"
            return flagged_role if _FLAG_VALUES[cell.lower()] else other_role
        role = _ROLE_BY_NUMBER[cell] if self._has_numbered_splits else splits.role(cell)
        if not role:
            raise InputError(f"{self.where(row)}: the split is {cell!r}, not train, val or test.")
        return role

    def _check_width(self, row: Row) -> None:
        if len(row.cells) > self.width:
            may_be_tags = self.value_columns() == [self.width - 1] or not self.header
            raise Ambiguous(
                f"{self.where(row)} has {len(row.cells)} cells, and the table has {self.width} columns. "
                "Put quotes around text that holds the separator.",
                [reading_as(Annotation.TAGS, "a cell for each tag")] if may_be_tags else [],
            )

    def _only_file(self, row: Row, candidates: list[str], role: str) -> str | None:
        if len(candidates) > 1 and role:
            candidates = [name for name in candidates if self.tree.roles.of(name) == role] or candidates
        if len(candidates) > 1:
            problem = f"{row.cell(self.file_column)} could be any of {short_list(candidates)}"
            raise InputError(f"{self.where(row)}: {problem}. Give its folder and suffix.")
        return candidates[0] if candidates else None


def _without_spacing(title: str) -> str:
    return re.sub(r"[\s_-]", "", title.casefold())
