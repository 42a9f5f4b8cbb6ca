"""From a corpus's utterances to a scan: finds their audio files, and takes noises out of the transcripts."""

import itertools
import os
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from tfmill.base import counted, short_list, text
from tfmill.data.formats import file_names, labelled_audio, transcripts
from tfmill.data.formats.annotations import Annotation, wanted
from tfmill.data.formats.base import SOUND, Data, Scan, Tree
from tfmill.data.formats.tables import joining
from tfmill.data.formats.tables.entry import WHOLE_RECORDING, Entry
from tfmill.data.formats.tables.finder import FileFinder
from tfmill.store.plan import LeftOut

_MARKER = re.compile(r"<[^<>]+>|\[[^][]+\]|\+\+[^+]+\+\+|!(SIL|sil)")  # such as <unk>, [laughter] or ++NOISE++


class Utterance(NamedTuple):
    """One line of a corpus, joined with what its other lists say.

    Attributes:
        where: The list and the line, for messages.
        path: Its recording as the corpus writes it. It is empty if the corpus does not say.
        transcript: What is said.
        speaker: Who says it, if that is known.
        segment: Its start and length in the recording, in microseconds.
    """

    where: str
    path: str
    transcript: str
    speaker: str = ""
    segment: tuple[int, int] = WHOLE_RECORDING


class Part(NamedTuple):
    """The utterances of one list, with that list's name in the tree and its role."""

    name: str
    role: str
    utterances: list[Utterance]


def may_be_wanted(data: Data) -> bool:
    """Returns whether the recipe leaves room for transcripts. If not, a corpus's audio is read as plain files."""
    return bool(data.format) or (wanted(data) in (None, Annotation.TEXT) and not (data.label or data.label_from))


def new_scan(splits_from: str) -> Scan:
    """Returns a scan of transcripts that has no items yet."""
    reader = labelled_audio.read_audio
    return Scan(Annotation.TEXT, [], reader, splits_from=splits_from, heeded=("encoding",), input=SOUND)


def find_audio(parts: Sequence[Part], tree: Tree, scan: Scan) -> dict[str, list[str]]:
    """Returns the name in the tree of each utterance's recording, or "" if it is not there, by the part's name."""
    finder = FileFinder(tree, tree.audio_files)
    found = {}
    for part in parts:
        paths = sorted({utterance.path for utterance in part.utterances if utterance.path}, key=os.path.isabs)
        names: dict[str, str] = {}
        for _, group in itertools.groupby(paths, os.path.isabs):  # the finder expects paths of one kind
            alike = sorted(group)
            resolved = finder.resolve(alike, part.name, part.role)
            scan.notes += resolved.notes
            names |= _without_strays(dict(zip(alike, resolved.unambiguous(), strict=True)))
        found[part.name] = [names.get(utterance.path, "") for utterance in part.utterances]
    return found


def add_items(
    parts: Sequence[Part], audio: Mapping[str, list[str]], tree: Tree, scan: Scan, fillers: Collection[str] = ()
) -> None:
    """Adds the utterances to the scan, as items or as skipped.

    Args:
        parts: The corpus's lists.
        audio: What `find_audio` returned for them.
        tree: The data set's files.
        scan: Receives the items.
        fillers: Further words that stand for noises, besides those in brackets.

    Raises:
        InputError: If one utterance is listed twice, with different transcripts or splits.
    """
    entries = []
    markers: Counter[str] = Counter()
    for part in parts:
        wordless_count = 0
        for utterance, name in zip(part.utterances, audio[part.name], strict=True):
            words = transcripts.normalize(utterance.transcript).split()
            noises = [word for word in words if word in fillers or _MARKER.fullmatch(word)]
            markers.update(noises)
            spoken = " ".join(word for word in words if word not in noises)
            if noises and not spoken:
                wordless_count += 1
                scan.used.add(name)
                continue
            columns = (("speaker", utterance.speaker),) if utterance.speaker else ()
            entry = Entry(utterance.where, utterance.path, name or None, part.role, spoken)
            entries.append(entry._replace(segment=utterance.segment, columns=columns))
        if wordless_count:
            reason = f"{counted(wordless_count, 'utterances have')} only noise, and no words"
            scan.parts_left_out.append(LeftOut(path=text.normalize_name(part.name), files=0, reason=reason))
    if markers:
        scan.labels_from += f", without the markers {short_list([marker for marker, _ in markers.most_common()], 3)}"
    entries = joining.deduplicate(entries, "Remove one.")
    joining.add_items(entries, tree, scan, no_file="no such audio file", no_label="the transcript is empty or missing")
    scan.leave_out(tree.audio_files, "no list with transcripts names it")


def _without_strays(names: dict[str, str]) -> dict[str, str]:
    """Where folders have kept their names, a file in a folder of another name is another speaker's."""
    kept = {path: name for path, name in names.items() if name and _last_folder(path) == _last_folder(name)}
    if any(map(_last_folder, kept)):
        return kept | {path: name for path, name in names.items() if not _last_folder(path)}
    return names


def _last_folder(path: str) -> str:
    folder = file_names.folder_of(text.normalize_name(path).replace("\\", "/"))
    return file_names.base_name(folder).strip(".").casefold()
