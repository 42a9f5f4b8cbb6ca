import ast
import importlib.metadata
import sys
import tomllib

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.processes import ROOT


def imported():
    for file in (file for top in ("tfmill", "pipelines", "components") for file in (ROOT / top).rglob("*.py")):
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_all_that_the_source_imports_is_declared_and_pinned():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    listed = project["project"]["dependencies"] + project["dependency-groups"]["bare"]
    declared = {canonicalize_name(Requirement(line).name) for line in listed}
    assert declared <= {Requirement(line).name for line in (ROOT / "requirements.txt").read_text().splitlines()}
    offered = {("pillow_heif",)}  # which users install themselves
    for name in declared:
        for file in importlib.metadata.files(name):
            parts = file.with_suffix("").parts if file.suffix == ".py" else ()
            offered |= {parts[:length] for length in (1, 2, 3)}
    # Many distributions share the packages google and google.cloud.
    names = (name.split(".") for name in imported())
    needed = {tuple(parts[: 1 + (parts[0] == "google") + (parts[:2] == ["google", "cloud"])]) for parts in names}
    assert {parts for parts in needed - offered if parts[0] not in (*sys.stdlib_module_names, "tfmill")} == set()
