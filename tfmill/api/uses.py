"""`tfmill lineage --span` and `--file`: the versions that some data went into."""

import contextlib
import os
from typing import TypedDict

import numpy as np
import pyarrow.compute as pc

from tfmill import tasks
from tfmill.api import tracing
from tfmill.base import InputError, Unreadable, nearest, some, text
from tfmill.data.quality.duplicates.fingerprints import scored_on, trained_on
from tfmill.data.records.encoding import digest_of
from tfmill.io import files
from tfmill.store import sources, versions
from tfmill.store.versions import Version
from tfmill.store.workdir import Workdir


class Use(TypedDict):
    version: int
    trained_on: int | None  # examples; unknown for a span of a version that the first release pushed
    scored_on: int | None


class Uses(TypedDict):
    versions: list[Use]


def of_span(model: files.Location, span: str) -> Uses:
    workdir, every = _versions(model)
    having = {version.number: tracing.spans_of(workdir, version) for version in every}
    if not any(span in spans for spans in having.values()):
        known = sorted({name for spans in having.values() for name in spans}, key=text.natural)
        hint = nearest(span, known) or (
            f" Their spans are: {some(known, 20)}." if known else " Their data has no spans."
        )
        raise InputError(f"No version was made from a span called {span}.{hint}")
    found: dict[int, Use] = {}
    inherited: dict[int, np.ndarray] = {}
    for version in every:
        digests = _named(workdir, version, span) if span in having[version.number] else np.zeros(0, np.int64)
        if digests is None:
            found[version.number] = Use(version=version.number, trained_on=None, scored_on=None)
            continue
        inherited[version.number] = np.union1d(digests, inherited.get(version.card.started_from or 0, digests))
        found[version.number] = _use(version, inherited[version.number])
    return _those_with_any(list(found.values()))


def of_file(model: files.Location, file: files.Location) -> Uses:
    """By what the file holds now, under any name, and by all that its name has held."""
    workdir, every = _versions(model)
    digests, is_known = {*_contents(str(file), every)}, files.path(file).is_file()
    for version in every:
        root, whole = f"{version.provenance.data_path}/", str(files.path(file))
        name = whole.removeprefix(root) if whole.startswith(root) else "" if is_known else os.path.normpath(file)
        if name and (named := _named(workdir, version, text.clean(name))) is not None:
            digests |= set(named.tolist())
    if not digests:
        problem = "is no image or sound that can be read" if is_known else "is not there"
        raise InputError(f"{file} {problem}, and no version's data had an example of that name.")
    return _those_with_any([_use(version, np.array(sorted(digests), np.int64)) for version in every])


def _versions(model: files.Location) -> tuple[Workdir, list[Version]]:
    workdir = tracing.home_of(versions.locate(model))
    return workdir, versions.every(workdir.serving)


def _named(workdir: Workdir, version: Version, name: str) -> np.ndarray | None:
    """The content hashes of the example of that name, or of those within that folder or file."""
    if (table := sources.of(workdir, version)) is None:
        return None
    matches = [pc.equal(table["source"], name), *(pc.starts_with(table["source"], name + sign) for sign in "/#")]
    return np.unique(table["digest"].to_numpy()[np.any([one.to_numpy() for one in matches], 0)])


def _contents(file: str, every: list[Version]) -> set[int]:
    found = set()
    specs = {tasks.restore(version.card).spec.input for version in every} if files.path(file).is_file() else ()
    for spec in specs:
        with contextlib.suppress(Unreadable):
            found.add(digest_of(spec.decode_file(str(files.path(file)))) >> 1)
    return found


def _use(version: Version, digests: np.ndarray) -> Use:
    if not version.provenance.is_known:
        return Use(version=version.number, trained_on=None, scored_on=None)
    trained, scored = (int(np.isin(digests, one.digests).sum()) for one in (trained_on(version), scored_on(version)))
    return Use(version=version.number, trained_on=trained, scored_on=scored)


def _those_with_any(uses: list[Use]) -> Uses:
    return {"versions": [one for one in uses if one["trained_on"] != 0 or one["scored_on"]]}
