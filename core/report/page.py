"""Writes the report: one HTML file that needs nothing else."""

from pathlib import Path

import jinja2

from tfmill.core.base import files, text
from tfmill.core.report.sections import Sections
from tfmill.core.store.results import Evaluated, Reported
from tfmill.core.store.run import Run
from tfmill.core.store.summary import Summary

_VERDICTS = {
    "pushed": "The model passed the gate, and is now version {version}.",
    "unchanged": "Nothing new to push: version {version} keeps serving.",
    "passed": "The model passed the gate. It was not pushed, as asked.",
    "refused": "The gate refused the model. Nothing was pushed.",
    "failed": "The run failed.",
}


def write(run: Run, summary: Summary, file: Path) -> None:
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: "\n".join(map(text.printable, value.split("\n"))) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["kind"] = lambda block: type(block).__name__
    scored, steps = run.result(Evaluated), [step for step in run.plan or run.done if step != Reported.STEP]
    page = templates.get_template("report.html").render(
        name=run.recipe.name,
        run=summary,
        verdict=_VERDICTS[summary.status].format(version=(summary.model or "").rpartition("/")[2]),
        comparisons=[one for one in scored.comparisons if one.interval] if scored else [],
        steps=steps,
        stopped_at=next((step for step in steps if step not in run.done), None) if summary.error else None,
        sections=Sections(run, summary).all(),
    )
    with files.replacing(file) as partial:
        partial.write_text(page, encoding="utf-8")
