"""Packs a recipe, with the user's Python files inside it, for steps that run on other machines."""

import base64
import json
from collections.abc import Callable, Mapping
from pathlib import Path

from tfmill.base import text
from tfmill.config import user_code
from tfmill.config.recipe import USER_CODE_PREFIXES, Recipe
from tfmill.io import temp_folders


def pack(recipe: Recipe) -> str:
    """Returns the recipe as JSON that also holds the user's files. Secrets are named only by their variables."""
    code: dict[str, str] = {}  # each file in base64, by its packed name
    folder_numbers: dict[Path, int] = {}

    def pack_files(reference: str) -> str:
        file, function = user_code.split(reference)
        number = folder_numbers.setdefault(file.parent, len(folder_numbers))
        folder = f"code-{number}"
        for source in user_code.sources(reference):
            code[f"{folder}/{source.relative_to(file.parent)}"] = base64.b64encode(source.read_bytes()).decode()
        return f"{folder}/{file.name}:{function}"

    settings = _map_references(recipe.settings(), pack_files)
    content = {"name": recipe.name, "workdir": recipe.workdir, "settings": settings, "code": code}
    return text.json_without_placeholders(content)


def unpack(packed: str) -> Recipe:
    """Reads what `pack` or `Recipe.to_json` wrote. The user's files go to a temporary folder."""
    content = json.loads(packed)
    if code := content.pop("code", None):
        folder = temp_folders.until_exit()
        for name, encoded in code.items():
            file = folder / name
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(base64.b64decode(encoded))
        content["settings"] = _map_references(content["settings"], lambda reference: f"{folder}/{reference}")
    return Recipe.build(**content)


def _map_references(settings: Mapping[str, object], function: Callable[[str], str]) -> dict[str, object]:
    return {
        key: user_code.map_references(value, function) if key.startswith(USER_CODE_PREFIXES) else value
        for key, value in settings.items()
    }
