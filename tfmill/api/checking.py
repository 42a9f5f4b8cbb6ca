"""`tfmill check`: the data's health, from records that are thrown away afterwards."""

import tempfile
from pathlib import Path
from typing import Any

from tfmill.core import tasks
from tfmill.core.base.errors import InputError
from tfmill.core.recipe.recipe import Recipe
from tfmill.core.sources import fetch


def check(recipe: Recipe) -> dict[str, Any]:
    fingerprint = fetch.fingerprint(recipe.data)
    from tfmill.core.conversion import convert, whole
    from tfmill.core.formats.records import Records
    from tfmill.core.health import examine

    with tempfile.TemporaryDirectory(prefix="tfmill-") as folder:
        description = whole.run(convert.Conversion(recipe.data), Path(folder), fingerprint)
        records = Records.open(Path(folder))
        health = examine.examine(records, recipe.health.near_copies)
        try:
            records.require_splits(recipe.data.group_by)
            warnings = description["notes"] + tasks.restore(description)[1].review(records)
        except InputError as error:
            warnings = [*description["notes"], f"A run would stop here: {error}"]
    stops = [kind for kind in recipe.health.stop_on if kind in health["findings"]]
    return health | {"warnings": warnings, "stops": stops}
