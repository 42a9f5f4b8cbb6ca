"""`tfmill check`: the data's quality, from records that are thrown away afterwards."""

import os
from pathlib import Path

from tfmill import tasks
from tfmill.base import InputError
from tfmill.config.recipe import Recipe
from tfmill.data.formats import fetch
from tfmill.data.quality.findings import Health, Labels
from tfmill.io import files, temp_folders
from tfmill.store.description import show_skipped
from tfmill.store.workdir import Workdir


def check(recipe: Recipe) -> Health:
    """Converts and examines the recipe's data. What would stop a run becomes a warning."""
    fingerprint = fetch.fingerprint(recipe.data)  # first, so that a wrong path fails before the slow imports
    from tfmill.data.quality import health_checks
    from tfmill.data.records import convert, span_conversion, splitting
    from tfmill.store.records import Records
    from tfmill.training import label_issues

    splitter = splitting.Splitter(recipe.health.near_copies)
    conversion = convert.Conversion(recipe.data, splitter=splitter, in_detail=recipe.train.may_be_pretrained)
    suspect_labels = Labels()
    with temp_folders.for_block() as folder:
        description = span_conversion.convert_uncached(conversion, folder, fingerprint)
        records = Records.open(folder)
        health, _ = health_checks.check(records, recipe.health.near_copies)
        warnings = list(description.notes)
        try:
            records.require_splits()
            warnings += tasks.restore(description).spec.target.review(records)
        except InputError as error:
            warnings.append(f"A run would stop here: {error}")
        else:
            if recipe.health.labels:
                feature_cache = _lasting_feature_cache(recipe) or folder / ".features"
                suspect_labels = label_issues.examine(records, recipe, feature_cache)
    try:
        convert.check_skipped(description, recipe.data.max_skipped)
    except InputError:
        warnings.append("A run would stop here: more is skipped than data.max_skipped allows.")
    show_skipped(health.skipped)
    stops = [kind for kind in recipe.health.stop_on if kind in health.findings]
    return health.replace(**dict(suspect_labels), left_out=description.left_out, warnings=warnings, stops=stops)


def _lasting_feature_cache(recipe: Recipe) -> Path | None:
    """Where a later run will look for a backbone's features, if a check can write there.

    The folder is made only if a backbone runs, and that does not make it a work folder.
    """
    workdir = Workdir.at(recipe.workdir)
    is_remote = files.is_remote(workdir.root)
    is_in_data = str(workdir.root).startswith(f"{recipe.data.path}/")  # where readers skip only a real work folder
    if (is_remote or is_in_data) and not workdir.exists():
        return None
    if is_remote:
        return workdir.features
    nearest = next(folder for folder in (workdir.features, *workdir.features.parents) if os.path.lexists(folder))
    return workdir.features if nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK) else None
