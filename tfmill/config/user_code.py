"""Users' own functions, named in a recipe as path/to/file.py:function."""

import ast
import importlib.util
import inspect
import sys
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import xxhash

from tfmill.base import InputError, nearest


def is_reference(value: object) -> bool:
    return isinstance(value, str) and (value.endswith(".py") or value.rpartition(":")[0].endswith(".py"))


def replaced(value: object, change: Callable[[str], str]) -> object:
    """A setting's value, with each reference in it changed."""
    if isinstance(value, list | tuple):
        return [replaced(entry, change) for entry in value]
    return change(str(value)) if is_reference(value) else value


def split(reference: str) -> tuple[Path, str]:
    if reference.endswith(".py"):
        raise InputError(f"Name a function after the file, as in {reference}:build.")
    file, _, name = reference.rpartition(":")
    return Path(file), name


def sources(reference: str) -> list[Path]:
    """The file, and the modules beside it that it imports, however indirectly."""
    file, _ = split(reference)
    if not file.is_file():
        raise InputError(f"No such file: {file}")
    found = [file]
    for source in found:
        found += sorted(set(_imported(source, file.parent)) - set(found))
    return found


def fingerprint(reference: str) -> str:
    content = b"\0".join(source.read_bytes() for source in sources(reference))
    return f"{xxhash.xxh3_128_hexdigest(content)}:{split(reference)[1]}"


def load(reference: str) -> Callable[..., Any]:
    """Runs the file afresh, so that an edit counts within one process too."""
    file, name = split(reference)
    neighbours = {str(source) for source in sources(reference)}
    for loaded, module in list(sys.modules.items()):
        if loaded != "__main__" and getattr(module, "__dict__", {}).get("__file__") in neighbours:
            del sys.modules[loaded]
    spec = importlib.util.spec_from_file_location(f"tfmill_user_{file.stem}", file)
    assert spec is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    # Python's bytecode cache goes by size and whole seconds, and would miss a quick edit.
    before, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    sys.path.insert(0, str(file.parent))
    try:
        exec(compile(file.read_bytes(), file, "exec"), module.__dict__)
    except Exception as error:
        raise blame(reference, error) from error
    finally:
        sys.path.append(sys.path.pop(sys.path.index(str(file.parent))))  # for imports inside its functions
        sys.dont_write_bytecode = before
    if not callable(function := getattr(module, name, None)):
        raise InputError(f"{file} has no function {name}.{nearest(name, vars(module))}")
    return function  # type: ignore[no-any-return]


def call(reference: str, **offered: Any) -> Any:
    """Calls the function with the arguments that it asks for: by name, or failing that in the order offered."""
    function = load(reference)
    parameters = inspect.signature(function).parameters.values()
    arguments = dict(offered) if any(p.kind is p.VAR_KEYWORD for p in parameters) else {}
    for position, parameter in enumerate(parameters):
        if parameter.name in offered:
            arguments[parameter.name] = offered[parameter.name]
        elif _is_required(parameter) and position < len(offered):
            arguments[parameter.name] = list(offered.values())[position]
        elif _is_required(parameter):
            raise InputError(f"{reference} asks for {parameter.name}, and can be given: {', '.join(offered)}.")
    try:
        return function(**arguments)
    except Exception as error:
        raise blame(reference, error) from error


def callable_or_factory(reference: str) -> Callable[..., Any]:
    """The function itself, or if it takes no arguments what it returns, such as a Keras layer or loss."""
    function = load(reference)
    return function if any(map(_is_required, inspect.signature(function).parameters.values())) else call(reference)


def blame(reference: str, error: Exception) -> InputError:
    file = str(split(reference)[0])
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == file]
    where = f" at line {lines[-1]}" if lines else ""
    return InputError(*f"{reference} failed{where}: {type(error).__name__}: {error}".split("\n"))


def _is_required(parameter: inspect.Parameter) -> bool:
    is_variadic = parameter.kind in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL)
    return parameter.default is parameter.empty and not is_variadic


def _imported(source: Path, root: Path) -> Iterator[Path]:
    try:
        tree = ast.parse(source.read_bytes(), source)
    except (SyntaxError, ValueError) as error:
        raise InputError(f"{source} is not valid Python: {error}") from error
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else [node.module or ""]
            for top in filter(None, (name.partition(".")[0] for name in names)):
                if (root / f"{top}.py").is_file():
                    yield root / f"{top}.py"
                elif top != "tfmill":
                    yield from (root / top).rglob("*.py")
