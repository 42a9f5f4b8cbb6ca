"""Users' own functions. A recipe names one by a reference: path/to/file.py:function."""

import ast
import contextlib
import importlib.util
import inspect
import sys
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, cast

import xxhash

from tfmill.base import InputError, did_you_mean


def is_reference(value: object) -> bool:
    """Whether a setting's value names a Python file, with or without a function."""
    return isinstance(value, str) and (value.endswith(".py") or value.rpartition(":")[0].endswith(".py"))


def map_references(value: object, function: Callable[[str], str]) -> object:
    """Returns a setting's value with `function` applied to each reference in it."""
    if isinstance(value, list | tuple):
        return [map_references(entry, function) for entry in value]
    return function(str(value)) if is_reference(value) else value


def split(reference: str) -> tuple[Path, str]:
    """Returns a reference's file and its function's name."""
    if reference.endswith(".py"):
        raise InputError(f"Name a function after the file, as in {reference}:build.")
    file, _, name = reference.rpartition(":")
    return Path(file), name


def sources(reference: str) -> list[Path]:
    """Returns the reference's file, and the modules beside it that it imports, however indirectly."""
    file, _ = split(reference)
    if not file.is_file():
        raise InputError(f"No such file: {file}")
    reached = [file]
    for source in reached:  # which grows meanwhile
        reached += sorted(set(_imported_files(source, file.parent)) - set(reached))
    return reached


def fingerprint(reference: str) -> str:
    """Returns "HASH:function", where the hash covers the content of all the reference's `sources`."""
    content = b"\0".join(source.read_bytes() for source in sources(reference))
    _, name = split(reference)
    return f"{xxhash.xxh3_128_hexdigest(content)}:{name}"


def load(reference: str) -> Callable[..., Any]:
    """Returns the function. Its file is run afresh, so that an edit takes effect within one process too.

    Raises:
        InputError: If the file is missing or fails, or has no such function.
    """
    file, name = split(reference)
    _unload_modules(sources(reference))
    spec = importlib.util.spec_from_file_location(f"tfmill_user_{file.stem}", file)
    assert spec is not None
    module = importlib.util.module_from_spec(spec)
    sys.modules[spec.name] = module
    try:
        with _importing_from(str(file.parent)):
            exec(compile(file.read_bytes(), file, "exec"), module.__dict__)
    except Exception as error:
        raise as_input_error(reference, error) from error
    function = getattr(module, name, None)
    if not callable(function):
        raise InputError(f"{file} has no function {name}.{did_you_mean(name, vars(module))}")
    return cast(Callable[..., Any], function)


def _unload_modules(source_files: list[Path]) -> None:
    paths = {str(file) for file in source_files}
    for name, module in list(sys.modules.items()):
        # Through __dict__, as asking a lazy module for an attribute would import it.
        if name != "__main__" and getattr(module, "__dict__", {}).get("__file__") in paths:
            del sys.modules[name]


@contextlib.contextmanager
def _importing_from(folder: str) -> Iterator[None]:
    """Puts `folder` first on the import path, and afterwards last, for the imports inside the user's functions."""
    # Python's bytecode cache goes by size and whole seconds, and would miss a quick edit.
    dont_write_bytecode = sys.dont_write_bytecode
    sys.dont_write_bytecode = True
    sys.path.insert(0, folder)
    try:
        yield
    finally:
        sys.path.remove(folder)
        sys.path.append(folder)
        sys.dont_write_bytecode = dont_write_bytecode


def call(reference: str, **offered: Any) -> Any:
    """Calls the user's function with the arguments that it declares, and returns its result.

    Args:
        reference: The function, as file.py:function.
        **offered: The arguments that it may take. A required parameter of another name gets the one at its position.

    Raises:
        InputError: If the function needs more than is offered, or fails.
    """
    function = load(reference)
    parameters = inspect.signature(function).parameters.values()
    takes_any_keyword = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters)
    arguments = dict(offered) if takes_any_keyword else {}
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
        raise as_input_error(reference, error) from error


def callable_or_factory(reference: str) -> Callable[..., Any]:
    """Returns the function itself, or if it needs no arguments what it returns, such as a Keras layer or loss."""
    function = load(reference)
    needs_arguments = any(map(_is_required, inspect.signature(function).parameters.values()))
    return function if needs_arguments else call(reference)


def as_input_error(reference: str, error: Exception) -> InputError:
    """Turns an exception from the user's code into an error that names the function and the line of its file."""
    file, _ = split(reference)
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(file)]
    where = f" at line {lines[-1]}" if lines else ""
    message = f"{reference} failed{where}: {type(error).__name__}: {error}"
    return InputError(*message.split("\n"))


def _is_required(parameter: inspect.Parameter) -> bool:
    is_variadic = parameter.kind in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL)
    return parameter.default is parameter.empty and not is_variadic


def _imported_files(source: Path, root: Path) -> Iterator[Path]:
    """Yields the modules in `root` that `source` imports, and every file of such packages."""
    for name in _imported_names(source):
        top_level = name.partition(".")[0]
        module_file = root / f"{top_level}.py"
        if module_file.is_file():
            yield module_file
        elif top_level != "tfmill":
            yield from (root / top_level).rglob("*.py")


def _imported_names(source: Path) -> Iterator[str]:
    try:
        tree = ast.parse(source.read_bytes(), source)
    except (SyntaxError, ValueError) as error:
        raise InputError(f"{source} is not valid Python: {error}") from error
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module:
            yield node.module
