"""What TFX tells an executor only through a private attribute."""

from typing import Any


def pipeline_run_id(executor: Any) -> str | None:
    """The id that TFX's local runner gave the run, or None under a runner that gives none.

    TFX 1.21's `BaseExecutor` keeps its context in `_context`, and has no public way to read it.
    """
    return getattr(executor._context, "pipeline_run_id", None)
