"""Audio files with a class, several labels or a number each: from their folders, their names, or a table."""

import dataclasses
from pathlib import Path
from typing import ClassVar

from tfmill.base import InputError
from tfmill.data.formats import folder_labels, label_columns, label_tables, name_labels, targets
from tfmill.data.formats.annotations import Annotation, wanted
from tfmill.data.formats.base import SOUND, Data, Item, Sample, Scan, Tree, self_contained
from tfmill.data.formats.tables import joining, search
from tfmill.data.formats.tables.entry import Entry
from tfmill.data.formats.tables.table import Table
from tfmill.io import files
from tfmill.modalities.audio import audio_codec
from tfmill.modalities.image import image_codec

CLASS_TITLES = ("label", "labels", "class", "class_name", "category", "genre", "emotion", "species", "primary_label")


class LabelledAudio:
    """The source for data.format=sounds.

    It claims a tree only if the recipe names the format or the task. Otherwise `Speech` hands over audio that has no
    transcripts.
    """

    LOOKS_LIKE: ClassVar = "audio files in a folder per class, or with a table that has the columns path and label"

    def claims(self, tree: Tree, data: Data) -> bool:
        if not tree.audio_files:
            return False
        if data.format:
            return True
        return wanted(data) in targets.TYPES and len(tree.audio_files) > 4 * count_image_names(tree)

    def scan(self, tree: Tree, data: Data, scratch: Path) -> Scan:
        scan = Scan(Annotation.CLASS, [], read_audio, input=SOUND, heeded=("input", "label", "encoding"))
        tables = [table for table in search.find_tables(tree, tree.audio_files, data) if table.files]
        data = dataclasses.replace(data, label=data.label or _class_title(tables))
        in_folders = folder_labels.find_if_unambiguous(tree, tree.audio_files)
        if data.label_from:
            entries = name_labels.labelled_entries(tree, tree.audio_files, data, scan)
            scan.heeded = ("label_from", "encoding")
        elif table_labels := label_columns.find(tables, in_folders, data):
            table_labels = label_tables.select_labels(table_labels, tables, scan)
            entries = label_tables.entries_from_tables(table_labels, data, scan)
            entries += label_tables.entries_from_folders(entries, in_folders, scan)
            scan.leave_out(tree.audio_files, "no table gives a label")
        else:
            entries = _from_class_folders(tree, scan)
        entries = joining.apply_split_lists(entries, joining.unread(tables, scan), scan)
        joining.add_items(
            entries, tree, scan, no_file="no such audio file", no_label=targets.MISSING_LABEL[scan.annotation]
        )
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


def count_image_names(tree: Tree) -> int:
    """Counts the files that have an image's suffix. Unlike `Tree.images`, this opens no file."""
    return sum(image_codec.suffix(name) in image_codec.SUFFIXES for name in tree.names)


def _class_title(tables: list[Table]) -> str | None:
    for table in tables:
        column = table.find_column(CLASS_TITLES)
        if column is not None:
            return table.title(column)
    return None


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
