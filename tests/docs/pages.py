"""Reads the pages of the docs, and finds their code."""

import re
import shlex
import textwrap
from dataclasses import dataclass, field
from pathlib import Path

from tests.processes import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
MARKS = ("not run", "not a recipe", "file", "setup", "exit")

_BLOCK = re.compile(
    r"(?P<comments>(?:^ *<!--.*-->\n)*)^(?P<indent> *)```(?P<language>.*)\n(?P<code>(?:.*\n)*?)(?P=indent)```$",
    re.MULTILINE,
)
_COMMENT = re.compile(r"<!-- *(?P<mark>[^:]*?)(?:: *(?P<value>.*?))? *-->")


@dataclass
class Block:
    """A fenced block, with the marks in the HTML comments above it."""

    place: str
    language: str
    code: str
    marks: dict[str, str] = field(default_factory=dict)
    setup: list[str] = field(default_factory=list)

    @property
    def is_run(self) -> bool:
        return self.language in ("sh", "python") and not {"not run", "file"} & self.marks.keys()

    def lines(self) -> list[str]:
        """The commands of a shell block, each on one line."""
        joined = self.code.replace("\\\n", " ")
        return [line.strip() for line in joined.splitlines() if words(line)]

    def save_if_named(self) -> None:
        if "file" in self.marks:
            file = Path(self.marks["file"])
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(self.code)


def blocks(page: Path) -> list[Block]:
    markdown = page.read_text()
    page_blocks = []
    for match in _BLOCK.finditer(markdown):
        line_number = markdown.count("\n", 0, match.start("indent")) + 1
        block = Block(f"{page.name}:{line_number}", match["language"].strip(), textwrap.dedent(match["code"]))
        for mark, value in _COMMENT.findall(match["comments"]):
            if mark == "setup":
                block.setup.append(value)
            else:
                block.marks[mark] = value
        page_blocks.append(block)
    return page_blocks


def prose(page: Path) -> str:
    """The page without its blocks."""
    return _BLOCK.sub("", page.read_text())


def inline_code(page: Path) -> list[str]:
    return [code.replace("\n", " ") for code in re.findall(r"`([^`]+)`", prose(page))]


def words(line: str) -> list[str]:
    """A line of shell as words and operators, without its comment."""
    lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    return list(lexer)


def is_operator(word: str) -> bool:
    return bool(re.fullmatch(r"[();<>|&]+", word))


def tfmill_commands(line: str) -> list[list[str]]:
    """The arguments of each `tfmill` command in a line of shell."""
    commands: list[list[str]] = [[]]
    for word in words(line):
        if is_operator(word):
            commands.append([])
        elif commands[-1] or not re.match(r"\w+=", word):  # variables may come before the command
            commands[-1].append(word)
    return [command[1:] for command in commands if command[:1] == ["tfmill"]]
