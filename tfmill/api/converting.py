"""`tfmill convert`: ExampleGen's work alone, into a folder of the user's choice."""

import contextlib
from pathlib import Path

from tfmill.core.base import InputError, events, files
from tfmill.core.base.stored import Stored
from tfmill.core.formats.description import Description, Skipped
from tfmill.core.recipe.recipe import Recipe
from tfmill.core.recipe.settings import Beam, Data
from tfmill.core.sources import fetch
from tfmill.core.store import lock

_STAGING = ".converting"


class Written(Stored):
    task: str
    classes: list[str] | None
    examples: dict[str, int]
    skipped: list[Skipped]
    warnings: list[str]
    out: str


def convert(recipe: Recipe, out: files.Location) -> Written:
    """Earlier records in `out` stay until the new ones are whole."""
    data, folder = recipe.data, files.path(out)
    recipe.beam.check(str(folder))
    fingerprint = fetch.fingerprint(data, [str(folder)])
    if f"{data.path}/".startswith(f"{folder}/"):
        raise InputError(f"{out} holds the data itself. Choose another --out.")
    is_new = not folder.exists()
    _claim(folder)
    try:
        with lock.holding(folder):
            described = _convert(data, recipe.beam, folder, fingerprint)
    except BaseException:
        if is_new:
            files.remove(folder)
        raise
    described.tell()
    for note in described.notes:
        events.listener().warn(note)
    return Written.part_of(described, warnings=described.notes, out=str(folder))


def _claim(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except (FileExistsError, NotADirectoryError, PermissionError) as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}.") from error
    is_ours = any((folder / name).exists() for name in (Description.INDEX, _STAGING))
    if not is_ours and any(not entry.name.startswith(".") for entry in folder.iterdir()):
        raise InputError(f"{folder} holds other files than tfmill's records. Choose an empty or new --out.")


def _convert(data: Data, beam: Beam, folder: Path, fingerprint: str) -> Description:
    from tfmill.core.conversion import spanning
    from tfmill.core.conversion.convert import Conversion, check_skipped

    staging = folder / _STAGING
    files.remove(staging)
    staging.mkdir()
    try:
        description = spanning.convert_all(Conversion(data, [str(folder)], beam=beam), staging, fingerprint)
        check_skipped(description, data.max_skipped)
        files.remove(folder / Description.FILE)  # so that half-replaced records do not open
        for old in list(folder.glob("*/part-*.tfrecord")):
            old.unlink()
            with contextlib.suppress(OSError):
                old.parent.rmdir()
        for name in [Description.INDEX, *description.shards, Description.FILE]:
            (folder / name).parent.mkdir(exist_ok=True)
            (staging / name).rename(folder / name)
    finally:
        files.remove(staging)
    return description
