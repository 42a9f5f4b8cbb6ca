"""Recipes, which users write and store themselves."""

from pathlib import Path

from tfmill.base import text


def read_text(file: Path) -> str:
    """Returns a recipe's text. TOML is Unicode, but a recipe of format 1 may also be in Windows-1252."""
    content = text.read_leniently(file)
    return text.read_text(file, "cp1252") if text.has_undecodable(content) else content
