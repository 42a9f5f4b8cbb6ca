"""From what the user typed to a checked recipe: a data path, a TOML file or a ready-made recipe's name."""

import datetime
import os
import re
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from tfmill import tasks
from tfmill.base import InputError, nearest, secret, text
from tfmill.config import choices, user_code
from tfmill.config.recipe import FORMAT, Recipe, flatten
from tfmill.config.settings import TRIALS
from tfmill.data import formats
from tfmill.data.formats import evidence
from tfmill.io import download, files
from tfmill.io.files import Location
from tfmill.serving import exports

READY_MADE = {file.stem: file for file in sorted((Path(__file__).parent / "recipes").glob("*.toml"))}
DEFAULT = "digits"
WORK = "tfmill-work"


def load(target: Location | None, workdir: Location | None, overrides: Mapping[str, object]) -> Recipe:
    """Paths in a recipe file are relative to it; all others to the current folder."""
    if target is not None:
        _check(str(target))
    recipe = Recipe.build(*_gathered(target, workdir, overrides))
    if not recipe.data.path:
        raise InputError(f'{target} has no data.path. Add path = "photos" under [data], or --set data.path=photos.')
    choices.Choices.union(task.choices for task in tasks.every()).check(recipe)
    evidence.refuse_detection(recipe.data.task, list(tasks.TASKS.references()))
    chosen_by_seam = (
        (tasks.TASKS, [recipe.data.task]),
        (formats.SOURCES, [recipe.data.format]),
        (exports.FORMATS, recipe.export.formats),
    )
    for seam, names in chosen_by_seam:
        for chosen in filter(None, names):
            seam.reference(chosen)
    return recipe


def outline(target: Location | None, workdir: Location | None, overrides: Mapping[str, object]) -> Recipe:
    """Of a recipe that `load` may refuse, enough to record that: its name, work folder, data and webhook."""
    name, home, settings = _gathered(target, workdir, overrides)
    try:
        return Recipe.build(name, home, settings)
    except InputError:
        return Recipe.build(name, home, {key: settings.get(key) for key in ("data.path", "notify.webhook")})


def is_file(target: str) -> bool:
    return target.lower().endswith(".toml")


def is_missing(target: str) -> bool:
    """Whether it names data on this machine that is not there."""
    return not (is_file(target) or files.is_remote(target) or target in READY_MADE or files.path(target).exists())


def parse_overrides(assignments: Iterable[str]) -> dict[str, object]:
    """KEY=VALUE, where the value is read as TOML, and else as text."""
    settings = {}
    for assignment in assignments:
        key, equals, value = (part.strip() for part in assignment.partition("="))
        if not (key and equals):
            raise InputError(f"--set takes KEY=VALUE, as in train.epochs=5, not {assignment!r}.")
        settings[key.replace('"', "")] = _parsed(key, value)
    return settings


def _parsed(key: str, value: str) -> object:
    try:
        parsed = tomllib.loads(f"value = {value}")["value"]
        return value if isinstance(parsed, datetime.date) else parsed
    except tomllib.TOMLDecodeError:
        if re.fullmatch(r"\[(.*)\]", value) and key.startswith(("train.", "export.", "tune.", "gate.slices")):
            value = value[1:-1]  # the shell took its quotes
        return [_parsed("", one.strip()) for one in value.split(",")] if key.startswith("tune.space.") else value


def _flat(settings: Mapping[str, object]) -> dict[str, object]:
    """An empty [tune] asks for a search too."""
    return dict(flatten(settings)) | ({"tune.trials": TRIALS} if settings.get("tune") in ({}, {"space": {}}) else {})


def _gathered(
    target: Location | None, workdir: Location | None, overrides: Mapping[str, object]
) -> tuple[str, str, dict[str, object]]:
    """The name, the work folder and the settings."""
    name, settings = _read(READY_MADE[DEFAULT]) if target is None else _target(str(target))
    if "data.path" in _flat(overrides):
        settings.pop("data.private_url", None)  # it belongs to the path that is replaced
    settings |= _resolved(_flat(overrides), Path.cwd())
    name = str(settings.pop("name", name))
    home = settings.pop("workdir", None)
    return name, _located(str(workdir or home or f"{WORK}/{_slug(name)}"), Path.cwd()), settings


def _check(target: str) -> None:
    if not target.strip():
        raise InputError("The data's path is empty.")
    if is_missing(target):
        raise InputError(f"No such file, folder or recipe: {target}.{nearest(target, [*READY_MADE, *os.listdir()])}")
    if target.lower().endswith((".jpg", ".jpeg", ".png", ".wav", ".flac")) and not os.path.isdir(target):
        raise InputError(f"{target} is a single example. Give a folder of them; or ask a model with tfmill predict.")


def _target(target: str) -> tuple[str, dict[str, object]]:
    if is_file(target):
        return _read(files.path(target))
    if target in READY_MADE and not files.path(target).exists():
        return _read(READY_MADE[target])
    location = _located(target, Path.cwd())
    address = secret.public_url(location).partition("?")[0] if download.is_url(location) else location
    name = address.rstrip("/").rpartition("/")[2]
    # Once parts.v1 is gone, only its work folder tells that it was no file.
    is_folder = os.path.isdir(location) or (is_missing(target) and os.path.isdir(f"{WORK}/{_slug(name)}"))
    return name if is_folder else re.sub(r"(\.tar)?\.\w+$", "", name), {"data.path": location}


def _read(file: Path) -> tuple[str, dict[str, object]]:
    try:
        settings = _flat(tomllib.loads(text.read_text(file).replace("\xa0", " ")))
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
        is_path = isinstance(value, os.PathLike) or key in ("data.path", "infer.path", "infer.out", "workdir")
        names_a_model = key in ("train.model", "tune.space.model") and isinstance(value, str)
        is_path |= names_a_model and choices.of_model(value) == choices.PRETRAINED
        return _located(str(value), home) if is_path and value != "" else value

    return {key: resolve(key, value) for key, value in settings.items()}


def _located(location: str, home: Path) -> str:
    if files.is_remote(location) or location.startswith("builtin:"):
        return location
    return str(files.path(home / os.path.expanduser(location)))


def _slug(name: str) -> str:
    return re.sub(r"[^\w-]+", "-", text.clean(name)).strip("-") or "data"
