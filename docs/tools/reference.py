"""Writes the three reference pages from the source. Run it with `make reference`.

The pages are committed, so that they can be read in the repository, and a test checks that they are current.
"""

import argparse
import ast
import dataclasses
import importlib
import inspect
import json
import re
import textwrap
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from tfmill import cli
from tfmill.config.recipe import KEYS

_NOTICE = "<!-- Generated from the source by `make reference`. Do not edit. -->"
_EXCERPT = "<!-- not run: an excerpt, which needs the rest of a pipeline or a plug-in -->\n"
# The comments prepare what the functions' examples need, for the test that runs them.
_ABOUT_FUNCTIONS = """\
[Python](python.md) is a guide to these functions. The examples assume:

<!-- setup: tfmill run photos --set train.seed=1 --set gate.baseline=none -->
<!-- setup: cp -r other-photos more-photos -->
```python
import tfmill
```"""
_PUBLIC_MODULES = {
    "tfmill": _ABOUT_FUNCTIONS,
    "tfmill.components": "[In your own TFX pipeline](tfx.md) shows these components in use.",
    "tfmill.plugins": "[Plug-ins](plugins.md) shows these names in use.",
}
_GUIDES = {
    "data": "[Data](data.md)",
    "health": "[Data health](health.md)",
    "transform": "[Training](training.md#your-own-transform)",
    "train": "[Training](training.md)",
    "tune": "[Hyperparameter search](tuning.md)",
    "gate": "[The gate](gate.md)",
    "export": "[Export formats](exports.md)",
    "infer": "[Batch scoring](batch-scoring.md)",
    "beam": "[Beam runners](beam.md)",
    "store": "[Versions and disk space](versions.md)",
    "notify": "[Retraining](retraining.md)",
    "cloud": "[Vertex AI and Kubeflow](cloud.md)",
}
_LIST_SECTIONS = ("Args", "Attributes", "Raises", "Inputs", "Outputs")
_TEXT_SECTIONS = ("Returns", "Yields", "Note")
_CODE_SECTIONS = ("Example", "Examples")
_SECTION = re.compile(rf"^({'|'.join(_LIST_SECTIONS + _TEXT_SECTIONS + _CODE_SECTIONS)}):\n((?: +.*\n|\n)+)", re.M)


def _page(title: str, parts: Iterable[str]) -> str:
    return "\n\n".join([f"# {title}", _NOTICE, *filter(None, parts)]) + "\n"


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |" for line in lines)


def _escaped(text: str) -> str:
    """Keeps Markdown from taking <name> for a tag, outside of code."""
    return re.sub(r"(`[^`]*`)|<", lambda match: match[1] or "&lt;", text)


def _sentence(text: str) -> str:
    text = _escaped(" ".join(text.split()))
    if not text:
        return text
    return text[0].upper() + text[1:] + ("" if text.endswith((".", "?")) else ".")


def commands() -> str:
    (subparsers,) = (action for action in cli.parser()._actions if isinstance(action, argparse._SubParsersAction))
    summaries = [
        [f"[`{action.dest}`](#tfmill-{action.dest})", _sentence(action.help or "")]
        for action in subparsers._choices_actions
    ]
    parts = ["`tfmill COMMAND --help` prints the same in a terminal.", _table(["Command", "What it does"], summaries)]
    for name, parser in subparsers.choices.items():
        actions = [action for action in parser._actions if action.dest != "help" and action.help != argparse.SUPPRESS]
        usage = " ".join(parser.format_usage().split()[1:]).replace(" [-h]", "")
        rows = [[f"`{_invocation(action)}`", _escaped(action.help or "").replace("%%", "%")] for action in actions]
        parts += [f"## tfmill {name}", _sentence(parser.description or ""), f"`{usage}`"]
        parts.append(_table(["Argument", "Meaning"], rows))
    return _page("Commands", parts)


def _invocation(action: argparse.Action) -> str:
    value = str(action.metavar or action.dest.upper())
    if action.choices:
        value = "{" + ",".join(map(str, action.choices)) + "}"
    flags = ", ".join(action.option_strings)
    return flags if action.nargs == 0 else f"{flags} {value}".strip()


def keys() -> str:
    parts = [
        "Set these keys in a [recipe](recipes.md), or with `--set KEY=VALUE`. Where no default is shown, tfmill chooses"
        " from the data or the model, or does without. A recipe's top level also takes `format`, `name` and `workdir`."
    ]
    for section in dict.fromkeys(key.partition(".")[0] for key in KEYS):
        rows = [_key_row(key, field) for key, field in KEYS.items() if key.startswith(f"{section}.")]
        parts += [f"## {section}", f"See {_GUIDES[section]}.", _table(["Key", "Default", "Meaning", "Values"], rows)]
    return _page("Recipe keys", parts)


def _key_row(key: str, field: dataclasses.Field[Any]) -> list[str]:
    name = f"`{key}.<name>`" if field.metadata.get("table") else f"`{key}`"
    has_default = field.default not in (None, "", (), dataclasses.MISSING)
    default = f"`{json.dumps(field.default)}`" if has_default else ""
    return [name, default, _escaped(field.metadata["meaning"]), _escaped(field.metadata["rule"].expected)]


def api() -> str:
    parts = ["These names are public. Everything else may change."]
    for module_name, introduction in _PUBLIC_MODULES.items():
        module = importlib.import_module(module_name)
        parts += [f"## {module_name}", introduction]
        for name in module.__all__:
            description = _describe(name, getattr(module, name))
            if module_name == "tfmill":  # these examples are whole, so they are run
                description = [part.replace(_EXCERPT, "") for part in description]
            parts += [f"### {module_name}.{name}", *description]
    return _page("Python API", parts)


def _describe(name: str, member: Any) -> list[str]:
    if inspect.isfunction(member):
        return [_signature(name, member), _docstring(member.__doc__)]
    if not inspect.isclass(member) or not member.__module__.startswith("tfmill"):
        return [f"A constant of the type `{type(member).__name__}`."]
    # Only the class's own source counts, since its parents' docstrings describe TFX or Python.
    (definition,) = ast.parse(textwrap.dedent(inspect.getsource(member))).body
    assert isinstance(definition, ast.ClassDef)
    parts = [_docstring(ast.get_docstring(definition))]
    fields = [_field(node) for node in definition.body if isinstance(node, ast.AnnAssign)]
    public_fields = [f"`{field}`" for field in fields if not field.startswith("_")]
    if public_fields:
        parts.append(f"**Fields:** {', '.join(public_fields)}")
    for node in definition.body:
        if isinstance(node, ast.FunctionDef) and (node.name == "__init__" or not node.name.startswith("_")):
            title = name if node.name == "__init__" else f"{name}.{node.name}"
            parts += [_signature_of(title, node), _docstring(ast.get_docstring(node))]
    return parts


def _field(node: ast.AnnAssign) -> str:
    if isinstance(node.value, ast.Call):  # a default such as field(...) tells a reader nothing
        return f"{ast.unparse(node.target)}: {ast.unparse(node.annotation)} = ..."
    return ast.unparse(node)


def _signature(name: str, function: Any) -> str:
    (definition,) = ast.parse(textwrap.dedent(inspect.getsource(function))).body
    assert isinstance(definition, ast.FunctionDef)
    return _signature_of(name, definition)


def _signature_of(name: str, definition: ast.FunctionDef) -> str:
    """The signature as the source spells it, which keeps the names of type aliases."""
    if any(ast.unparse(decorator).endswith("property") for decorator in definition.decorator_list):
        parameters = ""
    else:
        parameters = "(" + re.sub(r"^(self|cls)(, )?", "", ast.unparse(definition.args)) + ")"
    result = ast.unparse(definition.returns) if definition.returns else "None"
    return f"`{name}{parameters}`" if result == "None" else f"`{name}{parameters} -> {result}`"


def _docstring(docstring: str | None) -> str:
    """A Google-style docstring as Markdown."""
    text = inspect.cleandoc(docstring or "") + "\n"
    introduction, *sections = _SECTION.split(text)
    parts = [_escaped(introduction)]
    for title, body, following_text in zip(sections[::3], sections[1::3], sections[2::3], strict=True):
        parts += [_section(title, textwrap.dedent(body).strip()), _escaped(following_text)]
    return "\n\n".join(part.strip() for part in parts if part.strip())


def _section(title: str, body: str) -> str:
    if title in _CODE_SECTIONS:
        code = re.sub(r"^```\w*\n?", "", body, flags=re.MULTILINE).strip()
        language = "pycon" if code.startswith(">>>") else "python"
        return f"{_EXCERPT}```{language}\n{code}\n```"
    if title in _TEXT_SECTIONS:
        return f"**{title}:** {_escaped(' '.join(body.split()))}"
    entries = [" ".join(entry.split()) for entry in re.split(r"\n(?=\S)", body)]
    items = [re.sub(r"^([\w*., ]+):", r"`\1`:", entry) for entry in entries]
    return f"**{title}:**\n\n" + "\n".join(f"- {_escaped(item)}" for item in items)


PAGES = {"reference-commands.md": commands, "reference-keys.md": keys, "reference-api.md": api}

if __name__ == "__main__":
    for page_name, render in PAGES.items():
        (Path(__file__).parents[1] / page_name).write_text(render())
