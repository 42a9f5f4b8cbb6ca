"""CMU Sphinx's corpora: NAME.fileids lists the recordings, and NAME.transcription has a line for each."""

import posixpath
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar, NamedTuple

from tfmill.base import InputError, short_list, text
from tfmill.data.formats import file_names, splits
from tfmill.data.formats.base import Data, Scan, Tree
from tfmill.data.formats.common import documents
from tfmill.data.formats.corpora import lists, utterances
from tfmill.data.formats.corpora.lists import SPHINX_RECORDINGS, SPHINX_SUFFIXES, SPHINX_TRANSCRIPTS, Line
from tfmill.data.formats.corpora.utterances import Part, Utterance
from tfmill.data.formats.tables.entry import WHOLE_RECORDING

_FILLERS = ".filler"
_MODEL_FILE = re.compile(r".*\.(dic|dict|phone|filler|lm|lm\.dmp|lm\.bin|cfg|params)", re.IGNORECASE)
_SEGMENT = re.compile(r"(.+?)\s+(\d+)\s+(\d+|-1)(?:\s+(\S+))?")  # a path, its first and last frame, and an id
_ENDING_ID = re.compile(r"(.*?)(?:(?:^|(?<=[\s>]))\(([^()]*)\))?")
_SENTENCE_MARK = re.compile(r"</?s>", re.IGNORECASE)
_PRONUNCIATION_NUMBER = re.compile(r"(?<=\S)\(\d+\)(?!\S)")  # as in READ(2)
_FRAME_MICROSECONDS = 10_000


class _Recording(NamedTuple):
    where: str
    path: str  # without a suffix
    key: str
    segment: tuple[int, int]


class _Transcript(NamedTuple):
    where: str
    words: str
    key: str  # empty if the line has none


class Sphinx:
    """The source for data.format=sphinx. The folder of a recording is its speaker."""

    LOOKS_LIKE: ClassVar = "a Sphinx corpus: etc/NAME_train.fileids and etc/NAME_train.transcription, with wav/"

    def claims(self, tree: Tree, data: Data) -> bool:
        return utterances.may_be_wanted(data) and bool(_list_pairs(tree))

    def scan(self, tree: Tree, data: Data, scratch: Path) -> Scan:
        pairs = _list_pairs(tree)
        scan = utterances.new_scan(splits_from="the lists' names")
        roles = {name: splits.role(file_names.stem(name)) or tree.roles.of(name) for name in pairs}
        if "train" in roles.values():
            unnamed = [name for name in pairs if not roles[name]]
            scan.leave_out([*unnamed, *(pairs[name] for name in unnamed)], "the other lists give the splits")
            pairs = {name: transcripts for name, transcripts in pairs.items() if roles[name]}
        if len({roles[name] for name in pairs}) == 1:
            roles = dict.fromkeys(pairs, "")
        scan.labels_from = short_list(list(pairs.values()))
        scan.used |= {*pairs, *pairs.values(), *filter(_MODEL_FILE.fullmatch, tree.names)}
        parts = [Part(name, roles[name], _read_utterances(tree, name, pairs[name], data)) for name in pairs]
        filler_files = documents.with_suffix(tree, _FILLERS)
        fillers = {line.content.split()[0] for name in filler_files for line in lists.read(tree, name, data)}
        utterances.add_items(parts, utterances.find_audio(parts, tree, scan), tree, scan, fillers)
        reason = "data.path names another list" if tree.focus else "it lacks its .fileids or its .transcription"
        scan.leave_out(documents.with_suffix(tree, *SPHINX_SUFFIXES), reason)
        return scan


def _list_pairs(tree: Tree) -> dict[str, str]:
    """Returns the name of each list of recordings that has transcripts, with the name of those."""
    by_lower_case = {name.lower(): name for name in documents.with_suffix(tree, *SPHINX_SUFFIXES)}
    pairs = {}
    for stem in dict.fromkeys(map(file_names.without_suffix, by_lower_case)):
        recordings = by_lower_case.get(stem + SPHINX_RECORDINGS)
        transcripts = by_lower_case.get(stem + SPHINX_TRANSCRIPTS)
        if recordings and transcripts and tree.focus in ("", recordings, transcripts):
            pairs[recordings] = transcripts
    return pairs


def _read_utterances(tree: Tree, file_ids: str, transcription: str, data: Data) -> list[Utterance]:
    recordings = list(map(_parse_recording, lists.read(tree, file_ids, data)))
    transcripts = list(map(_parse_transcript, lists.read(tree, transcription, data)))
    without_id = [transcript for transcript in transcripts if not transcript.key]
    if 0 < len(without_id) < len(transcripts):
        raise InputError(f"{without_id[0].where} does not end in its recording's name in parentheses, as others do.")
    are_in_step = len(recordings) == len(transcripts) and all(map(_may_match, recordings, transcripts))
    if are_in_step:
        return list(map(_utterance, recordings, transcripts))
    return _matched_by_id(recordings, transcripts, f"{tree.file(file_ids)} and {transcription}")


def _parse_recording(line: Line) -> _Recording:
    path = line.content.replace("\\", "/")
    match = _SEGMENT.fullmatch(path)
    if not match:
        return _Recording(line.where, path, _as_key(path), WHOLE_RECORDING)
    first = int(match[2])
    last = int(match[3])
    if 0 <= last < first:
        raise InputError(f"{line.where} ends at frame {last}, before it begins at frame {first}.")
    frame_count = 0 if last < 0 else last - first + 1
    segment = (first * _FRAME_MICROSECONDS, frame_count * _FRAME_MICROSECONDS)
    return _Recording(line.where, match[1], _as_key(match[4] or match[1]), segment)


def _parse_transcript(line: Line) -> _Transcript:
    match = _ENDING_ID.fullmatch(line.content)
    assert match is not None
    words = _PRONUNCIATION_NUMBER.sub("", _SENTENCE_MARK.sub(" ", match[1]))
    return _Transcript(line.where, words, _as_key(match[2] or ""))


def _as_key(name: str) -> str:
    """Sphinx compares the last parts of the ids, whatever their letter case."""
    return posixpath.basename(name.strip().replace("\\", "/")).casefold().removesuffix(".wav")


def _may_match(recording: _Recording, transcript: _Transcript) -> bool:
    return transcript.key in ("", recording.key)


def _matched_by_id(recordings: Sequence[_Recording], transcripts: Sequence[_Transcript], shown: str) -> list[Utterance]:
    """Pairs lists whose lines are out of step. That is safe only where each id names one line."""
    by_key = {transcript.key: transcript for transcript in transcripts}
    recording_counts = Counter(recording.key for recording in recordings)
    has_repeats = len(by_key) < len(transcripts) or len(recording_counts) < len(recordings)
    if "" in by_key or has_repeats or by_key.keys().isdisjoint(recording_counts):
        lines = zip(recordings, transcripts, strict=False)
        first = next((f" from {a.where} and {b.where} on" for a, b in lines if not _may_match(a, b)), "")
        raise InputError(
            f"{text.normalize_name(shown)} have {len(recordings):,} and {len(transcripts):,} lines, which are out of "
            f"step{first}. Give each recording a transcript, in the same order, that ends in its name in parentheses."
        )
    found = [_utterance(recording, by_key.get(recording.key)) for recording in recordings]
    return found + [Utterance(line.where, "", line.words) for line in transcripts if line.key not in recording_counts]


def _utterance(recording: _Recording, transcript: _Transcript | None) -> Utterance:
    words = transcript.words if transcript else ""
    return Utterance(recording.where, recording.path, words, file_names.folder_of(recording.path), recording.segment)
