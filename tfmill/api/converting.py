"""`tfmill convert`: ExampleGen's work alone, into a folder of the user's choice."""

import contextlib
import re
from pathlib import Path

from tfmill.base import InputError, events
from tfmill.config.recipe import Recipe
from tfmill.data.formats import fetch
from tfmill.io import files
from tfmill.store import lock
from tfmill.store.description import Description, Skipped
from tfmill.store.plan import LeftOut
from tfmill.store.stored import Stored

_STAGING = ".converting"
_REPLACED = ".replaced.json"  # the shards that are ours, while no description is in place


class Written(Stored):
    task: str
    classes: list[str] | None
    examples: dict[str, int]
    skipped: list[Skipped]
    left_out: list[LeftOut]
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
            described = _convert(recipe, folder, fingerprint)
    except BaseException:
        if is_new:
            files.remove(folder)
        raise
    described.tell()
    for note in described.notes:
        events.listener().warn(note)
    return Written.part_of(described, warnings=described.notes, out=str(folder))


def _claim(folder: Path) -> None:
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file, and --out must name a folder.")
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except (FileExistsError, NotADirectoryError, PermissionError) as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}.") from error
    is_ours = all((folder / name).exists() for name in (Description.INDEX, Description.FILE))
    is_ours |= any((folder / name).exists() for name in (_STAGING, _REPLACED))
    if not is_ours and any(not entry.name.startswith(".") for entry in folder.iterdir()):
        raise InputError(f"{folder} holds other files than tfmill's records. Choose an empty or new --out.")


def _convert(recipe: Recipe, folder: Path, fingerprint: str) -> Description:
    from tfmill.data.records import spanning, splitting
    from tfmill.data.records.convert import Conversion, check_skipped

    staging = folder / _STAGING
    files.remove(staging)
    staging.mkdir()
    try:
        splitter = splitting.Splitter(recipe.health.near_copies)
        conversion = Conversion(recipe.data, [str(folder)], beam=recipe.beam, splitter=splitter)
        description = spanning.convert_and_account(conversion, staging, fingerprint)
        check_skipped(description, recipe.data.max_skipped)
        _replace(folder, staging, description.shards)
    finally:
        files.remove(staging)
    return description


def _replace(folder: Path, staging: Path, shards: list[str]) -> None:
    """Removes only the shards that our own description lists."""
    old = _own_shards(folder)
    if foreign := [name for name in shards if name not in old and (folder / name).exists()]:
        raise InputError(
            f"{folder / foreign[0]} is in the way, and tfmill did not write it. Move it, or choose another --out."
        )
    files.write_json(folder / _REPLACED, {"format": Description.FORMAT, "shards": sorted({*old, *shards})})
    files.remove(folder / Description.FILE)  # so that half-replaced records do not open
    for name in old:
        (folder / name).unlink(missing_ok=True)
        with contextlib.suppress(OSError):
            (folder / name).parent.rmdir()
    for name in [Description.INDEX, *shards, Description.FILE]:
        (folder / name).parent.mkdir(exist_ok=True)
        (staging / name).rename(folder / name)
    files.remove(folder / _REPLACED)


def _own_shards(folder: Path) -> set[str]:
    lists = (folder / name for name in (Description.FILE, _REPLACED))
    listed = (files.read_versioned(file, Description.FORMAT).get("shards", []) for file in lists if file.exists())
    return {name for names in listed for name in names if re.fullmatch(r"\w+/part-\d+\.tfrecord", str(name))}
