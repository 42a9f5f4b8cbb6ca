"""The report's sections "Results" and "What to try next"."""

import contextlib
import functools
import itertools
from collections.abc import Iterator

from tfmill.evaluation.stored_scores import StoredScores
from tfmill.io.savedmodel import handing_on
from tfmill.io.savedmodel.session import SavedModelSession
from tfmill.report.run_data import RunData
from tfmill.store.results import Evaluated, Trained
from tfmill.store.run import Run
from tfmill.tasks import metrics
from tfmill.tasks.blocks import Block, Table
from tfmill.tasks.report import Results


def results(run: Run, data: RunData | None) -> Iterator[Block]:
    """Yields the scores of each slice, and then the task's own tables, charts and galleries."""
    evaluated = run.result(Evaluated)
    if not evaluated:
        return
    yield from _slice_tables(evaluated)
    if data and evaluated.scored_examples:
        with contextlib.ExitStack() as stack:
            yield from data.task.report.results(_read_results(run, data, evaluated, stack))


def advice(run: Run, data: RunData | None) -> Iterator[Block]:
    """Yields the task's advice on how to get a better model."""
    evaluated = run.result(Evaluated)
    trained = run.result(Trained)
    if not (data and trained and evaluated and evaluated.scored_examples):
        return
    suggestions = data.task.report.advice(data.records.split("train"), evaluated, trained, run.recipe.train)
    rows = [list(suggestion) for suggestion in suggestions]
    if rows:
        yield Table("The most promising first", ["Try", "Why"], rows)


def _slice_tables(evaluated: Evaluated) -> Iterator[Table]:
    names = [evaluated.metric, *(name for name in evaluated.metrics if name != evaluated.metric)]
    for column, slices in itertools.groupby(evaluated.slices, lambda data_slice: data_slice.column):
        rows = [
            [data_slice.value or "(empty)", f"{data_slice.scored_examples:,}", *map(data_slice.shown, names)]
            for data_slice in slices
        ]
        yield Table(f"Scores by {column}", [column, "Examples", *names], rows)


def _read_results(run: Run, data: RunData, evaluated: Evaluated, stack: contextlib.ExitStack) -> Results:
    """The model stays open until the stack is closed."""
    columns, is_leak = StoredScores.read(run.folder_of(Evaluated))
    is_counted = ~is_leak
    examples = data.records.split(evaluated.split).where(is_counted)

    @functools.cache
    def load_model() -> SavedModelSession:  # on first use, as most tasks have all they need in the columns
        return stack.enter_context(handing_on.opened(run.folder_of(Trained) / Trained.MODEL))

    columns = metrics.rows(columns, is_counted)
    return Results(examples, columns, evaluated.details, lambda *request: load_model()(*request), evaluated.intervals)
