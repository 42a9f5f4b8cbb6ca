"""`tfmill init`: writes a commented recipe that fits the data."""

from __future__ import annotations

import dataclasses
import os
from pathlib import Path
from typing import TYPE_CHECKING, TypedDict

import tomlkit

from tfmill import tasks
from tfmill.base import InputError, counted, events, text
from tfmill.config.recipe import FORMAT, KEYS, Recipe
from tfmill.data.formats import fetch
from tfmill.data.formats.spans import name_of
from tfmill.io import files, temp_folders
from tfmill.io.outputs import Outputs
from tfmill.store import plan

if TYPE_CHECKING:
    from tfmill.data.records.planning import ConversionPlan

Settings = dict[str, object]  # by dotted key


class Started(TypedDict):
    """The result of `tfmill init`."""

    recipe: str
    task: str
    classes: list[str] | None
    found: str


def write(recipe: Recipe, user_keys: set[str], out: str | None, force: bool) -> Started:
    """Looks at the data, and writes a recipe file with what it found and with every other key as a comment.

    Args:
        recipe: Names the data, and holds the user's settings.
        user_keys: The keys that the user set, which are written out even where they equal the default.
        out: The file to write. By default, NAME.toml in the current folder.
        force: Whether to replace an existing file.

    Raises:
        InputError: The data cannot be read, or the file cannot be written.
    """
    file = files.path(out or f"{recipe.name}.toml")
    if file.exists() and not force:
        raise InputError(f"{file} exists. Choose another --out, or replace it with --force.")
    if not file.parent.is_dir() or file.is_dir():
        raise InputError(f"Cannot write {file}: --out must name a file in a folder that exists.")
    fetch.fingerprint(recipe.data)  # first, so that a wrong path fails before the slow imports
    (reading_plan, scan, _, spec), has_spans = _survey(recipe)
    from tfmill.models import model_selection

    model_selection.check_bands(spec.input, recipe.train)

    defaults = Recipe.build("", "", {}).settings()
    settings: Settings = {"data.task": reading_plan.task}
    if not has_spans:  # what was guessed from one span need not hold for the others
        settings |= scan.guessed
    settings |= spec.input.settings()
    settings |= _user_settings(recipe, user_keys, defaults, file)

    summary = f"{counted(len(scan.items), 'items')} ({reading_plan.source}): {spec.describe()}"
    main_metric = tasks.TASKS.get(reading_plan.task).choices.metrics[0]
    lines = [
        f"# {text.printable(summary)}",
        "# Settings that are commented out show their default; where none is shown, tfmill chooses from the data.",
        f"format = {FORMAT}",
        *_sections(settings, defaults, main_metric),
    ]
    content = "\n".join(lines) + "\n"
    holds_a_secret = any(secret.was_given for secret in recipe.secrets())
    Outputs("--out", force).write(file, content.encode(), is_private=holds_a_secret)
    return {"recipe": str(file), "task": reading_plan.task, "classes": spec.class_names, "found": summary}


def _survey(recipe: Recipe) -> tuple[ConversionPlan, bool]:
    """Surveys the data, or its first span, and shows the plan. Also returns whether the data comes in spans."""
    from tfmill.data.records.convert import Conversion

    data = recipe.data
    span_name = ""
    beside_spans = []
    spans = fetch.spans_of(data)
    if spans:
        first_span = spans.taken[0]
        data = dataclasses.replace(data, path=str(first_span))
        span_name = name_of(first_span)
        beside_spans = spans.left_out()
    plan.show_beside_spans(beside_spans)
    with temp_folders.for_block() as scratch:
        survey = Conversion(data, span=span_name, in_detail=recipe.train.may_be_pretrained).make_plan(scratch)
    for note in [*survey.scan.notes, *plan.warnings([*survey.plan.left_out, *beside_spans])]:
        events.listener().warn(note)
    if skipped := survey.scan.skipped:
        name, reason = min(skipped)
        count = f"{len(skipped):,} of {len(skipped) + len(survey.scan.items):,}"
        limit = "A run stops if that is more than data.max_skipped allows."
        events.listener().warn(f"{count} items will be skipped, such as {name}: {reason}. {limit}")
    return survey, bool(spans)


def _user_settings(recipe: Recipe, user_keys: set[str], defaults: Settings, file: Path) -> Settings:
    """What the user set or changed. The data's path becomes relative to the recipe file, if it lies near it."""
    all_settings = recipe.settings(lambda secret: secret.value() if secret.was_given else str(secret))
    settings = {key: value for key, value in all_settings.items() if key in user_keys or value != defaults.get(key)}
    if os.path.isabs(recipe.data.path):
        relative_path = os.path.relpath(recipe.data.path, file.parent)
        if not relative_path.startswith("../.."):
            settings["data.path"] = relative_path
    return settings


def _sections(settings: Settings, defaults: Settings, metric: str) -> list[str]:
    """The lines of all sections. `metric` is the example in the gate's tables."""
    has_search = any(key.startswith("tune.") for key in settings)
    lines = []
    current_section = ""
    for dotted_key, field in KEYS.items():
        section, key = dotted_key.split(".")
        if section != current_section:
            current_section = section
            is_commented_out = section == "tune" and not has_search  # its title alone would start a search
            lines += ["", f"# [{section}]" if is_commented_out else f"[{section}]"]
        entries = _assignments(dotted_key, settings)
        if not entries:
            if field.metadata.get("table"):
                key += f".{metric}" if section == "gate" else ".NAME"
            default = tomlkit.item(defaults[dotted_key]).as_string() if dotted_key in defaults else ""
            entries = [f"# {key} = {default}"]
        lines += [f"{entry:<32}  # {field.metadata['meaning']}" for entry in entries]
    return lines


def _assignments(dotted_key: str, settings: Settings) -> list[str]:
    """The TOML line for a key that is set, or one for each entry of a key that is a table."""
    assignments = []
    for name, value in settings.items():
        if name == dotted_key or name.startswith(f"{dotted_key}."):
            key_in_section = tomlkit.key(name.split(".", 2)[1:])
            assignments.append(f"{key_in_section.as_string()} = {tomlkit.item(value).as_string()}")
    return assignments
