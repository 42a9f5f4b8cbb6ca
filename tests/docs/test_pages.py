"""The pages agree with the source. `make docs` checks the links between them."""

import ast
import re
import runpy

import markdown

from tests.docs import pages
from tests.processes import ROOT, call

DOCS = ROOT / "docs"


def _anchors(page):
    html = markdown.markdown(page.read_text(), extensions=["toc", "fenced_code", "tables"])
    return set(re.findall(r' id="([^"]+)"', html))


def _files_outside_the_docs():
    names = call("git", "ls-files", "-co", "--exclude-standard", cwd=ROOT).splitlines()
    return [ROOT / name for name in names if (ROOT / name).is_file() and not name.startswith("docs/")]


def test_every_page_and_anchor_that_the_source_names_exists():
    broken = []
    for file in _files_outside_the_docs():
        for name, anchor in re.findall(r"\bdocs/([\w-]+\.md)(?:#([\w-]+))?", file.read_text(errors="ignore")):
            page = DOCS / name
            if not page.exists() or (anchor and anchor not in _anchors(page)):
                broken.append(f"{file.relative_to(ROOT)}: {name}#{anchor}")
    assert broken == []


def test_the_readme_links_to_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in DOCS.glob("*.md") if f"(docs/{page.name}" not in readme] == []


def test_the_reference_is_current():
    for name, render in runpy.run_path(str(DOCS / "tools/reference.py"))["PAGES"].items():
        assert (DOCS / name).read_text() == render(), f"{name} is out of date. Run `make reference`."


def test_troubleshooting_quotes_real_messages():
    """A message is the code in a row's first cell. `...` stands for a part that varies."""
    files = [file for package in ("tfmill", "pipelines", "components") for file in (ROOT / package).rglob("*.py")]
    nodes = [node for file in files for node in ast.walk(ast.parse(file.read_text()))]
    strings = "\n".join(node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str))
    messages = re.findall(r"^\| `([^`]+)`", pages.prose(DOCS / "troubleshooting.md"), re.MULTILINE)
    assert messages
    assert [message for message in messages if any(part.strip() not in strings for part in message.split("..."))] == []
