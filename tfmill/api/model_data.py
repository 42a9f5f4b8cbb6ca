"""Records that fit a pushed model."""

from pathlib import Path

import numpy as np

from tfmill import tasks
from tfmill.base import InputError
from tfmill.config.recipe import Recipe
from tfmill.data.quality import examine
from tfmill.data.quality.duplicates import fingerprints, trained_groups
from tfmill.data.records import convert, spanning, splitting, survey
from tfmill.evaluation import leaks
from tfmill.store import reuse
from tfmill.store.records import Examples, Records
from tfmill.store.results import Converted
from tfmill.store.versions import Version
from tfmill.store.workdir import Workdir


def converted(version: Version, recipe: Recipe, fingerprint: str, folder: Path) -> Records:
    """The recipe's data, at the model's size and with its class ids."""
    data, layout = recipe.data, tasks.restore(version.card).spec
    try:
        splitter = splitting.Splitter(recipe.health.near_copies, version)
        conversion = convert.Conversion(data, serving=layout, classes=layout.class_names or (), splitter=splitter)
        description = spanning.convert_and_account(conversion, folder, fingerprint)
    except survey.OtherData as error:
        raise InputError(f"{data.path} is not what {version.folder} was made for: {layout.describe()}.") from error
    convert.check_skipped(description, data.max_skipped)
    return Records.open(folder)


def leaks_among(
    examples: Examples, records: Records, version: Version, fingerprint: str, recipe: Recipe
) -> leaks.Found:
    """As the gate finds them. A version that has left its work folder is taken to have seen the training split."""
    layout, everything = tasks.restore(records.description).spec, records.everything
    with_near_copies = recipe.health.near_copies
    if version.provenance.is_known:
        trained_on = fingerprints.trained_on(version)
    elif records.description.own_splits or fingerprint == version.card.data.fingerprint:
        trained_on = fingerprints.Fingerprints.of(records.split("train"), layout)
    else:
        trained_on = fingerprints.Fingerprints.nothing()
    repeats = leaks.repeats(examples, trained_on, layout, with_near_copies)
    trained = everything.where(np.isin(everything.column("digest"), trained_on.digests))
    if with_near_copies:
        near = examine.near_leaks(trained, examples.where(~repeats), layout)
        repeats |= np.isin(examples.column("digest"), np.union1d(near, fingerprints.leaked(version).digests))
    in_trained_groups = records.in_trained_groups(examples, trained)
    if not recipe.data.ignores_groups:
        in_trained_groups = in_trained_groups | trained_groups.among(examples, records.description.grouped_by, version)
    return leaks.Found(repeats, in_trained_groups)


def kept(version: Version) -> Records | None:
    """Those that it was made from, if it lies in a work folder that still has them."""
    made_from, layout = version.card.data, tasks.restore(version.card).spec
    for output in reuse.finished(Workdir(version.folder.parent.parent).steps / Converted.STEP, Converted):
        found = output.result
        is_same = found.key == made_from.key if made_from.key else found.fingerprint == made_from.fingerprint
        if is_same and found.examples == made_from.examples and tasks.restore(found).spec == layout:
            return Records.open(output.folder)
    return None
