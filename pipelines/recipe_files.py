"""From what the user typed to a checked recipe: a data path, a TOML file or a ready-made recipe's name."""

import datetime
import os
import re
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from tfmill.core import exports, sources, tasks
from tfmill.core.base import InputError, files, nearest, text, user_code
from tfmill.core.base.files import Location
from tfmill.core.recipe import choices
from tfmill.core.recipe.recipe import FORMAT, Recipe, flatten
from tfmill.core.sources import evidence

READY_MADE = {file.stem: file for file in sorted((Path(__file__).parent / "recipes").glob("*.toml"))}
DEFAULT = "digits"
WORK = "tfmill-work"


def load(target: Location | None, workdir: Location | None, overrides: Mapping[str, object]) -> Recipe:
    """Paths in a recipe file are relative to it; all others to the current folder."""
    name, settings = _read(READY_MADE[DEFAULT]) if target is None else _target(str(target))
    settings |= _resolved(dict(flatten(overrides)), Path.cwd())
    name = str(settings.pop("name", name))
    home = settings.pop("workdir", None)
    recipe = Recipe.build(name, _located(str(workdir or home or f"{WORK}/{_slug(name)}"), Path.cwd()), settings)
    if not recipe.data.path:
        raise InputError(f'{target} has no data.path. Add path = "photos" under [data], or --set data.path=photos.')
    choices.Choices.union(task.choices for task in tasks.every()).check(recipe)
    evidence.refuse_lacking(recipe.data.task or "", tasks.TASKS.references())
    chosen_by_seam = (
        (tasks.TASKS, [recipe.data.task]),
        (sources.SOURCES, [recipe.data.format]),
        (exports.FORMATS, recipe.export.formats),
    )
    for seam, names in chosen_by_seam:
        for chosen in filter(None, names):
            seam.reference(chosen)
    return recipe


def parse_overrides(assignments: Iterable[str]) -> dict[str, object]:
    """KEY=VALUE, where the value is read as TOML, and else as text."""
    settings = {}
    for assignment in assignments:
        key, equals, value = (part.strip() for part in assignment.partition("="))
        if not (key and equals):
            raise InputError(f"--set takes KEY=VALUE, as in train.epochs=5, not {assignment!r}.")
        try:
            parsed = tomllib.loads(f"value = {value}")["value"]
            settings[key.replace('"', "")] = value if isinstance(parsed, datetime.date) else parsed
        except tomllib.TOMLDecodeError:
            bare_list = re.fullmatch(r"\[(.*)\]", value) and key.startswith(("train.", "export."))
            settings[key.replace('"', "")] = value[1:-1] if bare_list else value  # the shell took its quotes
    return settings


def _target(target: str) -> tuple[str, dict[str, object]]:
    if not target.strip():
        raise InputError("The data's path is empty.")
    if target.lower().endswith(".toml"):
        return _read(files.path(target))
    if not files.is_remote(target) and not files.path(target).exists():
        if target in READY_MADE:
            return _read(READY_MADE[target])
        raise InputError(f"No such file, folder or recipe: {target}.{nearest(target, [*READY_MADE, *os.listdir()])}")
    if target.lower().endswith((".jpg", ".jpeg", ".png", ".wav", ".flac")) and not os.path.isdir(target):
        raise InputError(f"{target} is a single example. Give a folder of them; or ask a model with tfmill predict.")
    location = _located(target, Path.cwd())
    name = location.rstrip("/").rpartition("/")[2]
    return name if os.path.isdir(location) else re.sub(r"(\.tar)?\.\w+$", "", name), {"data.path": location}


def _read(file: Path) -> tuple[str, dict[str, object]]:
    try:
        settings = dict(flatten(tomllib.loads(text.read_text(file).replace("\xa0", " "))))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{file} is not valid TOML: {error}.") from error
    found = settings.pop("format", FORMAT)
    if not isinstance(found, int) or found < 1:
        raise InputError(f"In {file}, format must be {FORMAT}, not {found!r}. A layout goes in data.format.")
    if found > FORMAT:
        raise InputError(f"{file} has format {found!r}, and this tfmill reads up to {FORMAT}. Upgrade tfmill.")
    return file.stem, _resolved(settings, Path.cwd() if file in READY_MADE.values() else file.parent)


def _resolved(settings: Mapping[str, object], home: Path) -> dict[str, object]:
    def resolve(key: str, value: Any) -> Any:
        if isinstance(value, list | tuple):
            return [resolve(key, entry) for entry in value]
        if isinstance(value, str) and "," in value and key in ("train.augment", "train.callbacks"):
            return resolve(key, [entry.strip() for entry in value.split(",")])
        if user_code.is_reference(value):
            file, function = user_code.split(value)
            return f"{_located(str(file), home)}:{function}"
        is_path = isinstance(value, os.PathLike) or key in ("data.path", "workdir")
        is_path |= key == "train.model" and isinstance(value, str) and choices.of_model(value) == choices.PRETRAINED
        return _located(str(value), home) if is_path and value != "" else value

    return {key: resolve(key, value) for key, value in settings.items()}


def _located(location: str, home: Path) -> str:
    if files.is_remote(location) or location.startswith("builtin:"):
        return location
    return str(files.path(home / os.path.expanduser(location)))


def _slug(name: str) -> str:
    return re.sub(r"[^\w-]+", "-", text.clean(name)).strip("-") or "data"
