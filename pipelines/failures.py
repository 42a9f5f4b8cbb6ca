"""Gives a failure outside the steps its summary, report and webhook.

Its imports wait until something has failed, so that a broken library is first met where that is explained.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from tfmill.base import InputError, events, signals
from tfmill.io.files import Location

if TYPE_CHECKING:
    from tfmill.store.run import Run


@contextlib.contextmanager
def recorded(run: Run, name: str | None = None) -> Iterator[None]:
    """Records an error in the block as the failure of `run`, and raises it again."""
    try:
        yield
    except BaseException as error:
        with contextlib.suppress(Exception):
            _record(run, error, name, may_create=True)
        raise


@contextlib.contextmanager
def loading(
    target: Location | None, workdir: Location | None, overrides: Mapping[str, object], name: str | None = None
) -> Iterator[None]:
    """As `recorded`, until the recipe has passed its checks. It takes the arguments of `recipe_files.load`."""
    with signals.unwind_on_sigterm():
        try:
            yield
        except BaseException as error:
            with contextlib.suppress(Exception):  # a recipe that cannot be read names no work folder and no webhook
                from tfmill.pipelines import recipe_files
                from tfmill.store.run import Run, new_id

                recipe = recipe_files.load_leniently(target, workdir, overrides)
                typed = str(target or "")
                looks_intended = recipe_files.is_recipe_file(typed) or (workdir and recipe_files.is_missing_data(typed))
                # A typing mistake leaves no new folder behind.
                may_create = bool(looks_intended or recipe.notify.webhook) or not isinstance(error, InputError)
                _record(Run(recipe, new_id()), error, name, may_create)
            raise


def _record(run: Run, error: BaseException, name: str | None, may_create: bool) -> None:
    from tfmill.report import closing
    from tfmill.store.summary import Summary
    from tfmill.training.cluster import Cluster

    with contextlib.suppress(InputError):
        member = Cluster.from_environment()
        if member and member.rank and run.recipe.train.strategy in ("auto", "multi_worker"):
            return  # the chief speaks for all workers
    closing.fail(run, error, may_create=may_create)
    summary = Summary.read(run.folder / Summary.FILE)
    if summary.report:
        events.listener().say(f"Report    {summary.report}")
    if name:
        summary.replace(name=name).save(run.workdir)
