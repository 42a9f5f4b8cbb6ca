"""`tfmill convert`: ExampleGen's work alone, into a folder of the user's choice."""

import contextlib
import os
from pathlib import Path
from typing import Any

from tfmill.core.base import events, files
from tfmill.core.base.errors import InputError
from tfmill.core.formats import records
from tfmill.core.recipe.recipe import Recipe
from tfmill.core.recipe.settings import Beam, Data
from tfmill.core.sources import fetch
from tfmill.core.store import lock

_STAGING = ".converting"


def convert(recipe: Recipe, out: str | os.PathLike[str]) -> dict[str, Any]:
    """Earlier records in `out` stay until the new ones are whole."""
    data, folder = recipe.data, files.path(out)
    recipe.beam.check(str(folder))
    fetch.fingerprint(data, [str(folder)])
    if f"{data.path}/".startswith(f"{folder}/"):
        raise InputError(f"{out} holds the data itself. Choose another --out.")
    is_new = not folder.exists()
    _claim(folder)
    try:
        with lock.holding(folder):
            description = _convert(data, recipe.beam, folder)
    except BaseException:
        if is_new:
            files.remove(folder)
        raise
    events.listener().finished("ExampleGen", {"info": description})
    keys = ("task", "classes", "examples", "skipped")
    return {**{key: description[key] for key in keys}, "warnings": description["notes"], "out": str(folder)}


def _claim(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except (FileExistsError, NotADirectoryError, PermissionError) as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}.") from error
    is_ours = any((folder / name).exists() for name in (records.INDEX, _STAGING))
    if not is_ours and any(not entry.name.startswith(".") for entry in folder.iterdir()):
        raise InputError(f"{folder} holds other files than tfmill's records. Choose an empty or new --out.")


def _convert(data: Data, beam: Beam, folder: Path) -> dict[str, Any]:
    from tfmill.core.conversion import convert as example_gen
    from tfmill.core.conversion import whole

    staging = folder / _STAGING
    files.remove(staging)
    staging.mkdir()
    try:
        description = whole.run(
            example_gen.Conversion(data, [str(folder)], beam=beam), staging, fetch.fingerprint(data, [str(folder)])
        )
        example_gen.check_skipped(description, data.max_skipped)
        files.remove(folder / records.DESCRIPTION)  # so that half-replaced records do not open
        for old in list(folder.glob("*/part-*.tfrecord")):
            old.unlink()
            with contextlib.suppress(OSError):
                old.parent.rmdir()
        for name in [records.INDEX, *description["shards"], records.DESCRIPTION]:
            (folder / name).parent.mkdir(exist_ok=True)
            (staging / name).rename(folder / name)
    finally:
        files.remove(staging)
    return description
