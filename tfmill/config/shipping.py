"""A recipe that travels: the user's own files go inside it, and come out again where a step runs."""

import base64
import json
from collections.abc import Callable, Mapping
from pathlib import Path

from tfmill.base import text
from tfmill.config import user_code
from tfmill.config.recipe import WITH_CODE, Recipe
from tfmill.io import files


def pack(recipe: Recipe) -> str:
    code: dict[str, str] = {}
    homes: dict[Path, int] = {}

    def shipped(reference: str) -> str:
        file, function = user_code.split(reference)
        folder = f"code-{homes.setdefault(file.parent, len(homes))}"
        for source in user_code.sources(reference):
            code[f"{folder}/{source.relative_to(file.parent)}"] = base64.b64encode(source.read_bytes()).decode()
        return f"{folder}/{file.name}:{function}"

    settings = _with_references(recipe.settings(), shipped)
    return text.inert_json({"name": recipe.name, "workdir": recipe.workdir, "settings": settings, "code": code})


def unpack(packed: str) -> Recipe:
    """Takes a packed recipe or a plain one."""
    content = json.loads(packed)
    if code := content.pop("code", None):
        home = files.local_scratch()
        for name, encoded in code.items():
            (home / name).parent.mkdir(parents=True, exist_ok=True)
            (home / name).write_bytes(base64.b64decode(encoded))
        content["settings"] = _with_references(content["settings"], lambda reference: f"{home}/{reference}")
    return Recipe.build(**content)


def _with_references(settings: Mapping[str, object], change: Callable[[str], str]) -> dict[str, object]:
    return {key: user_code.replaced(one, change) if key.startswith(WITH_CODE) else one for key, one in settings.items()}
