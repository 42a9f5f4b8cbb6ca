"""Finds the files in a tree that are tables about its images or audio files."""

import contextlib
import re
from collections.abc import Iterator, Sequence

from tfmill.base import InputError, questions
from tfmill.data.formats import file_names, folder_labels, splits
from tfmill.data.formats.annotations import Annotation, wanted
from tfmill.data.formats.base import Data, Tree
from tfmill.data.formats.file_names import stem
from tfmill.data.formats.tables import loading, structure
from tfmill.data.formats.tables.finder import FileFinder, has_data_suffix
from tfmill.data.formats.tables.sheet import FILE_OR_ID_TITLES, title_key
from tfmill.data.formats.tables.table import Table

_TABLE_WORD = re.compile(
    r"label|annotation|metadata|manifest|transcript|split|class|truth|\.trans\.txt$", re.IGNORECASE
)
_MAX_GENERIC_FILES = 10  # .txt and .json files near the root that are tried whatever their names


def find_tables(tree: Tree, names: Sequence[str], data: Data) -> list[Table]:
    """Returns the tables that name files of this kind, whether or not those files are there.

    Args:
        tree: The data set's files.
        names: The tree's images, or its audio files.
        data: The recipe's `data` section.

    Raises:
        InputError: If a table cannot be read, or none has the column that data.input names.
    """
    if not names or not any(map(file_names.is_table, tree.names)):
        return []

    wants_tags = wanted(data) == Annotation.TAGS

    def read_all() -> list[Table]:
        finder = FileFinder(tree, names)
        tables = [table for file in _candidate_files(tree, names) for table in _read(tree, finder, file, data)]
        return list(map(structure.with_tags_in_one_cell, tables)) if wants_tags else tables

    with offering_folders(tree, names, data):
        tables = tree.once((__name__, len(names), names[0], data.input, data.encoding, wants_tags), read_all)
    if data.input and tables:
        file_titles = {table.title_key(table.file_column) for table in tables}
        if title_key(data.input) not in file_titles:
            raise tables[0].missing_column_error(data.input)
    return tables


@contextlib.contextmanager
def offering_folders(tree: Tree, names: Sequence[str], data: Data) -> Iterator[None]:
    """Adds the setting that ignores all tables to the block's errors, if class folders could be read without them."""
    try:
        yield
    except InputError as error:
        classes = {example.label for example in folder_labels.find_if_unambiguous(tree, names)}
        readings = error.readings if isinstance(error, questions.Ambiguous) else []
        is_about_labels = any(reading.settings.keys() & {"data.label", "data.format"} for reading in readings)
        is_offered = is_about_labels or "data.format=folders" in str(error)
        if len(classes) > 1 and not (data.format or tree.focus or is_offered):
            command = questions.command_for(questions.Reading("", {"data.format": "folders"}))
            error.args += ("  To ignore the table, and take the folders as the classes:", f"    {command}")
        raise


def without_values(tables: Sequence[Table]) -> list[Table]:
    """Returns the tables that only list files, with or without their splits."""
    return [table for table in tables if not table.value_columns()]


def _candidate_files(tree: Tree, names: Sequence[str]) -> list[str]:
    if tree.focus:
        return [tree.focus] if file_names.is_table(tree.focus) else []
    example_stems = {stem(name) for name in names}
    candidates = set()
    generic_near_root = []
    for name in filter(file_names.is_table, tree.names):
        if "submission" in name.lower():
            continue
        is_sidecar = stem(name) in example_stems
        is_near_root = name.count("/") <= 1
        if not name.lower().endswith((".txt", ".json")):
            if is_near_root or not is_sidecar:
                candidates.add(name)
        elif not is_sidecar:  # .txt and .json files may be anything, and come by the thousand
            if _TABLE_WORD.search(stem(name) + name[-4:]) or splits.role(stem(name)):
                candidates.add(name)
            if is_near_root:
                generic_near_root.append(name)
    if len(generic_near_root) <= _MAX_GENERIC_FILES:
        candidates.update(generic_near_root)
    return sorted(candidates)


def _read(tree: Tree, finder: FileFinder, file: str, data: Data) -> list[Table]:
    parse = loading.load(tree, file, data.encoding)
    for is_file_name in (finder.is_file_name, has_data_suffix):
        sheets = parse(is_file_name)
        if len(sheets) == 1 and not splits.role(sheets[0].name):
            sheets = [sheets[0]._replace(name="")]
        tables = [structure.as_table(tree, finder, file, raw, is_file_name, data.input) for raw in sheets]
        if any(tables):
            return list(filter(None, tables))
    if "label" not in file.lower():
        return []
    # Labels for about as many ids as there are files are meant for them, though the ids fit no name.
    unnamed_sheets = [raw._replace(name="") for raw in parse(str.isdecimal)]
    tables = [structure.as_table(tree, finder, file, raw, str.isdecimal, None) for raw in unnamed_sheets]
    return [
        table
        for table in filter(None, tables)
        if table.title_key(table.file_column) in FILE_OR_ID_TITLES and 2 * len(table.rows) > finder.file_count
    ]
