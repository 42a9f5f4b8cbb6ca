"""`tfmill check`: the data's health, from records that are thrown away afterwards."""

from tfmill import tasks
from tfmill.base import InputError
from tfmill.config.recipe import Recipe
from tfmill.data.formats import fetch
from tfmill.data.quality.findings import Health, Labels
from tfmill.io import files
from tfmill.store.description import tell_skipped
from tfmill.store.workdir import Workdir


def check(recipe: Recipe) -> Health:
    fingerprint = fetch.fingerprint(recipe.data)
    from tfmill.data.quality import examine
    from tfmill.data.records import convert, spanning, splitting
    from tfmill.store.records import Records
    from tfmill.training import label_issues

    with files.temporary() as folder:
        splitter, doubted = splitting.Splitter(recipe.health.near_copies), Labels()
        conversion = convert.Conversion(recipe.data, splitter=splitter, in_detail=recipe.train.may_be_pretrained)
        description = spanning.convert_and_account(conversion, folder, fingerprint)
        records = Records.open(folder)
        health, _ = examine.examine(records, recipe.health.near_copies)
        try:
            records.require_splits()
            warnings = description.notes + tasks.restore(description).spec.target.review(records)
        except InputError as error:
            warnings = [*description.notes, f"A run would stop here: {error}"]
        else:
            if recipe.health.labels:
                workdir = Workdir.at(recipe.workdir)  # which a check never makes
                doubted = label_issues.examine(
                    records, recipe, workdir.features if workdir.exists() else folder / ".features"
                )
    try:
        convert.check_skipped(description, recipe.data.max_skipped)
    except InputError:
        warnings.append("A run would stop here: more is skipped than data.max_skipped allows.")
    tell_skipped(health.skipped)
    stops = [kind for kind in recipe.health.stop_on if kind in health.findings]
    return health.replace(**dict(doubted), left_out=description.left_out, warnings=warnings, stops=stops)
