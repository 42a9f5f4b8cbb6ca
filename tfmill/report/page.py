"""Writes the report: one HTML file that needs nothing else."""

from pathlib import Path
from typing import TYPE_CHECKING

import jinja2

from tfmill.base import text
from tfmill.io import files
from tfmill.store.results import Evaluated, Reported
from tfmill.store.run import Run
from tfmill.store.summary import Summary

if TYPE_CHECKING:
    from tfmill.modalities.blocks import Block

_VERDICTS = {
    "pushed": "The model passed the gate, and is now version {version}.",
    "unchanged": "Nothing new to push: version {version} keeps serving.",
    "passed": "The model passed the gate. It was not pushed, as asked.",
    "refused": "The gate refused the model. Nothing was pushed.",
    "failed": "The run failed.",
}


def write(run: Run, summary: Summary, file: Path, in_full: bool = True) -> None:
    """Unless `in_full`, it shows only what the summary holds, and needs neither TensorFlow nor any step's files."""
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: "\n".join(map(text.printable, value.split("\n"))) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["kind"] = lambda block: type(block).__name__
    scored = run.result(Evaluated) if in_full else None
    steps = [step for step in run.plan or summary.steps if step != Reported.STEP]
    page = templates.get_template("report.html").render(
        name=run.recipe.name,
        run=summary,
        verdict=_VERDICTS[summary.status].format(version=(summary.model or "").rpartition("/")[2]),
        comparisons=[one for one in scored.comparisons if one.interval] if scored else [],
        steps=steps,
        stopped_at=next((step for step in steps if step not in summary.steps), None) if summary.error else None,
        sections=_sections(run, summary) if in_full else {},
    )
    with files.replacing(file) as partial:
        partial.write_text(page, encoding="utf-8")


def _sections(run: Run, summary: Summary) -> "dict[str, list[Block]]":
    from tfmill.report.sections import Sections

    return Sections(run, summary).all()
