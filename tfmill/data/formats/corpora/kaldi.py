"""Kaldi's data folders, which ESPnet and WeNet use too: wav.scp and text, and perhaps segments and utt2spk."""

import contextlib
import math
import posixpath
import re
from pathlib import Path
from typing import ClassVar, NamedTuple

from tfmill.base import InputError, short_list, text
from tfmill.data.formats import file_names, splits
from tfmill.data.formats.base import Data, Scan, Tree
from tfmill.data.formats.common import documents
from tfmill.data.formats.corpora import kaldi_commands, lists, utterances
from tfmill.data.formats.corpora.kaldi_commands import Recording
from tfmill.data.formats.corpora.lists import KALDI_RECORDINGS, Line
from tfmill.data.formats.corpora.utterances import Part, Utterance
from tfmill.data.formats.tables.entry import WHOLE_RECORDING
from tfmill.io import files

_TRANSCRIPTS = "text"
# What Kaldi's scripts derive from the lists that are read.
_DERIVED_FILE = re.compile(r"(spk|utt|reco)2\w+|(feats|cmvn|vad)\.scp|frame_shift|feats_type|stm|glm")
_WORKING_FOLDER = re.compile(r"(^|/)(split\d+(utt|reco)?/\d+|local|dump|exp)(/|$)")
_PERTURBED_ID = re.compile(r"^sp\d\.\d+-")
_TO_THE_END = -1


class _Folder(NamedTuple):
    path: str
    role: str
    transcripts: dict[str, Line]

    @property
    def contents(self) -> set[tuple[str, str]]:
        """What it has in common with its subsets, and with its copies at other speeds."""
        return {(_PERTURBED_ID.sub("", key), line.content) for key, line in self.transcripts.items()}


class Kaldi:
    """The source for data.format=kaldi. Each folder with a wav.scp is a split, or a part of one."""

    LOOKS_LIKE: ClassVar = "Kaldi's data folders, each with wav.scp and text"

    def claims(self, tree: Tree, data: Data) -> bool:
        is_pointed_at = not tree.focus or file_names.base_name(tree.focus) == KALDI_RECORDINGS
        return is_pointed_at and utterances.may_be_wanted(data) and bool(_transcribed_folders(tree))

    def scan(self, tree: Tree, data: Data, scratch: Path) -> Scan:
        scan = utterances.new_scan(splits_from="the folders' names")
        folders = _choose_folders(tree, data, scan)
        transcript_files = [text.normalize_name(posixpath.join(folder.path, _TRANSCRIPTS)) for folder in folders]
        scan.labels_from = short_list(transcript_files)
        parts = []
        single_channels: set[str] = set()
        for folder in folders:
            recordings = _read_recordings(tree, folder, data)
            single_channels |= {recording.path for recording in recordings.values() if recording.channel}
            parts.append(_read_part(tree, folder, recordings, data))
            scan.used.update(filter(_is_kaldis_file, _names_in(tree, folder.path)))
        audio = utterances.find_audio(parts, tree, scan)
        for part in parts:
            names = zip(part.utterances, audio[part.name], strict=True)
            for name in {name for utterance, name in names if name and utterance.path in single_channels}:
                _require_mono(tree, name, part)
        utterances.add_items(parts, audio, tree, scan)
        scan.leave_out(filter(_is_kaldis_file, tree.names), "its folder has no transcripts, or is a working copy")
        return scan


def _is_kaldis_file(name: str) -> bool:
    base = file_names.base_name(name)
    return base in (KALDI_RECORDINGS, _TRANSCRIPTS, "segments") or bool(_DERIVED_FILE.fullmatch(base))


def _names_in(tree: Tree, folder: str) -> list[str]:
    return [name for name in documents.names_in(tree) if file_names.folder_of(name) == folder]


def _transcribed_folders(tree: Tree) -> list[str]:
    names = documents.candidates(tree, KALDI_RECORDINGS)
    folders = [file_names.folder_of(name) for name in names if file_names.base_name(name) == KALDI_RECORDINGS]
    present = set(documents.names_in(tree))
    folders = [folder for folder in folders if posixpath.join(folder, _TRANSCRIPTS) in present]
    return [folder for folder in folders if not _WORKING_FOLDER.search(folder)] or folders


def _role_of(folder: str) -> str:
    """A recipe holds out train_dev from its training data, and calls the rest train_nodev."""
    for name in reversed(folder.split("/")):
        if role := splits.role(name) or splits.role(name.removeprefix("train")):
            return role
    return ""


def _choose_folders(tree: Tree, data: Data, scan: Scan) -> list[_Folder]:
    """Recipes leave subsets and copies beside the splits, such as train_10k and train_sp. Those are left out."""
    folders = [
        _Folder(path, _role_of(path), lists.read_keyed(tree, posixpath.join(path, _TRANSCRIPTS), data))
        for path in _transcribed_folders(tree)
    ]
    folders.sort(key=_precedence)
    has_training_folder = any(folder.role == "train" for folder in folders)
    chosen = []
    known: dict[tuple[str, str], str] = {}
    for folder in folders:
        holders = {known.get(content) for content in folder.contents}
        is_cut_from_training = folder.role == "eval" and "train" in splits.words(file_names.base_name(folder.path))
        if None not in holders and (holders <= {folder.role} or is_cut_from_training):
            scan.leave_out(_names_in(tree, folder.path), "its utterances are in another folder too, or it has none")
        elif has_training_folder and not folder.role:
            scan.leave_out(
                _names_in(tree, folder.path), "its split is not train, dev or test; rename it to have it read"
            )
        else:
            chosen.append(folder)
            known = dict.fromkeys(folder.contents, folder.role) | known
    if not chosen:
        raise InputError(f"{tree.file(posixpath.join(folders[0].path, _TRANSCRIPTS))} has no transcripts.")
    return chosen if len({folder.role for folder in chosen}) > 1 else [folder._replace(role="") for folder in chosen]


def _precedence(folder: _Folder) -> tuple[bool, bool, int, int]:
    is_perturbed = any(map(_PERTURBED_ID.match, folder.transcripts))
    return is_perturbed, folder.role != "train", -len(folder.transcripts), len(folder.path)


def _read_recordings(tree: Tree, folder: _Folder, data: Data) -> dict[str, Recording]:
    recordings = {}
    for key, line in lists.read_keyed(tree, posixpath.join(folder.path, KALDI_RECORDINGS), data).items():
        if not line.content:
            raise InputError(f"{line.where} has the id {key}, and no audio file after it.")
        recording = kaldi_commands.parse(line.content)
        if recording is None:
            raise InputError(
                f"{line.where} is no audio file, and no plain conversion of one: {text.printable(line.content[:200])}",
                "tfmill runs no commands, and reads no Kaldi archives. Write the audio to files, and list those.",
            )
        recordings[key] = recording
    return recordings


def _read_optional(tree: Tree, folder: _Folder, base: str, data: Data) -> dict[str, Line]:
    name = posixpath.join(folder.path, base)
    return lists.read_keyed(tree, name, data) if name in documents.names_in(tree) else {}


def _read_part(tree: Tree, folder: _Folder, recordings: dict[str, Recording], data: Data) -> Part:
    segments = _read_optional(tree, folder, "segments", data)
    speakers = _read_optional(tree, folder, "utt2spk", data)
    name = posixpath.join(folder.path, KALDI_RECORDINGS)
    found = []
    for key in dict.fromkeys([*folder.transcripts, *(segments or recordings)]):
        recording_key, segment = _parse_segment(segments[key]) if key in segments else (key, WHOLE_RECORDING)
        is_listed = recording_key in recordings and (key in segments or not segments)
        line = folder.transcripts.get(key) or Line(f"{key} in {text.normalize_name(name)}", "")
        speaker = speakers[key].content if key in speakers else ""
        path = recordings[recording_key].path if is_listed else ""
        found.append(Utterance(line.where, path, line.content, "" if speaker == key else speaker, segment))
    return Part(name, folder.role, found)


def _parse_segment(line: Line) -> tuple[str, tuple[int, int]]:
    """Returns the recording's id, and the start and the length in microseconds."""
    recording, *times = line.content.split() or [""]
    with contextlib.suppress(ValueError):
        start, end = map(float, times)
        if math.isfinite(start + end) and start >= 0 and (end > start or end == _TO_THE_END):
            return recording, (round(start * 1e6), 0 if end == _TO_THE_END else round((end - start) * 1e6))
    problem = f"{line.where} gives no stretch of time: {text.printable(line.content[:200])}."
    raise InputError(f"{problem} A line has the utterance, the recording, and the start and the end in seconds.")


def _require_mono(tree: Tree, name: str, part: Part) -> None:
    """The channels of a call hold different speakers, so their mix does not fit one side's transcript."""
    import soundfile

    try:
        with files.open_binary(tree.file(name)) as stream:
            channel_count = soundfile.info(stream).channels
    except (OSError, soundfile.LibsndfileError):  # decoding it will say what is wrong
        return
    if channel_count > 1:
        problem = f"{part.name} picks one of the {channel_count} channels of {name}, and tfmill would mix them."
        raise InputError(f"{problem} Write each channel to a file of its own, and list those.")
