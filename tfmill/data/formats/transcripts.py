"""Transcripts in text files, and their normalized spelling."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence

from tfmill.base import text
from tfmill.data.formats.base import Data, Scan, Tree
from tfmill.data.formats.file_names import folder_distance, folder_of, stem
from tfmill.data.formats.tables.entry import Entry
from tfmill.data.formats.tables.finder import FileFinder
from tfmill.data.formats.tables.table import Table
from tfmill.io import files

_SUFFIXES = (".txt", ".lab")
_PROBED_FILES = 32
_MARKED_TIMES = re.compile(r"\d+[.,]\d+[ \t,;]+\d+[.,]\d+")
_SAMPLE_RANGE = re.compile(r"^(\d+)[ \t]+(\d{3,})[ \t]+(?=\S)", re.MULTILINE)  # before the words, as in TIMIT


def normalize(transcript: str) -> str:
    """Collapses white space, and drops invisible characters such as soft hyphens, which no audio could teach."""
    if not transcript.isascii():
        transcript = "".join(c for c in transcript if c in text.JOINERS or unicodedata.category(c) != "Cf")
    return " ".join(text.normalize_name(transcript).split())


def sidecars(tree: Tree, data: Data) -> dict[str, str]:
    """Returns each audio file's text file, or "": one of the same name, in its folder or in a parallel one.

    Files of marked times, as Audacity writes them, are no transcripts. For those, and for none, the result is empty.
    """
    return tree.once((__name__, data.encoding), lambda: _find_sidecars(tree, data))


def _find_sidecars(tree: Tree, data: Data) -> dict[str, str]:
    text_files_by_stem = defaultdict(list)
    txt_before_lab = sorted(filter(_is_text_file, tree.names), key=lambda name: name.lower().endswith(".lab"))
    for name in txt_before_lab:
        text_files_by_stem[stem(name)].append(name)
    audio_folders = set(map(folder_of, tree.audio_files))
    by_clip = {clip: _sidecar(clip, text_files_by_stem[stem(clip)], audio_folders) for clip in tree.audio_files}
    probed = list(filter(None, by_clip.values()))[:_PROBED_FILES]
    contents = [text.read_leniently(tree.path(name), data.encoding).strip() for name in probed]
    marked_count = sum(bool(_MARKED_TIMES.match(content)) for content in contents)
    return by_clip if probed and 2 * marked_count <= sum(map(bool, contents)) else {}


def from_sidecars(tree: Tree, data: Data, scan: Scan) -> list[Entry]:
    """Returns an entry for every audio file, with the text of its sidecar, or none if there are no `sidecars`."""
    by_clip = sidecars(tree, data)
    transcripts = _read_files(tree, list(filter(None, by_clip.values())), data, scan)
    return [
        Entry(
            where=text.normalize_name(sidecar or "no .txt beside it"),
            written=text.normalize_name(clip),
            name=clip,
            role=tree.roles.of(clip),
            value=transcripts.get(sidecar, ""),
        )
        for clip, sidecar in by_clip.items()
    ]


def from_named_files(table: Table, cells: Sequence[str], data: Data, scan: Scan) -> list[str] | None:
    """Returns each row's transcript if most of the cells name text files, and otherwise None."""
    if 2 * sum(map(_is_text_file, cells)) <= len(cells):
        return None
    finder = FileFinder(table.tree, filter(_is_text_file, table.tree.names))
    names = finder.resolve(cells, table.file, table.role).unambiguous()
    transcripts = _read_files(table.tree, list(filter(None, names)), data, scan)
    return [transcripts.get(name, "") for name in names]


def _is_text_file(name: str) -> bool:
    return name.lower().endswith(_SUFFIXES)


def _sidecar(clip: str, candidates: list[str], audio_folders: set[str]) -> str:
    for name in candidates:
        if folder_of(name).casefold() == folder_of(clip).casefold():
            return name
    parallel = [
        name for name in candidates if folder_of(name) not in audio_folders and folder_distance(name, clip) <= 1
    ]
    return parallel[0] if len(parallel) == 1 else ""


def _read_files(tree: Tree, names: Sequence[str], data: Data, scan: Scan) -> dict[str, str]:
    scan.used.update(names)
    contents = files.map_concurrently(lambda name: text.read_text(tree.path(name), data.encoding), names, tree.root)
    transcripts = {name: content.strip() for name, content in zip(names, contents, strict=True)}
    if all(_starts_with_sample_range(transcript) for transcript in transcripts.values() if transcript):
        transcripts = {name: _SAMPLE_RANGE.sub("", transcript) for name, transcript in transcripts.items()}
    return {name: normalize(transcript) for name, transcript in transcripts.items()}


def _starts_with_sample_range(transcript: str) -> bool:
    match = _SAMPLE_RANGE.match(transcript)
    return match is not None and int(match[1]) < int(match[2])
