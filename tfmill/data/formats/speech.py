"""Audio files with transcripts: in a manifest, or in a text file for each."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar

from tfmill.base import InputError, short_list
from tfmill.data.formats import audio_segments, folder_labels, labelled_audio, name_labels, numbers, transcripts
from tfmill.data.formats.annotations import Annotation, wanted
from tfmill.data.formats.base import Data, Scan, Tree
from tfmill.data.formats.errors import Handover, TaskMismatch
from tfmill.data.formats.heuristics import label_types
from tfmill.data.formats.tables import joining, reporting, search
from tfmill.data.formats.tables.entry import Entry
from tfmill.data.formats.tables.sheet import title_key
from tfmill.data.formats.tables.table import Table

_TRANSCRIPT_TITLES = ("transcript", Annotation.TEXT, "text", "sentence", "normalized_text", "words")


class Speech:
    """The source for data.format=speech. It also claims other audio, and hands that over to `LabelledAudio`."""

    LOOKS_LIKE: ClassVar = "audio files with a table that has the columns path and transcript, or a .txt beside each"

    def claims(self, tree: Tree, data: Data) -> bool:
        audio_count = len(tree.audio_files)
        if not audio_count:
            return False
        if data.format or wanted(data) == Annotation.TEXT:
            return True
        image_count = labelled_audio.count_image_names(tree)
        if wanted(data) and image_count:
            return False
        return 4 * audio_count >= len(tree.names) or (8 * audio_count >= len(tree.names) and audio_count > image_count)

    def scan(self, tree: Tree, data: Data, scratch: Path) -> Scan:
        scan = Scan(Annotation.TEXT, [], labelled_audio.read_audio, heeded=("label_from", "encoding"))
        scan.labels_from = "a text file for each clip"
        scan.splits_from = "the folders' names"
        tables = [table for table in search.find_tables(tree, tree.audio_files, data) if table.files]
        if data.label_from:
            entries = name_labels.matching_entries(tree, tree.audio_files, data.label_from, scan)
            if not _is_requested(data):
                raise Handover("sounds")
        else:
            entries = _from_manifests(tables, data, scan) or transcripts.from_sidecars(tree, data, scan)
        if not entries:
            classes = {example.label for example in folder_labels.find_if_unambiguous(tree, tree.audio_files)}
            if len(classes) > 1 and not _is_requested(data):
                raise Handover("sounds")
            raise _no_transcripts_error(tree, tables)
        entries = joining.apply_split_lists(joining.deduplicate(entries), joining.unread(tables, scan), scan)
        # A clip without a transcript is reported under its name in the tree.
        entries = [entry._replace(written=entry.name or entry.written) for entry in entries]
        joining.add_items(
            entries, tree, scan, no_file="no such audio file", no_label="the transcript is empty or missing"
        )
        scan.leave_out(tree.audio_files, "no transcript")
        return scan


def _is_requested(data: Data) -> bool:
    return bool(wanted(data) or data.format)


def _from_manifests(tables: list[Table], data: Data, scan: Scan) -> list[Entry]:
    columns = _transcript_columns(tables, data)
    manifests = joining.without_overlap(list(columns), scan)
    if not manifests:
        return []
    entries = [entry for table in manifests for entry in _manifest_entries(table, columns[table], data, scan)]
    scan.heeded = ("input", "label", "encoding")
    reporting.record_use(manifests, scan, [entry.value for entry in entries])
    title = manifests[0].title(columns[manifests[0]])
    scan.labels_from = f"the column {title} of {short_list([table.name for table in manifests])}"
    scan.splits_from = reporting.describe_splits(manifests)
    scan.guessed = reporting.guessed_settings([(table, columns[table]) for table in manifests])
    return entries


def _manifest_entries(table: Table, column: int, data: Data, scan: Scan) -> list[Entry]:
    cells = table.values(column)
    texts = transcripts.from_named_files(table, cells, data, scan)
    if texts is None:
        if not _is_requested(data):
            _check_for_labels(table, column, scan)
        texts = list(map(transcripts.normalize, cells))
    metadata_columns = table.metadata_columns(column, *audio_segments.time_columns(table))
    return audio_segments.with_segments(table.entries(texts, data.group_by, metadata_columns), table)


def _transcript_columns(tables: list[Table], data: Data) -> dict[Table, int]:
    """Returns each table's column: the one that data.label names, else one with a usual title, else its only one."""
    if data.label:
        columns = {table: column for table in tables if (column := table.column_named(data.label)) is not None}
        with_values = [table for table in tables if table.value_columns()]
        if with_values and not columns:
            raise with_values[0].missing_column_error(data.label)
        return columns
    for titles in (_TRANSCRIPT_TITLES, labelled_audio.CLASS_TITLES):
        columns = {table: column for table in tables if (column := table.find_column(titles)) is not None}
        if columns:
            return columns
    return {table: column for table in tables if (column := _only_text_column(table, data)) is not None}


def _only_text_column(table: Table, data: Data) -> int | None:
    time_columns = audio_segments.time_columns(table)
    columns = [column for column in table.value_columns() if column not in time_columns]
    if len(columns) > 1:
        are_indicators = all(set(table.values(column)) <= {"0", "1"} for column in columns)
        if are_indicators and not _is_requested(data):
            raise Handover("sounds")
        raise table.which_column_error(columns, "transcript")
    return columns[0] if columns else None


def _check_for_labels(table: Table, column: int, scan: Scan) -> None:
    """Hands over a column of numbers, tags or a few recurring values, unless its title says "transcript"."""
    title = table.title(column)
    key = table.title_key(column)
    if key in map(title_key, _TRANSCRIPT_TITLES):
        return
    values = list(filter(None, table.values(column)))
    if table.header and (key == "tags" or _are_regression_targets(values, title)):
        raise Handover("sounds")
    distinct = sorted(set(values))
    if len(distinct) < 2 or 2 * len(distinct) > len(values):
        return
    are_single_words = not any(" " in value for value in distinct)
    are_codes = are_single_words and any(re.search(r"[\d_]", value) for value in distinct)
    if are_codes or key in map(title_key, labelled_audio.CLASS_TITLES):
        raise Handover("sounds")
    if not are_single_words:
        return
    finding = f"The column {title} of {table.name} has only {len(distinct):,} different values"
    finding += f", such as {short_list(distinct, 3)}."
    if table.header:
        advice = "Set data.task=classification if they are classes, or data.task=transcription if they are spoken."
        raise TaskMismatch(f"{finding} {advice}")
    scan.notes.append(f"{finding} They are taken for transcripts, and not for audio classes.")


def _are_regression_targets(values: list[str], title: str) -> bool:
    are_numbers = bool(values) and all(map(numbers.WITH_COMMON_UNIT.fullmatch, set(values)))
    return are_numbers and label_types.annotation_of(values, title, f"The column {title}") == Annotation.VALUE


def _no_transcripts_error(tree: Tree, tables: Sequence[Table]) -> InputError:
    details = f" {tables[0].name} names files, and has no transcript column." if tables else ""
    return InputError(
        f"The audio files in {tree.shown} have no transcripts.{details} To transcribe, add a table with the columns "
        "path and transcript, or a .txt beside each file. To classify, put each class in its own folder."
    )
