"""Audio files with a class, several labels or a number each: from their folders, their names, or a table."""

from pathlib import Path
from typing import ClassVar

from tfmill.base import InputError
from tfmill.data.formats import audio_labels, folder_labels, label_columns, label_tables, name_labels, targets
from tfmill.data.formats.annotations import Annotation
from tfmill.data.formats.base import SOUND, Data, Item, Sample, Scan, Tree, self_contained
from tfmill.data.formats.tables import joining, search
from tfmill.data.formats.tables.entry import Entry
from tfmill.io import files
from tfmill.modalities.audio import audio_codec


class LabelledAudio:
    """The source for data.format=sounds."""

    LOOKS_LIKE: ClassVar = "audio files in a folder per class, or with a table that has the columns path and label"

    def claims(self, tree: Tree, data: Data) -> bool:
        return audio_labels.is_audio_data(tree, data) and bool(data.format or audio_labels.has_labels(tree, data))

    def scan(self, tree: Tree, data: Data, scratch: Path) -> Scan:
        scan = Scan(Annotation.CLASS, [], read_audio, input=SOUND, heeded=label_tables.HEEDED)
        tables = [] if data.format == "folders" else audio_labels.tables_of(tree, data)
        in_folders = folder_labels.find_if_unambiguous(tree, tree.audio_files)
        with search.offering_folders(tree, tree.audio_files, data):
            if data.label_from:
                entries = name_labels.labelled_entries(tree, tree.audio_files, data, scan)
                scan.heeded = ("label_from", "encoding")
            elif table_labels := label_columns.find(tables, in_folders, data):
                table_labels = label_tables.select_labels(table_labels, tables, scan)
                entries = label_tables.labelled_entries(table_labels, in_folders, data, scan)
                scan.leave_out(tree.audio_files, "no table gives a label")
            else:
                entries = _from_class_folders(tree, scan)
        entries = joining.apply_split_lists(entries, joining.unread(tables, scan), scan)
        no_label = targets.MISSING_LABEL[scan.annotation]
        joining.add_items(entries, tree, scan, no_file="no such audio file", no_label=no_label)
        return scan


@self_contained
def read_audio(item: Item, slices: files.Slices) -> Sample:
    """Decodes `item.file` as audio. The item's offset and length are microseconds, and a length of 0 is the rest."""
    if item.offset or item.length:
        seconds = item.length / 1e6 if item.length else None
        clip = audio_codec.read_part(item.file, item.offset / 1e6, seconds)
    else:
        clip = audio_codec.read(item.file)
    return Sample(clip.waveform, clip.format, rate=clip.rate)


def _from_class_folders(tree: Tree, scan: Scan) -> list[Entry]:
    examples = folder_labels.find(tree, tree.audio_files)
    if not examples:
        advice = "Put each class in its own folder, add a table of file names and labels, or set data.label_from."
        raise InputError(f"The audio files in {tree.shown} have no labels. {advice}")
    scan.labels_from = "the folders' names"
    scan.splits_from = "the folders' names"
    scan.heeded = ()
    scan.leave_out(tree.audio_files, "in no class folder")
    scan.notes += folder_labels.subfolder_warnings(examples)
    return [Entry.of_file(example.name, example.role, example.label) for example in examples]
