"""Repeats an earlier run's outcome, without loading TFX, if nothing that it depended on has changed."""

import itertools

from tfmill import tasks
from tfmill.base import events
from tfmill.config.recipe import USER_CODE_PREFIXES, Recipe
from tfmill.config.settings import Data
from tfmill.data import formats
from tfmill.data.formats import fetch
from tfmill.io import files
from tfmill.serving import exports
from tfmill.store import code, plan, reuse, summary, versions
from tfmill.store.description import show_skipped
from tfmill.store.results import Converted, Pushed, Reported, Result, Trained
from tfmill.store.summary import Summary
from tfmill.store.workdir import Workdir
from tfmill.training.cluster import Cluster

_RUNS_SEARCHED = 20


def inputs_key(recipe: Recipe, push: bool) -> str:
    """A hash of the run's data, settings and code."""
    data_fingerprint = fetch.fingerprint(recipe.data, [recipe.workdir])
    settings = {key: value for key, value in recipe.settings().items() if not key.startswith(USER_CODE_PREFIXES)}
    settings |= {
        "workdir": recipe.workdir,
        "train": recipe.train.fingerprint(),
        **recipe.fingerprint_sections("transform", "tune"),
    }
    settings["data.path"] = None  # the same data may lie elsewhere
    if recipe.infer.path:
        settings["infer.path"] = fetch.fingerprint(Data(recipe.infer.path, spans=False), [recipe.workdir])
    registries = (formats.SOURCES, tasks.TASKS, exports.FORMATS)
    registered_code = [reference for registry in registries for reference in registry.references().values()]
    cluster = Cluster.from_environment()
    worker_count = cluster.size if cluster else 1
    return reuse.key(code.digest_of_packages(registered_code), data_fingerprint, settings, push, worker_count)


def schema_hash(workdir: Workdir) -> str | None:
    """A hash of the work folder's schema. It is apart from `inputs_key`, since the first push writes the schema."""
    return reuse.digest(workdir.schema.read_bytes().hex()) if workdir.schema.exists() else None


def summary_key(workdir: Workdir, key: str) -> str:
    """The key that a run's summary keeps: that of its inputs, with the schema as it is now."""
    return reuse.digest(key, schema_hash(workdir))


def version_id(version: versions.Version | None) -> tuple[int, str] | None:
    return (version.number, version.card.key) if version else None


def find(workdir: Workdir, key: str) -> Summary | None:
    """Looks for a recent run with the same inputs, whose outputs are all as it left them.

    Args:
        workdir: The work folder.
        key: From `inputs_key`.

    Returns:
        That run's summary, with every step marked as cached, or None.
    """
    wanted_key = summary_key(workdir, key)
    recent_runs = itertools.islice(summary.newest_first(workdir), _RUNS_SEARCHED)
    earlier = next((run for run in recent_runs if run.key == wanted_key), None)
    if not earlier or not earlier.report or not files.path(earlier.report).exists():
        return None
    serving = versions.latest(workdir.serving)
    if earlier.serving != version_id(serving) or (serving and serving.damage()):
        return None
    uncached_steps = (Pushed.STEP, Reported.STEP)
    folders = [files.path(step.folder) for name, step in earlier.steps.items() if name not in uncached_steps]
    if not all(reuse.find(folder, Result) for folder in folders):
        return None
    for folder in folders:
        reuse.touch(folder)
    return _as_cached(earlier)


def _as_cached(earlier: Summary) -> Summary:
    steps = {name: step.replace(seconds=0.0, cached=True) for name, step in earlier.steps.items()}
    steps[Trained.STEP] = steps[Trained.STEP].replace(resumed_from_step=0)
    spans = [span.replace(cached=True) for span in earlier.spans]
    status = "unchanged" if earlier.status == "pushed" else earlier.status
    return earlier.replace(spans=spans, status=status, steps=steps)


def replay(earlier: Summary, recipe: Recipe) -> Summary:
    """Prints what an earlier run said of its data, and returns its summary with today's ignored files.

    Files beside the spans are no part of the key, so they may have changed since.
    """
    examples = reuse.find(files.path(earlier.steps[Converted.STEP].folder), Converted)
    assert examples is not None
    ignored_now = fetch.beside_spans(recipe.data)
    ignored_before = earlier.left_out[len(examples.result.left_out) :]
    data = examples.result.with_left_out(ignored_now)

    plan.show_beside_spans(ignored_now)
    examples.result.show()
    show_skipped(earlier.skipped)
    for note in data.notes:
        events.listener().warn(note)

    outdated_warnings = plan.warnings(ignored_before)
    other_warnings = [warning for warning in earlier.warnings if warning not in outdated_warnings]
    return earlier.replace(left_out=data.left_out, warnings=plan.warnings(ignored_now) + other_warnings)
