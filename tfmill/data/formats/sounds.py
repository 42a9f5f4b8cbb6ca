"""Audio files with a class, tags or a number each: by their folders, their names, or a table."""

import dataclasses
from pathlib import Path
from typing import ClassVar

from tfmill.base import InputError
from tfmill.data.formats import label_columns, labelled, named, placing, speech, targets
from tfmill.data.formats.base import SOUND, Data, Scan, Tree
from tfmill.data.formats.tables import joining, search
from tfmill.data.formats.tables.table import Entry
from tfmill.modalities.audio import audio_codec
from tfmill.modalities.image import image_codec


class LabelledSounds:
    LOOKS_LIKE: ClassVar = "audio files in a folder per class, or with a table that has the columns path and label"

    def claims(self, tree: Tree, data: Data) -> bool:
        """Without a word from the recipe, the source for speech hands over what has no transcripts."""
        sounds = sum(map(audio_codec.is_named_like_one, tree.names))
        photos = sum(image_codec.suffix(name) in image_codec.SUFFIXES for name in tree.names)
        return bool(sounds and (data.format or (data.task in targets.TASKS and sounds > 4 * photos)))

    def scan(self, tree: Tree, data: Data, scratch: Path) -> Scan:
        sounds = list(filter(audio_codec.is_named_like_one, tree.names))
        scan = Scan("classification", [], speech.read_sound, input=SOUND, heeded=("input", "label", "encoding"))
        tables = [table for table in search.tables(tree, sounds, data) if table.files]
        titles = (table.title(at) for table in tables if (at := table.column(speech.CLASS_TITLES)) is not None)
        data = dataclasses.replace(data, label=data.label or next(titles, None))
        if data.label_from:
            entries, scan.heeded = named.entries(tree, sounds, data.label_from, scan), ("label_from", "encoding")
            entries = targets.of_rows(entries, "", "What data.label_from finds", data, scan)
        elif found := label_columns.find(tables, placed := placing.if_clear(tree, sounds), data):
            entries = labelled.entries_of(labelled.adopt(found, tables, scan), data, scan, with_times=True)
            entries += labelled.from_folders(entries, placed, scan)
            scan.leave_out(sounds, "no table gives a label")
        elif placed := placing.place(tree, sounds):
            entries = [Entry(one.name, one.name, one.name, one.role, one.label) for one in placed]
            scan.labels_from = scan.splits_from = "the folders' names"
            scan.leave_out(sounds, "in no class folder")
            scan.notes += placing.nesting(placed)
            scan.heeded = ()
        else:
            advice = "Put each class in its own folder, add a table of file names and labels, or set data.label_from."
            raise InputError(f"The audio files in {tree.shown} have no labels. {advice}")
        lists = [table for table in tables if table.file not in scan.used and table.file not in scan.unused]
        entries = joining.split_by_lists(entries, lists, scan)
        joining.add_items(entries, tree, scan, ("no such audio file", targets.MISSING[scan.task]))
        return scan
