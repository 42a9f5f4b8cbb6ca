"""`tfmill convert`: ExampleGen's work alone, into a folder of the user's choice."""

import contextlib
import re
from pathlib import Path

from tfmill.api import out_folder
from tfmill.base import InputError, events
from tfmill.config.recipe import Recipe
from tfmill.data.formats import fetch
from tfmill.io import files
from tfmill.store import lock
from tfmill.store.description import Description, Skipped
from tfmill.store.plan import LeftOut
from tfmill.store.stored import Stored

_STAGING = ".converting"
_JOURNAL = ".replaced.json"  # lists the shards that tfmill wrote, while no description is in place to do so
_SHARD_NAME = re.compile(r"\w+/part-\d+\.tfrecord")


class ConversionResult(Stored):
    """The result of `tfmill.convert`."""

    task: str
    classes: list[str] | None
    examples: dict[str, int]
    skipped: list[Skipped]
    left_out: list[LeftOut]
    warnings: list[str]
    out: str


def convert(recipe: Recipe, out: files.Location) -> ConversionResult:
    """Writes the recipe's data to `out` as TFRecords. Earlier records there stay until the new ones are complete."""
    folder = files.path(out)
    recipe.beam.check(str(folder))
    fingerprint = fetch.fingerprint(recipe.data, [str(folder)])
    if f"{recipe.data.path}/".startswith(f"{folder}/"):
        raise InputError(f"{out} holds the data itself. Choose another --out.")
    is_new = not folder.exists()
    _prepare_folder(folder)
    try:
        with lock.holding(folder):
            description = _convert(recipe, folder, fingerprint)
    except BaseException:
        if is_new:
            files.remove(folder)
        raise
    description.show_counts()
    for note in description.notes:
        events.listener().warn(note)
    return ConversionResult.part_of(description, warnings=description.notes, out=str(folder))


def _prepare_folder(folder: Path) -> None:
    """Creates the folder, and refuses one that holds anything but an earlier conversion."""
    out_folder.require_folder(folder)
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except (FileExistsError, NotADirectoryError, PermissionError) as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}.") from error
    holds_records = all((folder / name).exists() for name in (Description.INDEX, Description.FILE))
    was_interrupted = any((folder / name).exists() for name in (_STAGING, _JOURNAL))
    if holds_records or was_interrupted:
        return
    if any(not entry.name.startswith(".") for entry in folder.iterdir()):
        raise InputError(f"{folder} holds other files than tfmill's records. Choose an empty or new --out.")


def _convert(recipe: Recipe, folder: Path, fingerprint: str) -> Description:
    from tfmill.data.records import span_conversion, splitting
    from tfmill.data.records.convert import Conversion, check_skipped

    staging = folder / _STAGING
    files.remove(staging)
    staging.mkdir()
    try:
        splitter = splitting.Splitter(recipe.health.near_copies)
        conversion = Conversion(recipe.data, [str(folder)], beam=recipe.beam, splitter=splitter)
        description = span_conversion.convert_uncached(conversion, staging, fingerprint)
        check_skipped(description, recipe.data.max_skipped)
        _replace_records(folder, staging, description.shards)
    finally:
        files.remove(staging)
    return description


def _replace_records(folder: Path, staging: Path, new_shards: list[str]) -> None:
    """Moves the staged records into place. Only shards that tfmill wrote are removed."""
    old_shards = _written_shards(folder)
    for name in new_shards:
        if name not in old_shards and (folder / name).exists():
            problem = f"{folder / name} is in the way, and tfmill did not write it."
            raise InputError(f"{problem} Move it, or choose another --out.")
    files.write_json(folder / _JOURNAL, {"format": Description.FORMAT, "shards": sorted({*old_shards, *new_shards})})
    files.remove(folder / Description.FILE)  # so that half-replaced records do not open
    for name in old_shards:
        (folder / name).unlink(missing_ok=True)
        with contextlib.suppress(OSError):  # the split's folder stays until it is empty
            (folder / name).parent.rmdir()
    for name in [Description.INDEX, *new_shards, Description.FILE]:
        (folder / name).parent.mkdir(exist_ok=True)
        (staging / name).rename(folder / name)
    files.remove(folder / _JOURNAL)


def _written_shards(folder: Path) -> set[str]:
    """The shards of an earlier conversion, finished or not. A listed name that is no shard's is not trusted."""
    shards: set[str] = set()
    for file in (folder / Description.FILE, folder / _JOURNAL):
        if file.exists():
            names = files.read_versioned(file, Description.FORMAT).get("shards", [])
            shards.update(name for name in names if _SHARD_NAME.fullmatch(str(name)))
    return shards
