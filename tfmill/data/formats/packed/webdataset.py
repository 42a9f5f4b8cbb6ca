"""WebDataset: tar shards in which the members of one sample share a key, such as 0017.jpg and 0017.cls."""

import itertools
import json
import re
import tarfile
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any, ClassVar

from tfmill.base import InputError, events, text
from tfmill.data.formats import file_names, ignored_files
from tfmill.data.formats.base import Data, Scan, Tree
from tfmill.data.formats.common import documents
from tfmill.data.formats.packed import fields, scanning, shards
from tfmill.data.formats.packed.shards import Blob, Example, Shard
from tfmill.io import archives

FORMAT = "webdataset"
_SUFFIXES = (".tar", ".tar.gz", ".tgz")
_MEMBER_NAME = re.compile(r"((?:.*/)?[^./]+)\.([^/]+)")  # the key ends at the first dot of the base name
_METADATA_NAME = re.compile(r"__[^/]*__($|/)")
_NUMBERED_SHARD = re.compile(r"\d{3}\.(tar|tar\.gz|tgz)$", re.IGNORECASE)
_JSON_SUFFIXES = ("json", "jsn")
_TEXT_SUFFIXES = ("cls", "cls2", "class", "label", "count", "index", "inx", "id", "txt", "text", "transcript", "wrd")
_DAMAGE_ERRORS = (tarfile.TarError, EOFError, OSError, zlib.error)
_PROBED_MEMBERS = 128
_PROBED_SHARDS = 4
_MAX_TEXT_BYTES = 2**24


@dataclass(slots=True)
class _Sample:
    """The members of one key, by their extensions in lower case."""

    key: str
    blobs: dict[str, Blob] = field(default_factory=dict)  # images and audio
    texts: dict[str, bytes] = field(default_factory=dict)
    others: tuple[str, ...] = ()  # such as pickles, which are never loaded

    @property
    def extensions(self) -> list[str]:
        return [*self.blobs, *self.texts, *self.others]


class WebDataset:
    """The source for data.format=webdataset. Plain shards are read in place, and gzipped ones from scratch files."""

    LOOKS_LIKE: ClassVar = "WebDataset shards: tar files with members such as 0017.jpg and 0017.cls"

    def claims(self, tree: Tree, data: Data) -> bool:
        names = [] if tree.focus else documents.with_suffix(tree, *_SUFFIXES)
        if data.format:
            return bool(names)
        # Shards that sort first may be a test set without labels.
        for name in dict.fromkeys(names[:_PROBED_SHARDS] + names[-_PROBED_SHARDS:]):
            if count := len(_first_samples(tree.path(name))):
                return shards.outnumber_loose_files(count * len(names), tree)
        return False

    def scan(self, tree: Tree, data: Data, scratch: Path) -> Scan:
        names = documents.with_suffix(tree, *_SUFFIXES)
        read = {}
        with events.listener().progress("Reading shards", len(names)) as advance:
            for number, name in enumerate(names):
                file = archives.gunzipped(tree.path(name), scratch / f"shard-{number}")
                read[name] = _read_shard(file, tree.file(name))
                advance(1)
        titles = _media_titles([sample for samples in read.values() for sample in samples])
        packed = [_as_shard(name, samples, titles, data) for name, samples in read.items() if samples]
        scan = scanning.scan(packed, tree, data, scratch, noun="field")
        scan.leave_out(names, "it holds no samples")
        return scan


def is_shard(file: Path, data: Data) -> bool:
    """Returns whether an archive that data.path names is a shard, and not a packed folder that is to be unpacked.

    Images beside text files of the same names are many other formats too, so only WebDataset's own marks count.
    """
    if not file.name.lower().endswith(_SUFFIXES):
        return False
    if data.format:
        return data.format == FORMAT
    samples = _first_samples(file)
    if not samples:
        return False
    first = samples[0]
    titles = [title for sample in samples for title in _example_values(sample, data)[0]]
    if "cls" in first.texts or ("json" in first.texts and any(map(fields.is_label_title, titles))):
        return True
    has_json = "json" in first.texts and "shapes" not in titles  # which labelme writes
    has_named_parts = sum("." in extension for extension in first.blobs) > 0 and len(first.blobs) > 1
    return bool(_NUMBERED_SHARD.search(file.name)) and "/" not in first.key and (has_json or has_named_parts)


def _first_samples(file: Path) -> list[_Sample]:
    """Returns the first samples that have a second member beside an image or audio, if most do, and do so alike."""
    try:
        with file.open("rb") as stream, tarfile.open(fileobj=stream) as archive:
            samples = _grouped(archive, itertools.islice(_members(archive), _PROBED_MEMBERS), "", file.name)
    except (*_DAMAGE_ERRORS, InputError):
        return []
    labelled = [sample for sample in samples if sample.blobs and len(sample.extensions) > 1]
    counts = Counter(extension for sample in labelled for extension in sample.extensions)
    are_alike = 2 * max(counts.values(), default=0) > len(labelled)  # not so where the files' own names have dots
    return labelled if are_alike and 2 * len(labelled) >= len(samples) else []


def _read_shard(file: Path, shown: str) -> list[_Sample]:
    try:
        with file.open("rb") as stream, tarfile.open(fileobj=stream, mode="r:") as archive:
            samples = _grouped(archive, _members(archive), str(file), shown)
            _check_end_mark(stream, archive.offset)
    except _DAMAGE_ERRORS as error:
        raise InputError(f"{shown} is damaged or cut short ({error}). Download or copy it again.") from error
    return samples


def _check_end_mark(stream: IO[bytes], offset: int) -> None:
    """The tarfile module takes a cut between members, or a damaged header, for the end."""
    stream.seek(offset)
    if stream.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
        raise EOFError("no end-of-archive mark")


def _members(archive: tarfile.TarFile) -> Iterator[tarfile.TarInfo]:
    while member := archive.next():
        archive.members.clear()  # type: ignore[attr-defined]  # it would keep every header in memory
        member.name = member.name.removeprefix("./")
        if member.isreg() and not _METADATA_NAME.match(member.name) and not ignored_files.matches_path(member.name):
            yield member


def _grouped(archive: tarfile.TarFile, members: Iterator[tarfile.TarInfo], file: str, shown: str) -> list[_Sample]:
    """Groups members by key. They should be neighbours, but `tar` scatters them unless it is told to sort."""
    samples: list[_Sample] = []
    by_key: dict[str, _Sample] = {}
    previous_key = ""
    for member in members:
        match = _MEMBER_NAME.fullmatch(member.name)
        if not match:
            continue
        key = match[1]
        extension = match[2].lower()
        is_taken = key in by_key and extension in by_key[key].extensions
        if is_taken and key == previous_key:
            raise InputError(f"{shown} holds {member.name} twice in one sample. Give each sample its own key.")
        if is_taken or key not in by_key:
            by_key[key] = _Sample(key)
            samples.append(by_key[key])
        _add_member(by_key[key], extension, member, archive, file)
        previous_key = key
    return samples


def _add_member(sample: _Sample, extension: str, member: tarfile.TarInfo, archive: tarfile.TarFile, file: str) -> None:
    is_text = extension.rpartition(".")[2] in (*_TEXT_SUFFIXES, *_JSON_SUFFIXES)
    if shards.media_kind(member.name) and member.size:
        sample.blobs[extension] = Blob(file, member.offset_data, member.size)
    elif is_text and member.size <= _MAX_TEXT_BYTES and (content := archive.extractfile(member)):
        sample.texts[extension] = content.read()
    else:
        sample.others += (extension,)


def _media_titles(samples: Sequence[_Sample]) -> dict[str, str]:
    """Returns each extension's field. Those that differ in format alone, and that no sample has both of, share one."""
    combinations = Counter(tuple(sample.blobs) for sample in samples)
    titles: dict[str, str] = {}
    for extensions, _ in combinations.most_common():
        for extension in extensions:
            beside = {titles.get(other) for others in combinations if extension in others for other in others}
            alike = (title for title in titles.values() if _part_of(title) == _part_of(extension))
            titles.setdefault(extension, next((title for title in alike if title not in beside), extension))
    return titles


def _part_of(extension: str) -> tuple[str, str]:
    """Returns what mask.png and mask.bmp have in common."""
    return extension.rpartition(".")[0], shards.media_kind(f".{extension}")


def _as_shard(name: str, samples: Sequence[_Sample], titles: dict[str, str], data: Data) -> Shard:
    roles = shards.roles_of(list({file_names.folder_of(sample.key) for sample in samples}))
    repeats: Counter[str] = Counter()
    examples = []
    for sample in samples:
        repeats[sample.key] += 1
        source = f"{name}/{sample.key}" + (f"#{repeats[sample.key]}" if repeats[sample.key] > 1 else "")
        values, problem = _example_values(sample, data)
        role = roles[file_names.folder_of(sample.key)]
        examples.append(Example(text.normalize_name(source), values, role, problem))
    blobs = [{titles[extension]: blob for extension, blob in sample.blobs.items()} for sample in samples]
    media = {title: shards.media_kind(f".{title}") for title in set().union(*blobs)}
    return Shard(name, examples, media, lambda title: [by_title.get(title) for by_title in blobs])


def _example_values(sample: _Sample, data: Data) -> tuple[dict[str, Any], str]:
    """Returns the text members and the keys of the JSON ones, and what is wrong with any that cannot be read."""
    values: dict[str, Any] = {}
    keys: dict[str, Any] = {}
    problem = ""
    for extension, content in sample.texts.items():
        try:
            decoded = content.decode(data.encoding or "utf-8").lstrip("\ufeff").strip()
            value = json.loads(decoded) if extension.endswith(_JSON_SUFFIXES) else decoded
        except UnicodeError:
            problem = f"its .{extension} is not {data.encoding or 'UTF-8'}; name its encoding in data.encoding"
        except (ValueError, RecursionError) as error:
            problem = f"its .{extension} is not JSON: {error}"
        else:
            if isinstance(value, dict):
                keys |= fields.flattened(value)
            else:
                values[extension] = value
    return values | {f"json.{key}" if key in values else key: value for key, value in keys.items()}, problem
