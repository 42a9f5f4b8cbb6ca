"""From what the user typed to a checked recipe: a data path, a TOML file or a ready-made recipe's name."""

import contextlib
import datetime
import os
import re
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from tfmill import tasks
from tfmill.base import InputError, did_you_mean, secret, text
from tfmill.config import choices, user_code
from tfmill.config.recipe import FORMAT, Recipe, flatten
from tfmill.config.settings import DEFAULT_TRIALS
from tfmill.data import formats
from tfmill.io import download, files
from tfmill.io.files import Location
from tfmill.serving import exports
from tfmill.store.migrations import recipes

READY_MADE = {file.stem: file for file in sorted((Path(__file__).parent / "recipes").glob("*.toml"))}
DEFAULT_RECIPE = "digits"
WORKDIR_PARENT = "tfmill-work"  # of each work folder that the user does not name

_EXAMPLE_SUFFIXES = (".jpg", ".jpeg", ".png", ".wav", ".flac")
_PATH_KEYS = ("data.path", "infer.path", "infer.out", "workdir")
_MODEL_KEYS = ("train.model", "tune.space.model")
_FUNCTION_LIST_KEYS = ("train.augment", "train.callbacks")
_LIST_KEY_PREFIXES = ("train.", "export.", "tune.", "gate.slices")


class _Unchecked(NamedTuple):
    """The arguments of `Recipe.build`."""

    name: str
    workdir: str
    settings: dict[str, object]


def load(target: Location | None, workdir: Location | None, overrides: Mapping[str, object]) -> Recipe:
    """Reads and checks a recipe. Paths in a recipe file are relative to it, and all others to the current folder.

    Args:
        target: Data, a TOML file or a ready-made recipe's name. None is the default recipe.
        workdir: The work folder, in place of the recipe's.
        overrides: Settings that replace the recipe's, as nested tables or dotted keys.

    Raises:
        InputError: If the target does not exist, or a setting is unknown or invalid.
    """
    if target is not None:
        _check_target(str(target))
    recipe = Recipe.build(*_merge(target, workdir, overrides))
    if not recipe.data.path:
        raise InputError(f'{target} has no data.path. Add path = "photos" under [data], or --set data.path=photos.')
    choices.Choices.union(task.choices for task in tasks.every()).check(recipe)
    # A registry refuses a name that it does not know.
    if recipe.data.task:
        tasks.TASKS.reference(recipe.data.task)
    if recipe.data.format:
        formats.SOURCES.reference(recipe.data.format)
    for export_format in filter(None, recipe.export.formats):
        exports.FORMATS.reference(export_format)
    return recipe


def load_leniently(target: Location | None, workdir: Location | None, overrides: Mapping[str, object]) -> Recipe:
    """Of a recipe that `load` may refuse, returns enough to record that: its name, work folder, data and webhook."""
    unchecked = _merge(target, workdir, overrides)
    try:
        return Recipe.build(*unchecked)
    except InputError:
        essentials = {key: unchecked.settings.get(key) for key in ("data.path", "notify.webhook")}
        return Recipe.build(unchecked.name, unchecked.workdir, essentials)


def is_recipe_file(target: str) -> bool:
    return target.lower().endswith(".toml")


def is_missing_data(target: str) -> bool:
    """Whether the target names data on this machine that is not there."""
    if is_recipe_file(target) or files.is_remote(target) or target in READY_MADE:
        return False
    return not files.path(target).exists()


def parse_overrides(assignments: Iterable[str]) -> dict[str, object]:
    """Parses the arguments of --set. Each is KEY=VALUE, where the value is read as TOML, and else as text.

    Example:
        parse_overrides(["train.epochs=5", "data.path=photos"]) == {"train.epochs": 5, "data.path": "photos"}
    """
    settings = {}
    for assignment in assignments:
        key, equals, value = (part.strip() for part in assignment.partition("="))
        if not (key and equals):
            raise InputError(f"--set takes KEY=VALUE, as in train.epochs=5, not {assignment!r}.")
        settings[key.replace('"', "")] = _parse_value(key, value)
    return settings


def _parse_value(key: str, value: str) -> object:
    with contextlib.suppress(tomllib.TOMLDecodeError):
        parsed = tomllib.loads(f"value = {value}")["value"]
        return value if isinstance(parsed, datetime.date) else parsed  # a date is the name of a span
    if re.fullmatch(r"\[(.*)\]", value) and key.startswith(_LIST_KEY_PREFIXES):
        value = value[1:-1]  # the shell took the quotes of its entries
    if key.startswith("tune.space."):
        return [_parse_value("", entry.strip()) for entry in value.split(",")]
    return value


def _flatten(settings: Mapping[str, object]) -> dict[str, object]:
    dotted = dict(flatten(settings))
    if settings.get("tune") in ({}, {"space": {}}):  # an empty [tune] asks for a search too
        dotted["tune.trials"] = DEFAULT_TRIALS
    return dotted


def _merge(target: Location | None, workdir: Location | None, overrides: Mapping[str, object]) -> _Unchecked:
    name, settings = _read_file(READY_MADE[DEFAULT_RECIPE]) if target is None else _read_target(str(target))
    dotted_overrides = _flatten(overrides)
    if "data.path" in dotted_overrides:
        settings.pop("data.private_url", None)  # it belongs to the path that is replaced
    settings |= _resolve_paths(dotted_overrides, Path.cwd())
    name = str(settings.pop("name", name))
    recipes_workdir = settings.pop("workdir", None)
    chosen_workdir = str(workdir or recipes_workdir or _default_workdir(name))
    return _Unchecked(name, _absolute(chosen_workdir, Path.cwd()), settings)


def _check_target(target: str) -> None:
    if not target.strip():
        raise InputError("The data's path is empty.")
    if is_missing_data(target):
        raise InputError(
            f"No such file, folder or recipe: {target}.{did_you_mean(target, [*READY_MADE, *os.listdir()])}"
        )
    if target.lower().endswith(_EXAMPLE_SUFFIXES) and not os.path.isdir(target):
        advice = "Give a folder of them; or get a model's prediction with tfmill predict."
        raise InputError(f"{target} is a single example. {advice}")


def _read_target(target: str) -> tuple[str, dict[str, object]]:
    """The recipe's name and its settings."""
    if is_recipe_file(target):
        return _read_file(files.path(target))
    if target in READY_MADE and not files.path(target).exists():
        return _read_file(READY_MADE[target])
    location = _absolute(target, Path.cwd())
    address = secret.public_url(location).partition("?")[0] if download.is_url(location) else location
    name = address.rstrip("/").rpartition("/")[2]
    # Once the folder parts.v1 is gone, only its work folder tells that .v1 was no file's suffix.
    is_folder = os.path.isdir(location) or (is_missing_data(target) and os.path.isdir(_default_workdir(name)))
    if not is_folder:
        name = re.sub(r"(\.tar)?\.\w+$", "", name)
    return name, {"data.path": location}


def _read_file(file: Path) -> tuple[str, dict[str, object]]:
    content = recipes.read_text(file).replace("\xa0", " ")  # no-break spaces come with text from a web page
    try:
        settings = _flatten(tomllib.loads(content))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{file} is not valid TOML: {error}.") from error
    version = settings.pop("format", FORMAT)
    if not isinstance(version, int) or version < 1:
        raise InputError(f"In {file}, format must be {FORMAT}, not {version!r}. The data's format goes in data.format.")
    files.check_format(file, version, FORMAT)
    base_folder = Path.cwd() if file in READY_MADE.values() else file.parent
    return file.stem, _resolve_paths(settings, base_folder)


def _resolve_paths(settings: Mapping[str, object], base_folder: Path) -> dict[str, object]:
    """Makes the paths among the settings absolute, also those in references such as net.py:build."""

    def resolve(key: str, value: Any) -> Any:
        if isinstance(value, list | tuple):
            return [resolve(key, entry) for entry in value]
        if isinstance(value, str) and "," in value and key in _FUNCTION_LIST_KEYS:
            return resolve(key, [entry.strip() for entry in value.split(",")])
        if user_code.is_reference(value):
            file, function = user_code.split(value)
            return f"{_absolute(str(file), base_folder)}:{function}"
        if _is_path(key, value) and value != "":
            return _absolute(str(value), base_folder)
        return value

    return {key: resolve(key, value) for key, value in settings.items()}


def _is_path(key: str, value: object) -> bool:
    if isinstance(value, os.PathLike) or key in _PATH_KEYS:
        return True
    return key in _MODEL_KEYS and isinstance(value, str) and choices.model_choice(value) == choices.PRETRAINED


def _absolute(location: str, base_folder: Path) -> str:
    if files.is_remote(location) or location.startswith("builtin:"):
        return location
    return str(files.path(base_folder / os.path.expanduser(location)))


def _default_workdir(name: str) -> str:
    slug = re.sub(r"[^\w-]+", "-", text.normalize_name(name)).strip("-") or "data"
    return f"{WORKDIR_PARENT}/{slug}"
