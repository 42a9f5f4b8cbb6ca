"""Hashes of source code, so that an output is reused only while the code that made it stays the same."""

import ast
import contextlib
import functools
import importlib.util
import os
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

import xxhash

from tfmill.base import InputError
from tfmill.config import user_code
from tfmill.config.recipe import WITH_CODE, Recipe

_SUFFIXES = (".py", ".js", ".html", ".css")


def reached(references: Iterable[str], without: Collection[str] = ()) -> dict[str, Path]:
    """These modules, and all that they import from tfmill or their own packages, however indirectly."""
    pending = [reference.partition(":")[0] for reference in references]
    homes = {top: _place(top).parent for top in {"tfmill", *(name.partition(".")[0] for name in pending)}}
    found = {}
    for name in pending:
        if name not in found and name not in without and (home := homes.get(name.partition(".")[0])):
            stem = home.joinpath(*name.split("."))
            for file in filter(Path.is_file, (stem / "__init__.py", stem.with_suffix(".py"))):
                found[name] = file
                pending += _imports(file, name if file.stem == "__init__" else name.rpartition(".")[0])
    return found


def digest(references: Collection[str], without: Collection[str] = ()) -> str:
    """Of all that they reach, with the scripts that lie beside it."""
    modules = set(reached(references, without).values())
    scripts = {script for folder in {file.parent for file in modules} for script in folder.glob("*.js")}
    return _hash(sorted(references), modules | scripts)


def digest_of_packages(references: Collection[str]) -> str:
    """Of tfmill and the packages that these lie in. It covers more than `digest`, and is much quicker."""
    places = {_place(reference.partition(":")[0].partition(".")[0]) for reference in ("tfmill", *references)}
    walked = (entry for place in places for entry in os.walk(place, followlinks=True))
    found = {Path(folder, name) for folder, _, names in walked for name in names if not name.endswith(".pyc")}
    return _hash(sorted(references), {file for file in found | places if file.suffix in _SUFFIXES})


def of_recipe(recipe: Recipe) -> dict[str, str]:
    """A hash of tfmill's source, and of each function of the user's with the files that it imports."""
    found = {"tfmill": _of_tfmill()}

    def note(reference: str) -> str:
        found[reference.rpartition("/")[2]] = user_code.fingerprint(reference).partition(":")[0]
        return reference

    with contextlib.suppress(InputError):  # the step that runs the function names what is wrong with it
        user_code.replaced([value for key, value in recipe.settings().items() if key.startswith(WITH_CODE)], note)
    return found


@functools.cache
def _of_tfmill() -> str:
    return digest_of_packages([])


def _hash(names: list[str], sources: set[Path]) -> str:
    """Wherever the files are installed."""
    return xxhash.xxh3_128_hexdigest(repr((names, sorted(map(_file_hash, sources)))).encode())


@functools.cache  # a process goes on running the code that it has loaded
def _file_hash(file: Path) -> tuple[str, str]:
    return file.name, xxhash.xxh3_128_hexdigest(file.read_bytes())


def _place(top: str) -> Path:
    """A top-level package's folder, or a module's file."""
    spec = importlib.util.find_spec(top)
    return Path(next(iter(spec.submodule_search_locations or [str(spec.origin)]))) if spec else Path(top)


@functools.cache
def _imports(file: Path, package: str) -> list[str]:
    def within(node: ast.AST) -> Iterator[str]:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield from (module, *(f"{module}.{alias.name}" for alias in node.names))
        elif not isinstance(node, ast.expr) and getattr(getattr(node, "test", None), "id", "") != "TYPE_CHECKING":
            yield from (name for child in ast.iter_child_nodes(node) for name in within(child))

    return list(within(ast.parse(file.read_bytes())))
