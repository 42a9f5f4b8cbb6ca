"""Sound files with transcripts: in a manifest, or in a .txt beside each."""

from pathlib import Path
from typing import ClassVar

from tfmill.core.base import InputError, files, text
from tfmill.core.formats import audio
from tfmill.core.sources import splits, tables
from tfmill.core.sources.base import Data, Item, Sample, Scan, Tree

_COLUMNS = ("transcript", "transcription", "text", "sentence", "normalized_text", "words", "label")


class Speech:
    LOOKS_LIKE: ClassVar = "sound files with a CSV that has the columns path and transcript, or a .txt beside each"

    def claims(self, tree: Tree, data: Data) -> bool:
        sounds = sum(map(audio.is_named_like_one, tree.names))
        return sounds > 0 and (bool(data.format) or 4 * sounds >= len(tree.names))

    def scan(self, tree: Tree, data: Data, scratch: Path) -> Scan:
        sounds = list(filter(audio.is_named_like_one, tree.names))
        entries = list(tables.merged(_from_manifests(tree, sounds, data) or _from_text_files(tree, sounds)))
        if not any(entry.name for entry in entries):
            raise InputError(
                f"The sound files in {tree.shown} have no transcripts. Add a CSV with the columns path and "
                "transcript, or a .txt beside each file."
            )
        scan = Scan("transcription", [], read_sound)
        split_of = splits.settle(entry.role for entry in entries)
        for entry in entries:
            if entry.name and entry.value:
                scan.items.append(tables.as_item(entry, tree, split_of[entry.role]))
            else:
                problem = "the transcript is empty or missing" if entry.name else "no such sound file"
                scan.skipped.append((text.clean(entry.name or entry.written), f"{problem} ({entry.where})"))
        scan.leave_out(sorted(set(sounds) - {one.name for one in entries}), "sound files have no transcript and were")
        return scan


def read_sound(item: Item, slices: files.Slices) -> Sample:
    clip = audio.read(item.file)
    return Sample(clip.waveform, clip.format, rate=clip.rate)


def _from_manifests(tree: Tree, sounds: list[str], data: Data) -> list[tables.Entry]:
    finder, beside = tables.Finder(sounds), set(map(_text_file, sounds))
    found = tables.find(tree, finder, lambda name: name.casefold() not in beside)
    entries = tables.entries(found, finder, data.label, _COLUMNS, data.group_by)
    return [entry._replace(value=_tidy(entry.value)) for entry in entries]


def _from_text_files(tree: Tree, sounds: list[str]) -> list[tables.Entry]:
    names = {name.casefold(): name for name in tree.names}
    if not any(_text_file(sound) in names for sound in sounds):
        return []
    entries = []
    for sound in sounds:
        beside = names.get(_text_file(sound))
        transcript = _tidy(text.read_text(tree.path(beside))) if beside else ""
        role = tables.role_of(sound.rpartition("/")[0])
        entries.append(tables.Entry(text.clean(beside or "no .txt beside it"), sound, sound, role, transcript, ""))
    return entries


def _text_file(sound: str) -> str:
    return f"{sound.rpartition('.')[0]}.txt".casefold()


def _tidy(transcript: str) -> str:
    return " ".join(text.clean(transcript).split())
