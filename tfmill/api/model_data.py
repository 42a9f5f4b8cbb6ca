"""Records that fit a pushed model."""

from pathlib import Path

from tfmill.core import tasks
from tfmill.core.base import InputError
from tfmill.core.conversion import convert, holding_out, spanning, survey
from tfmill.core.formats.records import Records
from tfmill.core.recipe.recipe import Recipe
from tfmill.core.store import reuse
from tfmill.core.store.results import Converted
from tfmill.core.store.versions import Version
from tfmill.core.store.workdir import Workdir


def converted(version: Version, recipe: Recipe, fingerprint: str, folder: Path) -> Records:
    """The recipe's data, at the model's size and with its class ids."""
    data, layout = recipe.data, tasks.restore(version.card)[1]
    try:
        splitter = holding_out.Splitter(recipe.health.near_copies, version)
        conversion = convert.Conversion(data, serving=layout, classes=layout.names() or (), splitter=splitter)
        description = spanning.convert_and_account(conversion, folder, fingerprint)
    except survey.OtherData as error:
        raise InputError(f"{data.path} is not what {version.folder} was made for: {layout.describe()}.") from error
    convert.check_skipped(description, data.max_skipped)
    return Records.open(folder)


def kept(version: Version) -> Records | None:
    """Those that it was made from, if it lies in a work folder that still has them."""
    made_from, layout = version.card.data, tasks.restore(version.card)[1]
    for output in reuse.finished(Workdir(version.folder.parent.parent).steps / Converted.STEP, Converted):
        found = output.result
        is_same = found.key == made_from.key if made_from.key else found.fingerprint == made_from.fingerprint
        if is_same and found.examples == made_from.examples and tasks.restore(found)[1] == layout:
            return Records.open(output.folder)
    return None
