"""A run's summary, put together from what each of its steps recorded."""

import datetime
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tfmill.core.base import files
from tfmill.core.recipe.recipe import Recipe
from tfmill.core.store.workdir import Workdir

FORMAT = 1
FILE = "summary.json"
REPORT = "report.html"
STEPS = (
    "ExampleGen",
    "StatisticsGen",
    "DataHealth",
    "ExampleValidator",
    "Transform",
    "Trainer",
    "Evaluator",
    "Exporter",
    "Pusher",
    "Report",
)
Summary = dict[str, Any]


def new_id() -> str:
    return f"{datetime.datetime.now(datetime.UTC):%Y%m%d-%H%M%S-%f}"


def now() -> str:
    return datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")


def step_records(run: Path) -> dict[str, dict[str, Any]]:
    return {step: files.read_json(run / f"{step}.json") for step in STEPS if (run / f"{step}.json").exists()}


def build(recipe: Recipe, run: Path, error: str | None = None) -> Summary:
    records = step_records(run)
    data, trained, scored, pushed = (
        records.get(step, {}).get("info", {}) for step in ("ExampleGen", "Trainer", "Evaluator", "Pusher")
    )
    steps = {step: {key: record[key] for key in ("seconds", "cached", "folder")} for step, record in records.items()}
    if trained:
        steps["Trainer"]["resumed_from_step"] = 0 if steps["Trainer"]["cached"] else trained["resumed_from_step"]
    formats = records.get("Exporter", {}).get("info", {}).get("formats", {})
    checks = scored.get("checks", []) + [one["check"] for one in formats.values()]
    verdict = "passed" if all(check["passed"] for check in checks) else "refused"
    status = "failed" if error else pushed.get("status", verdict)
    scored = scored | pushed  # after a rollback, the scores are those of what is being served
    return {
        "format": FORMAT,
        "run": run.name,
        "name": None,
        "finished": now(),
        "status": status,
        **({"error": error} if error else {}),
        "task": data.get("task"),
        "classes": data.get("classes"),
        "examples": data.get("examples", {}),
        "skipped": data.get("skipped", []),
        "warnings": [note for step in STEPS[:5] for note in records.get(step, {}).get("info", {}).get("notes", [])],
        "trained": {key: trained[key] for key in ("model", "precision", "strategy", "notes", "tuned") if trained},
        "metric": scored.get("metric"),
        "metrics": scored.get("metrics", {}),
        "details": scored.get("details", {}),
        "checks": checks,
        "exports": {name: {key: one[key] for key in one if key != "check"} for name, one in formats.items()},
        "rolled_back": pushed.get("rolled_back", False),
        "model": pushed.get("model"),
        "candidate": f"{steps['Trainer']['folder']}/Format-Serving" if trained else None,
        "report": str(run / REPORT) if (run / REPORT).exists() else None,
        "spans": [
            {"name": span["name"], "cached": span["cached"] or steps["ExampleGen"]["cached"]}
            for span in data.get("spans", [])
        ],
        "workdir": recipe.workdir,
        "fingerprint": data.get("fingerprint"),
        "settings": recipe.shown_settings(),
        "steps": steps,
    }


def save(workdir: Workdir, summary: Summary) -> Summary:
    """Returns it as it reads back."""
    file = workdir.run(summary["run"]) / FILE
    files.write_json(file, summary)
    return files.read_versioned(file, FORMAT)


def newest_first(workdir: Workdir) -> Iterator[Summary]:
    for file in sorted(workdir.runs.glob(f"*/{FILE}"), key=str, reverse=True):
        yield files.read_versioned(file, FORMAT)
