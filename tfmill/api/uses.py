"""`tfmill lineage --span` and `--file`: the versions that some data went into."""

import contextlib
import os
from pathlib import Path
from typing import TypedDict

import numpy as np
import pyarrow.compute as pc

from tfmill import tasks
from tfmill.api import tracing
from tfmill.base import InputError, Unreadable, did_you_mean, short_list, text
from tfmill.data.quality.duplicates.fingerprints import scored_on, trained_on
from tfmill.data.records.encoding import content_hash
from tfmill.io import files
from tfmill.store import sources, versions
from tfmill.store.versions import Version
from tfmill.store.workdir import Workdir


class Use(TypedDict):
    """How many of the examples one version was trained and scored on. None where its records do not tell."""

    version: int
    trained_on: int | None
    scored_on: int | None


class Uses(TypedDict):
    """The result of `tfmill.lineage` for a span or a file."""

    versions: list[Use]


def of_span(model: files.Location, span: str) -> Uses:
    """The versions that used a span's examples, themselves or through the version that they started from.

    Raises:
        InputError: No version was made from such a span.
    """
    workdir, all_versions = _workdir_and_versions(model)
    spans_by_version = {version.number: tracing.spans_of(workdir, version) for version in all_versions}
    _require_span(span, {name for spans in spans_by_version.values() for name in spans})
    uses = []
    digests_by_version: dict[int, np.ndarray] = {}
    for version in all_versions:
        has_span = span in spans_by_version[version.number]
        digests = _digests_by_name(workdir, version, span) if has_span else np.zeros(0, np.int64)
        if digests is None:
            uses.append(_unknown_use(version))
            continue
        inherited = digests_by_version.get(version.card.started_from or 0, digests)
        digests_by_version[version.number] = np.union1d(digests, inherited)
        uses.append(_count_use(version, digests_by_version[version.number]))
    return _without_unused(uses)


def of_file(model: files.Location, file: files.Location) -> Uses:
    """The versions that used what the file holds now, under any name, or anything that its name has held.

    Raises:
        InputError: The file cannot be read, and no version's data had its name.
    """
    workdir, all_versions = _workdir_and_versions(model)
    path = files.path(file)
    exists = path.is_file()
    digests = _digests_by_content(path, all_versions) if exists else set()
    for version in all_versions:
        name = _name_in_data(file, exists, version)
        named_digests = _digests_by_name(workdir, version, text.normalize_name(name)) if name else None
        if named_digests is not None:
            digests.update(named_digests.tolist())
    if not digests:
        problem = "is no image or audio file that can be read" if exists else "is not there"
        raise InputError(f"{file} {problem}, and no version's data had an example of that name.")
    digest_array = np.array(sorted(digests), np.int64)
    return _without_unused([_count_use(version, digest_array) for version in all_versions])


def _workdir_and_versions(model: files.Location) -> tuple[Workdir, list[Version]]:
    workdir = tracing.workdir_of(versions.locate_even_if_removed(model))
    return workdir, versions.all_versions(workdir.serving)


def _require_span(span: str, known_spans: set[str]) -> None:
    if span in known_spans:
        return
    names = sorted(known_spans, key=text.natural_sort_key)
    listing = f" Their spans are: {short_list(names, 20)}." if names else " Their data has no spans."
    raise InputError(f"No version was made from a span called {span}.{did_you_mean(span, names) or listing}")


def _name_in_data(file: files.Location, exists: bool, version: Version) -> str:
    """The file's name below the version's data, or "". A path that leads nowhere is taken to be such a name."""
    data_prefix = f"{version.provenance.data_path}/"
    path = str(files.path(file))
    if path.startswith(data_prefix):
        return path.removeprefix(data_prefix)
    return "" if exists else os.path.normpath(file)


def _digests_by_name(workdir: Workdir, version: Version, name: str) -> np.ndarray | None:
    """The content hashes of the example of that name, or of those within that folder or file. None if unrecorded."""
    table = sources.of(workdir, version)
    if table is None:
        return None
    names = table["source"]
    matches = [pc.equal(names, name), pc.starts_with(names, f"{name}/"), pc.starts_with(names, f"{name}#")]
    is_match = np.any([match.to_numpy() for match in matches], axis=0)
    return np.unique(table["digest"].to_numpy()[is_match])


def _digests_by_content(file: Path, all_versions: list[Version]) -> set[int]:
    """The file's content hash under each input spec that can decode it."""
    digests = set()
    for spec in {tasks.restore(version.card).spec.input for version in all_versions}:
        with contextlib.suppress(Unreadable):
            digests.add(content_hash(spec.decode_file(str(file))) >> 1)  # the index keeps 63 bits
    return digests


def _count_use(version: Version, digests: np.ndarray) -> Use:
    if not version.provenance.is_known:
        return _unknown_use(version)
    return Use(
        version=version.number,
        trained_on=int(np.isin(digests, trained_on(version).digests).sum()),
        scored_on=int(np.isin(digests, scored_on(version).digests).sum()),
    )


def _unknown_use(version: Version) -> Use:
    return Use(version=version.number, trained_on=None, scored_on=None)


def _without_unused(uses: list[Use]) -> Uses:
    """A version whose use is unknown stays in."""
    return {"versions": [use for use in uses if use["trained_on"] != 0 or use["scored_on"]]}
