"""`tfmill check`: the data's health, from records that are thrown away afterwards."""

import tempfile
from pathlib import Path
from typing import Any

from tfmill.components.recipe import Recipe
from tfmill.components.sources import fetch


def check(recipe: Recipe) -> dict[str, Any]:
    fingerprint = fetch.fingerprint(recipe.data)
    from tfmill.components.example_gen import convert, whole
    from tfmill.components.health import examine
    from tfmill.components.records import Records

    with tempfile.TemporaryDirectory(prefix="tfmill-") as folder:
        description = whole.run(convert.Conversion(recipe.data), Path(folder), fingerprint)
        health = examine.examine(Records.open(Path(folder)), recipe.health.near_copies)
    stops = [kind for kind in recipe.health.stop_on if kind in health["findings"]]
    return health | {"warnings": description["notes"], "stops": stops}
