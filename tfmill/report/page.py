"""Writes a run's report as one self-contained HTML file."""

from pathlib import Path
from typing import TYPE_CHECKING

import jinja2

from tfmill.base import text
from tfmill.io import files
from tfmill.store.results import Evaluated, Reported
from tfmill.store.run import Run
from tfmill.store.summary import Summary

if TYPE_CHECKING:
    from tfmill.tasks.blocks import Block

_VERDICTS = {
    "pushed": "The model passed the gate, and is now version {version}.",
    "unchanged": "Nothing new to push: version {version} keeps serving.",
    "passed": "The model passed the gate. It was not pushed, as asked.",
    "refused": "The gate refused the model. Nothing was pushed.",
    "failed": "The run failed.",
}


def write(run: Run, summary: Summary, file: Path, in_full: bool = True) -> None:
    """Renders the report, and replaces `file` with it atomically.

    Args:
        run: The run to report on.
        summary: Its summary.
        file: Where the report goes.
        in_full: If false, it shows only what the summary holds, and needs neither TensorFlow nor any step's files.
    """
    evaluated = run.result(Evaluated) if in_full else None
    comparisons = evaluated.comparisons if evaluated else []
    steps = [step for step in run.plan or summary.steps if step != Reported.STEP]
    first_unfinished = next((step for step in steps if step not in summary.steps), None)
    version = (summary.model or "").rpartition("/")[2]
    page = _template().render(
        name=run.recipe.name,
        run=summary,
        verdict=_VERDICTS[summary.status].format(version=version),
        comparisons=[comparison for comparison in comparisons if comparison.interval],
        steps=steps,
        stopped_at=first_unfinished if summary.error else None,
        sections=_sections(run, summary) if in_full else {},
    )
    with files.atomic_write(file) as partial:
        partial.write_text(page, encoding="utf-8")


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_printable,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["kind"] = lambda block: type(block).__name__
    return environment.get_template("report.html")


def _printable(value: object) -> object:
    if type(value) is not str:  # Jinja's Markup is a subclass, and must stay one
        return value
    return "\n".join(map(text.printable, value.split("\n")))


def _sections(run: Run, summary: Summary) -> "dict[str, list[Block]]":
    from tfmill.report.sections import Sections

    return Sections(run, summary).all()
