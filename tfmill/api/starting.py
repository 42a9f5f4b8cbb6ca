"""`tfmill init`: a commented recipe that fits the data."""

import dataclasses
import os
from typing import TypedDict

import tomlkit

from tfmill import tasks
from tfmill.base import InputError, counted, events, text
from tfmill.config.recipe import FORMAT, KEYS, Recipe
from tfmill.data.formats import fetch
from tfmill.data.formats.spans import name_of
from tfmill.io import files
from tfmill.io.outputs import Outputs
from tfmill.store import plan


class Started(TypedDict):
    recipe: str
    task: str
    classes: list[str] | None
    found: str


def write(recipe: Recipe, given: set[str], out: str | None, force: bool) -> Started:
    """`given` are the keys that the user set, which are written out even where they equal the default."""
    file = files.path(out or f"{recipe.name}.toml")
    if file.exists() and not force:
        raise InputError(f"{file} exists. Choose another --out, or replace it with --force.")
    if not file.parent.is_dir() or file.is_dir():
        raise InputError(f"Cannot write {file}: --out must name a file in a folder that exists.")
    fetch.fingerprint(recipe.data)
    from tfmill.data.records.convert import Conversion

    with files.temporary() as scratch:
        in_spans = fetch.spans_of(recipe.data)
        data = dataclasses.replace(recipe.data, path=str(in_spans.taken[0])) if in_spans else recipe.data
        plan.show_beside_spans(beside := in_spans.left_out() if in_spans else [])
        span = name_of(in_spans.taken[0]) if in_spans else ""
        conversion = Conversion(data, span=span, in_detail=recipe.train.may_be_pretrained)
        reading, scan, _, layout = conversion.survey(scratch)
    for note in [*scan.notes, *plan.warnings([*reading.left_out, *beside])]:
        events.listener().warn(note)
    defaults = Recipe.build("", "", {}).settings()
    as_given = recipe.settings(lambda hidden: hidden.value() if hidden.was_given else str(hidden))
    chosen = {key: value for key, value in as_given.items() if key in given or value != defaults.get(key)}
    chosen = {"data.task": scan.task} | ({} if in_spans else scan.guessed) | layout.input.settings() | chosen
    if os.path.isabs(recipe.data.path) and not os.path.relpath(recipe.data.path, file.parent).startswith("../.."):
        chosen["data.path"] = os.path.relpath(recipe.data.path, file.parent)
    found = f"{counted(len(scan.items), 'items')} ({reading.source}): {layout.describe()}"
    lines = [
        f"# {text.printable(found)}",
        "# Settings that are commented out show their default; where none is shown, tfmill chooses from the data.",
        f"format = {FORMAT}",
        *_sections(chosen, defaults, tasks.TASKS.get(scan.task).choices.metrics[0]),
    ]
    holds_a_secret = any(hidden.was_given for hidden in recipe.secrets())
    Outputs("--out", force).write(file, ("\n".join(lines) + "\n").encode(), is_private=holds_a_secret)
    return {"recipe": str(file), "task": scan.task, "classes": layout.class_names, "found": found}


def _sections(chosen: dict[str, object], defaults: dict[str, object], metric: str) -> list[str]:
    lines, section = [], ""
    for dotted, field in KEYS.items():
        name, key = dotted.split(".")
        if name != section:
            is_off = name == "tune" and not any(one.startswith("tune.") for one in chosen)  # its title starts a search
            lines += ["", f"{'# ' * is_off}[{(section := name)}]"]
        entries = [
            f"{tomlkit.key(full.split('.', 2)[1:]).as_string()} = {tomlkit.item(value).as_string()}"
            for full, value in chosen.items()
            if f"{full}.".startswith(f"{dotted}.")
        ]
        shown = f"{key}.{metric if name == 'gate' else 'NAME'}" if field.metadata.get("table") else key
        default = tomlkit.item(defaults[dotted]).as_string() if dotted in defaults else ""
        for entry in entries or [f"# {shown} = {default}"]:
            lines.append(f"{entry:<32}  # {field.metadata['meaning']}")
    return lines
