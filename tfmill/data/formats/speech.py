"""Audio files with transcripts: in a manifest, or in a text file for each."""

from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar

from tfmill.base import InputError, short_list
from tfmill.data.formats import audio_labels, audio_segments, label_columns, labelled_audio, name_labels, transcripts
from tfmill.data.formats.annotations import Annotation
from tfmill.data.formats.base import Data, Scan, Tree
from tfmill.data.formats.tables import joining, reporting, undecodable
from tfmill.data.formats.tables.entry import Entry
from tfmill.data.formats.tables.table import Table


class Speech:
    """The source for data.format=speech. It claims all audio that `LabelledAudio` has not."""

    LOOKS_LIKE: ClassVar = "audio files with a table that has the columns path and transcript, or a .txt beside each"

    def claims(self, tree: Tree, data: Data) -> bool:
        return audio_labels.is_audio_data(tree, data)

    def scan(self, tree: Tree, data: Data, scratch: Path) -> Scan:
        scan = Scan(Annotation.TEXT, [], labelled_audio.read_audio, heeded=("label_from", "encoding"))
        scan.labels_from = "a text file for each clip"
        scan.splits_from = "the folders' names"
        tables = audio_labels.tables_of(tree, data)
        if data.label_from:
            entries = name_labels.matching_entries(tree, tree.audio_files, data.label_from, scan)
        else:
            entries = _from_manifests(tables, data, scan) or transcripts.from_sidecars(tree, data, scan)
        if not entries:
            raise _no_transcripts_error(tree, tables, data)
        entries = joining.apply_split_lists(joining.deduplicate(entries), joining.unread(tables, scan), scan)
        # A clip without a transcript is reported under its name in the tree.
        entries = [entry._replace(written=entry.name or entry.written) for entry in entries]
        joining.add_items(
            entries, tree, scan, no_file="no such audio file", no_label="the transcript is empty or missing"
        )
        scan.leave_out(tree.audio_files, "no transcript")
        return scan


def _from_manifests(tables: list[Table], data: Data, scan: Scan) -> list[Entry]:
    columns = audio_labels.text_columns(tables, data)
    with_values = [table for table in tables if table.value_columns()]
    if data.label and with_values and not columns:
        raise with_values[0].missing_column_error(data.label)
    manifests = joining.without_overlap(list(columns), scan)
    if not manifests:
        return []
    entries = [entry for table in manifests for entry in _manifest_entries(table, columns[table], data, scan)]
    scan.heeded = ("input", "label", "encoding")
    reporting.record_use(manifests, scan)
    title = manifests[0].title(columns[manifests[0]])
    scan.labels_from = f"the column {title} of {short_list([table.name for table in manifests])}"
    scan.splits_from = reporting.describe_splits(manifests)
    scan.guessed = reporting.guessed_settings([(table, columns[table]) for table in manifests])
    return entries


def _manifest_entries(table: Table, column: int, data: Data, scan: Scan) -> list[Entry]:
    undecodable.refuse(table, [column, table.file_column])
    cells = table.values(column)
    texts = transcripts.from_named_files(table, cells, data, scan)
    if texts is None:
        texts = list(map(transcripts.normalize, cells))
    metadata_columns = table.metadata_columns(column, *audio_segments.time_columns(table))
    return audio_segments.with_segments(table.entries(texts, data.group_by, metadata_columns), table)


def _no_transcripts_error(tree: Tree, tables: Sequence[Table], data: Data) -> InputError:
    for table in tables:
        if columns := label_columns.candidates(table, data):
            return label_columns.which_column(table, columns, "transcript")
    details = f" {tables[0].name} names files, and has no transcript column." if tables else ""
    return InputError(
        f"The audio files in {tree.shown} have no transcripts.{details} To transcribe, add a table with the columns "
        "path and transcript, or a .txt beside each file. To classify, put each class in its own folder."
    )
