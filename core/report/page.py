"""Writes the report: one HTML file that needs nothing else."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jinja2

from tfmill.core.base import files, text
from tfmill.core.report.sections import Sections
from tfmill.core.store import summary

_VERDICTS = {
    "pushed": "The model passed the gate, and is now version {version}.",
    "unchanged": "Nothing new to push: version {version} keeps serving.",
    "passed": "The model passed the gate. It was not pushed, as asked.",
    "refused": "The gate refused the model. Nothing was pushed.",
    "failed": "The run failed.",
}


def write(name: str, result: summary.Summary, recorded: Mapping[str, Any], file: Path) -> None:
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: text.printable(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["kind"] = lambda block: type(block).__name__
    status = result["status"]
    stopped_at = next((step for step in summary.STEPS if step not in recorded), None) if status == "failed" else None
    page = templates.get_template("report.html").render(
        name=name,
        run=result,
        verdict=_VERDICTS[status].format(version=(result["model"] or "").rpartition("/")[2]),
        comparisons=[
            c for c in recorded.get("Evaluator", {}).get("info", {}).get("comparisons", []) if "interval" in c
        ],
        steps=[step for step in summary.STEPS if step != "Report"],
        stopped_at=stopped_at,
        sections=Sections(result, recorded).all(),
    )
    file.parent.mkdir(parents=True, exist_ok=True)
    with files.replacing(file) as partial:
        partial.write_text(page, encoding="utf-8")
