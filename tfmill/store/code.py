"""Hashes of source code, so that an output is reused only while the code that made it stays the same.

A reference is a module's name, or `module:name`.
"""

import ast
import contextlib
import functools
import importlib.util
import os
import re
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

import xxhash

from tfmill.base import InputError
from tfmill.config import user_code
from tfmill.config.recipe import USER_CODE_PREFIXES, Recipe

_SOURCE_SUFFIXES = (".py", ".js", ".html", ".css")
_DEFINITION = re.compile(rb"^(?:def |class |@)", re.MULTILINE)
_MODULE_GETATTR = re.compile(rb"^def __getattr__\(", re.MULTILINE)


def imported_modules(references: Iterable[str], without: Collection[str] = ()) -> dict[str, Path]:
    """Finds these modules, and all that they import from tfmill or their own packages, however indirectly.

    It reads the source and imports nothing. Imports inside functions count, and those for type checking do not.
    A package's own `__init__.py` counts only where a name is taken from it.

    Args:
        references: Where to start.
        without: Modules to leave out, along with what only they import.

    Returns:
        Each module's file, by the module's name.
    """
    pending = [_module_of(reference) for reference in references]
    packages = {"tfmill", *map(_package_of, pending)}
    roots = {package: _locate(package).parent for package in packages}
    modules: dict[str, Path] = {}
    while pending:
        name = pending.pop()
        root = roots.get(_package_of(name))
        if not root or name in modules or name in without:
            continue
        file = _file_of(root, name)
        if file:
            modules[name] = file
            pending += _imports_of(file, name if file.stem == "__init__" else name.rpartition(".")[0])
        else:  # no module, but a name within one
            pending.append(name.rpartition(".")[0])
    return modules


def digest(references: Collection[str], without: Collection[str] = ()) -> str:
    """Hashes the files of `imported_modules`, and the JavaScript files that lie beside them."""
    modules = set(imported_modules(references, without).values())
    folders = {file.parent for file in modules}
    scripts = {script for folder in folders for script in folder.glob("*.js")}
    return _hash(references, modules | scripts)


def digest_of_packages(references: Collection[str]) -> str:
    """Hashes all of tfmill, and the packages that these lie in. It covers more than `digest`, and is much quicker."""
    locations = {_locate(_package_of(reference)) for reference in ("tfmill", *references)}
    sources = set(locations)  # a top-level module is a file
    for location in locations:
        for folder, _, names in os.walk(location, followlinks=True):
            sources.update(Path(folder, name) for name in names if name.endswith(_SOURCE_SUFFIXES))
    return _hash(references, {file for file in sources if file.suffix in _SOURCE_SUFFIXES})


def of_recipe(recipe: Recipe) -> dict[str, str]:
    """Returns a hash of tfmill's source, and one of each function of the user's with the files that it imports."""
    hashes = {"tfmill": _digest_of_tfmill()}

    def add_hash(reference: str) -> str:
        short_reference = reference.rpartition("/")[2]
        hashes[short_reference] = user_code.fingerprint(reference).partition(":")[0]
        return reference

    values = [value for key, value in recipe.settings().items() if key.startswith(USER_CODE_PREFIXES)]
    with contextlib.suppress(InputError):  # the step that runs the function names what is wrong with it
        user_code.map_references(values, add_hash)
    return hashes


@functools.cache
def _digest_of_tfmill() -> str:
    return digest_of_packages([])


def _hash(references: Collection[str], sources: set[Path]) -> str:
    """It is the same wherever the files are installed."""
    content = (sorted(references), sorted(map(_name_and_hash, sources)))
    return xxhash.xxh3_128_hexdigest(repr(content).encode())


@functools.cache  # a process goes on running the code that it has loaded
def _name_and_hash(file: Path) -> tuple[str, str]:
    return file.name, xxhash.xxh3_128_hexdigest(file.read_bytes())


def _module_of(reference: str) -> str:
    return reference.partition(":")[0]


def _package_of(reference: str) -> str:
    return _module_of(reference).partition(".")[0]


def _locate(package: str) -> Path:
    """Returns a top-level package's folder, or a top-level module's file."""
    spec = importlib.util.find_spec(package)
    if not spec:
        return Path(package)
    if spec.submodule_search_locations:
        return Path(next(iter(spec.submodule_search_locations)))
    return Path(str(spec.origin))


def _file_of(root: Path, module: str) -> Path | None:
    stem = root.joinpath(*module.split("."))
    return next(filter(Path.is_file, (stem / "__init__.py", stem.with_suffix(".py"))), None)


@functools.cache
def _imports_of(file: Path, package: str) -> list[str]:
    """The full name of each thing that the file imports, which is a module or a name within one."""
    source = file.read_bytes()
    # A module that imports its names on first use, as tfmill.plugins does, declares them for type checkers alone.
    is_lazy = bool(_MODULE_GETATTR.search(source))
    return list(_imports_in(_parse_through_imports(source), package, with_type_checking=is_lazy))


def _parse_through_imports(source: bytes) -> ast.Module:
    """Parses the source as far as its last import. Parsing all that a run's steps import takes a quarter second."""
    next_definition = _DEFINITION.search(source, source.rfind(b"import") + 1)
    if next_definition:
        with contextlib.suppress(SyntaxError):  # the cut fell within a string, or after a decorator
            return ast.parse(source[: next_definition.start()])
    return ast.parse(source)


def _imports_in(node: ast.AST, package: str, with_type_checking: bool) -> Iterator[str]:
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
        yield from (f"{module}.{alias.name}" for alias in node.names)
    elif not isinstance(node, ast.expr) and (with_type_checking or not _is_for_type_checking(node)):
        for child in ast.iter_child_nodes(node):
            yield from _imports_in(child, package, with_type_checking)


def _is_for_type_checking(node: ast.AST) -> bool:
    return isinstance(node, ast.If) and isinstance(node.test, ast.Name) and node.test.id == "TYPE_CHECKING"
