"""Tells audio with transcripts from audio with classes, tags or numbers."""

import re
from collections.abc import Sequence

from tfmill.base import counted, short_list
from tfmill.base.questions import Ambiguous
from tfmill.data.formats import folder_labels, label_columns, numbers, targets, transcripts
from tfmill.data.formats.annotations import Annotation, reading_as, wanted
from tfmill.data.formats.base import Data, Tree
from tfmill.data.formats.tables import search
from tfmill.data.formats.tables.table import Table
from tfmill.modalities.image import image_codec

TRANSCRIPT_TITLES = ("transcript", "transcription", "text", "sentence", "normalized_text", "words")
_CLASS_TITLES = (*label_columns.LABEL_TITLES, "genre", "emotion", "species", "primary_label")
_MAX_WORDS_IN_A_NAME = 3


def is_audio_data(tree: Tree, data: Data) -> bool:
    """Returns whether the tree's audio files are its examples, and not a few among images."""
    audio_count = len(tree.audio_files)
    if not audio_count or data.format or wanted(data) == Annotation.TEXT:
        return bool(audio_count)
    image_count = sum(image_codec.suffix(name) in image_codec.SUFFIXES for name in tree.names)
    if wanted(data):
        return audio_count > 4 * image_count
    return 4 * audio_count >= len(tree.names) or (8 * audio_count >= len(tree.names) and audio_count > image_count)


def has_labels(tree: Tree, data: Data) -> bool:
    """Returns whether the clips have classes, tags or numbers, and not transcripts.

    Raises:
        Ambiguous: If a column may be either, or there is a column for each.
    """
    if wanted(data):
        return wanted(data) in targets.TYPES
    if data.label_from:
        return True
    tables = tables_of(tree, data)
    if columns := text_columns(tables, data):
        return any(_are_labels(table, column, data) for table, column in columns.items())
    if data.label or any(label_columns.candidates(table, data) for table in tables):
        return True
    return _has_class_folders(tree) and not transcripts.sidecars(tree, data)


def tables_of(tree: Tree, data: Data) -> list[Table]:
    """Returns the tables that name some of the audio files."""
    return [table for table in search.find_tables(tree, tree.audio_files, data) if table.files]


def text_columns(tables: Sequence[Table], data: Data) -> dict[Table, int]:
    """Returns each table's column: the one that data.label names, else one whose title says so, else its only one."""
    if data.label:
        return {table: column for table in tables if (column := table.column_named(data.label)) is not None}
    for titles in (TRANSCRIPT_TITLES, label_columns.LABEL_TITLES):
        if columns := {table: titled[0] for table in tables if (titled := table.columns_titled(titles))}:
            return columns
    return {table: found[0] for table in tables if len(found := label_columns.candidates(table, data)) == 1}


def _has_class_folders(tree: Tree) -> bool:
    return len({example.label for example in folder_labels.find_if_unambiguous(tree, tree.audio_files)}) > 1


def _are_labels(table: Table, column: int, data: Data) -> bool:
    if column in table.columns_titled(TRANSCRIPT_TITLES):
        label_titled = table.columns_titled(label_columns.LABEL_TITLES)
        if label_titled and not data.label:
            raise label_columns.which_column(table, [column, *label_titled], "one to learn")
        return False
    values = list(filter(None, table.values(column)))
    distinct = sorted(set(values))
    if table.title_key(column) == "tags" or (distinct and all(map(numbers.WITH_COMMON_UNIT.fullmatch, distinct))):
        return True
    has_class_title = column in table.columns_titled(_CLASS_TITLES)
    do_recur = 2 <= len(distinct) <= len(values) / 2
    if not (do_recur or has_class_title):
        return False
    are_codes = not any(" " in value for value in distinct) and any(re.search(r"[\d_]", value) for value in distinct)
    are_names = do_recur or all(len(value.split()) <= _MAX_WORDS_IN_A_NAME for value in distinct)
    if are_names and (are_codes or has_class_title or label_columns.is_bookkeeping(table, column)):
        return True
    raise Ambiguous(
        f"The column {table.title(column)} of {table.name} has {counted(len(distinct), 'values')}, such as "
        f"{short_list(distinct, 3)}.",
        [reading_as(Annotation.CLASS, "classes of sound"), reading_as(Annotation.TEXT, "the words that are spoken")],
    )
