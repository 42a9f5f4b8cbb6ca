"""A run on this machine: the lock, the short cut when nothing has changed, the summary and the clearing up."""

import contextlib
import dataclasses
import itertools
from collections.abc import Callable
from typing import Any

from tfmill.core.base import events, files
from tfmill.core.base.errors import InputError
from tfmill.core.recipe.recipe import Recipe
from tfmill.core.sources import fetch
from tfmill.core.store import lock, reuse, summary, versions
from tfmill.core.store.summary import Summary
from tfmill.core.store.workdir import Workdir
from tfmill.core.training import cluster
from tfmill.core.training import launch as launch_training


def run(
    recipe: Recipe,
    push: bool = True,
    name: str | None = None,
    wait: bool = True,
    launch: Callable[[str], None] | None = None,
) -> Summary:
    """`launch` runs the DAG under a run id, for a caller that has compiled it already."""
    workdir, strategy = Workdir.at(recipe.workdir), cluster.choose(recipe.train)
    recipe.beam.check(recipe.workdir)
    if recipe.data.path == recipe.workdir:
        raise InputError(f"{recipe.workdir} cannot be both the data and the work folder. Choose another --workdir.")
    key = _key(recipe, push)  # refuses missing data or code before a work folder is made
    if strategy == "multi_worker" and (member := cluster.Cluster.from_environment()) and member.rank:
        return _follow(workdir, key, member.rank)
    workdir.create()
    with lock.holding(workdir.root, wait) as waited:
        run_id, key = summary.new_id(), _key(recipe, push) if waited else key
        for span in getattr(fetch.spans_of(recipe.data), "waiting", ()):
            events.listener().warn(f"{span} is empty or still being copied, and is left for a later run.")
        if repeated := _repeat(workdir, key):
            fresh = {"run": run_id, "name": name, "finished": summary.now(), "settings": recipe.shown_settings()}
            return summary.save(workdir, repeated | fresh)

        def finish(error: str | None) -> Summary:
            result = summary.build(recipe, workdir.run(run_id), error)
            is_current = not error and key == _key(recipe, push)  # the data may have changed meanwhile
            files.remove(workdir.tfx / "attempts")
            return summary.save(
                workdir, result | {"name": name, "key": key if is_current else None, "serving": _serving(workdir)}
            )

        events.listener().loading(workdir.logs / f"{run_id}.log")
        try:
            launch(run_id) if launch else _launch(recipe, push, run_id)
        except BaseException as error:
            with contextlib.suppress(OSError):  # the disk may be full
                if report := finish(str(error) or type(error).__name__)["report"]:
                    events.listener().say(f"Report    {report}")
            raise
        return finish(None)


def _follow(workdir: Workdir, key: str, rank: int) -> Summary:
    """A worker other than the chief runs no pipeline, and only lends a hand in training."""

    def newest() -> str | None:
        return next((run["run"] for run in summary.newest_first(workdir)), None)

    before = newest()
    trained = not _repeat(workdir, key) and launch_training.follow(workdir.meeting, lambda: newest() != before)
    return {"status": "helped" if trained else "unchanged", "worker": rank}


def _launch(recipe: Recipe, push: bool, run_id: str) -> None:
    with events.listener().progress("Loading TFX", None):
        from tfmill.pipelines import dag
        from tfmill.pipelines.runners import local_dag

        pipeline = dag.local_pipeline(recipe, push)
    local_dag.Numbered(run_id).run(pipeline)


def _key(recipe: Recipe, push: bool) -> str:
    data = fetch.fingerprint(recipe.data, [recipe.workdir])
    settings: dict[str, Any] = dataclasses.asdict(recipe) | {"name": None, "train": recipe.train.fingerprint()}
    del settings["data"]["path"]
    return reuse.key(data, settings, push, getattr(cluster.Cluster.from_environment(), "size", 1))


def _serving(workdir: Workdir) -> list[object] | None:
    version = versions.latest(workdir.serving)
    return [version.number, version.card["key"]] if version else None


def _repeat(workdir: Workdir, key: str) -> Summary | None:
    """An earlier run's outcome, if all that it depended on and all that it made are as they were."""
    recent = itertools.islice(summary.newest_first(workdir), 20)
    earlier = next((run for run in recent if run.get("key") == key), None)
    if not earlier or earlier["serving"] != _serving(workdir):
        return None
    folders = [
        files.path(step["folder"]) for name, step in earlier["steps"].items() if name not in ("Pusher", "Report")
    ]
    if not all(map(reuse.find, folders)) or not files.path(earlier["report"] or "/").exists():
        return None
    for folder in folders:
        reuse.touch(folder)
    steps = {name: step | {"seconds": 0.0, "cached": True} for name, step in earlier["steps"].items()}
    steps["Trainer"]["resumed_from_step"] = 0
    return earlier | {
        "spans": [span | {"cached": True} for span in earlier["spans"]],
        "status": earlier["status"].replace("pushed", "unchanged"),
        "steps": steps,
    }
