"""Records that fit a pushed model, for `evaluate` and `export`."""

from pathlib import Path

import numpy as np

from tfmill import tasks
from tfmill.base import InputError
from tfmill.config.recipe import Recipe
from tfmill.data.quality import leakage
from tfmill.data.quality.duplicates import fingerprints, trained_groups
from tfmill.data.records import convert, planning, span_conversion, splitting
from tfmill.evaluation import leaks
from tfmill.store import reuse
from tfmill.store.records import Examples, Records
from tfmill.store.results import Converted
from tfmill.store.versions import Version
from tfmill.store.workdir import Workdir


def convert_for(version: Version, recipe: Recipe, fingerprint: str, folder: Path) -> Records:
    """Converts the recipe's data into `folder`, with the version's input size and class ids.

    Raises:
        InputError: The data is for another task or modality, or too much of it cannot be read.
    """
    data = recipe.data
    spec = tasks.restore(version.card).spec
    splitter = splitting.Splitter(recipe.health.near_copies, version)
    conversion = convert.Conversion(data, serving=spec, classes=spec.class_names or (), splitter=splitter)
    try:
        description = span_conversion.convert_uncached(conversion, folder, fingerprint)
    except planning.UnrelatedData as error:
        problem = f"{data.path} is not what {version.folder} was made for: {spec.describe()}."
        advice = ["If only the names of its classes differ, map them with data.rename."] if spec.class_names else []
        raise InputError(problem, *advice) from error
    convert.check_skipped(description, data.max_skipped)
    return Records.open(folder)


def find_leaks(
    examples: Examples, records: Records, version: Version, fingerprint: str, recipe: Recipe
) -> leaks.LeakMasks:
    """Finds the examples that repeat the version's training data or share a group with it, as the gate does.

    Args:
        examples: Those of the records that are about to be scored.
        records: From `convert_for`.
        version: The model.
        fingerprint: Of the data that the records were converted from.
        recipe: Says whether near-duplicates and groups count.
    """
    spec = tasks.restore(records.description).spec
    with_near_duplicates = recipe.health.near_copies
    training_fingerprints = _training_fingerprints(records, version, fingerprint)
    repeats = leaks.repeats(examples, training_fingerprints, spec, with_near_duplicates)
    was_trained_on = np.isin(records.everything.column("digest"), training_fingerprints.digests)
    training_examples = records.everything.where(was_trained_on)
    if with_near_duplicates:
        near_duplicates = leakage.near_duplicate_digests(training_examples, examples.where(~repeats), spec)
        leaked_digests = np.union1d(near_duplicates, fingerprints.leaked(version).digests)
        repeats |= np.isin(examples.column("digest"), leaked_digests)
    in_trained_groups = records.in_trained_groups(examples, training_examples)
    if not recipe.data.ignores_groups:
        in_trained_groups = in_trained_groups | trained_groups.among(examples, records.description.grouped_by, version)
    return leaks.LeakMasks(repeats, in_trained_groups)


def known_leaks(examples: Examples, records: Records, version: Version) -> leaks.LeakMasks:
    """The leaks that the gate found, among examples of the version's own `training_records`."""
    repeated = np.union1d(records.split("train").column("digest"), fingerprints.leaked(version).digests)
    return leaks.LeakMasks(np.isin(examples.column("digest"), repeated), records.in_trained_groups(examples))


def _training_fingerprints(records: Records, version: Version, fingerprint: str) -> fingerprints.Fingerprints:
    """A version that has left its work folder is taken to have been trained on the records' training split."""
    if version.provenance.is_known:
        return fingerprints.trained_on(version)
    if records.description.own_splits or fingerprint == version.card.data.fingerprint:
        return fingerprints.Fingerprints.of(records.split("train"), tasks.restore(records.description).spec)
    return fingerprints.Fingerprints.nothing()


def training_records(version: Version) -> Records | None:
    """The records that a version was made from, if it lies in a work folder that still has them."""
    data = version.card.data
    spec = tasks.restore(version.card).spec
    workdir = Workdir(version.folder.parent.parent)
    for output in reuse.finished(workdir.steps / Converted.STEP, Converted):
        conversion = output.result
        is_same_data = conversion.key == data.key if data.key else conversion.fingerprint == data.fingerprint
        if is_same_data and conversion.examples == data.examples and tasks.restore(conversion).spec == spec:
            return Records.open(output.folder)
    return None
