"""Audio files with transcripts: in a manifest, or in a text file for each."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar

from tfmill.base import InputError, some
from tfmill.data.formats import named, numbers, placing, transcripts
from tfmill.data.formats.base import Data, Item, Sample, Scan, Tree, self_contained
from tfmill.data.formats.evidence import Handover, OtherTask, labels
from tfmill.data.formats.tables import joining, search, telling
from tfmill.data.formats.tables.sheet import key
from tfmill.data.formats.tables.table import Entry, Table
from tfmill.io import files
from tfmill.modalities.audio import audio_codec
from tfmill.modalities.image import image_codec

_TITLES = ("transcript", "transcription", "text", "sentence", "normalized_text", "words")
CLASS_TITLES = ("label", "labels", "class", "class_name", "category", "genre", "emotion", "species", "primary_label")


class Speech:
    LOOKS_LIKE: ClassVar = "audio files with a table that has the columns path and transcript, or a .txt beside each"

    def claims(self, tree: Tree, data: Data) -> bool:
        sounds = sum(map(audio_codec.is_named_like_one, tree.names))
        if not sounds or data.format or data.task == "transcription":
            return sounds > 0
        photos = sum(image_codec.suffix(name) in image_codec.SUFFIXES for name in tree.names)
        if data.task and photos:
            return False
        return 4 * sounds >= len(tree.names) or (8 * sounds >= len(tree.names) and sounds > photos)

    def scan(self, tree: Tree, data: Data, scratch: Path) -> Scan:
        sounds = list(filter(audio_codec.is_named_like_one, tree.names))
        scan = Scan("transcription", [], read_sound, heeded=("label_from", "encoding"))
        tables = [table for table in search.tables(tree, sounds, data) if table.files]
        scan.labels_from, scan.splits_from = "a text file for each clip", "the folders' names"
        if data.label_from:
            entries = named.entries(tree, sounds, data.label_from, scan)
            if not (data.task or data.format):
                raise Handover("sounds")
        else:
            entries = _from_manifests(tables, data, scan) or transcripts.beside(tree, sounds, data, scan)
        if not entries:
            has_folders = len({one.label for one in placing.if_clear(tree, sounds)}) > 1
            raise (
                Handover("sounds") if has_folders and not (data.task or data.format) else _no_transcripts(tree, tables)
            )
        lists = [table for table in tables if table.file not in scan.used and table.file not in scan.unused]
        entries = joining.split_by_lists(list(joining.merged(entries)), lists, scan)
        named_as_found = [entry._replace(written=entry.name) if entry.name else entry for entry in entries]
        joining.add_items(named_as_found, tree, scan, ("no such audio file", "the transcript is empty or missing"))
        scan.leave_out(sounds, "no transcript")
        return scan


@self_contained
def read_sound(item: Item, slices: files.Slices) -> Sample:
    """An item's offset and length are microseconds."""
    if item.offset or item.length:
        clip = audio_codec.read_part(item.file, item.offset / 1e6, item.length / 1e6 or None)
    else:
        clip = audio_codec.read(item.file)
    return Sample(clip.waveform, clip.format, rate=clip.rate)


def _from_manifests(tables: list[Table], data: Data, scan: Scan) -> list[Entry]:
    columns = _columns(tables, data)
    kept, entries = joining.without_overlap(list(columns), scan), []
    for table in kept:
        cells = table.values(columns[table])
        texts = transcripts.in_named_files(table, cells, data, scan)
        if texts is None and not (data.task or data.format):
            _look_for_labels(table, columns[table], scan)
        extras = table.extras(columns[table], *(one[0] for one in transcripts.time_columns(table) if one))
        rows = table.entries(texts or list(map(transcripts.tidy, cells)), data.group_by, extras)
        entries += [row._replace(part=part) for row, part in zip(rows, transcripts.parts(table), strict=True)]
    if kept:
        scan.heeded = ("input", "label", "encoding")
        telling.record_use(kept, scan, [entry.value for entry in entries])
        scan.labels_from = f"the column {kept[0].title(columns[kept[0]])} of {some([table.name for table in kept])}"
        scan.splits_from = telling.describe_splits(kept)
        scan.guessed = telling.guesses([(table, columns[table]) for table in kept])
    return entries


def _columns(tables: list[Table], data: Data) -> dict[Table, int]:
    """Of the tables that have a column of transcripts by name, or failing that of all."""
    if data.label:
        chosen = {table: at for table in tables if (at := table.chosen(data.label)) is not None}
        if not chosen and (wide := [table for table in tables if table.others()]):
            raise wide[0].lacks(data.label)
        return chosen
    for titles in (_TITLES, CLASS_TITLES):
        if found := {table: at for table in tables if (at := table.column(titles)) is not None}:
            return found
    found = {}
    for table in tables:
        times = [one[0] for one in transcripts.time_columns(table) if one]
        if len(left := [at for at in table.others() if at not in times]) > 1:
            if not (data.task or data.format) and all(set(table.values(at)) <= {"0", "1"} for at in left):
                raise Handover("sounds")  # a column for each class or tag
            raise table.which(left, "transcript")
        found |= {table: left[0]} if left else {}
    return found


def _look_for_labels(table: Table, column: int, scan: Scan) -> None:
    """Numbers, tags, or a few values that come again and again, under a title that does not say "transcript"."""
    values, title = list(filter(None, table.values(column))), table.title(column)
    distinct = sorted(set(values))
    if table.header and key(title) not in map(key, _TITLES):
        are_numbers = bool(values) and all(map(numbers.PATTERN.fullmatch, distinct))
        if key(title) == "tags" or (
            are_numbers and labels.task_of(values, title, f"The column {title}") == "regression"
        ):
            raise Handover("sounds")
    if key(title) in map(key, _TITLES) or len(distinct) < 2 or 2 * len(distinct) > len(values):
        return
    shown = (
        f"The column {title} of {table.name} has only {len(distinct):,} different values, such as {some(distinct, 3)}"
    )
    are_single_words = not any(" " in value for value in distinct)
    are_codes = any(re.search(r"[\d_]", value) for value in distinct)
    if key(title) in map(key, CLASS_TITLES) or (are_single_words and are_codes):
        raise Handover("sounds")
    if are_single_words and table.header:
        advice = "Set data.task=classification if they are classes, or data.task=transcription if they are spoken."
        raise OtherTask(f"{shown}. {advice}")
    if are_single_words:
        scan.notes.append(f"{shown}. They are taken for transcripts, and not for classes of sound.")


def _no_transcripts(tree: Tree, tables: Sequence[Table]) -> InputError:
    about = f" {tables[0].name} names files, and has no transcript column." if tables else ""
    return InputError(
        f"The audio files in {tree.shown} have no transcripts.{about} To transcribe, add a table with the columns path "
        "and transcript, or a .txt beside each file. To classify, put each class in its own folder."
    )
