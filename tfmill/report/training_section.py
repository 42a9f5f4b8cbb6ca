"""The report's sections "Search" and "Training"."""

import json
from collections.abc import Iterator

from tfmill.base import number_format
from tfmill.config import search_space
from tfmill.store.results import Searched, Trained
from tfmill.store.run import Run
from tfmill.store.summary import Summary
from tfmill.tasks import charts
from tfmill.tasks.blocks import Block, Table

_NOT_PLOTTED = ("epoch", "val_examples", "seconds")


def search(run: Run) -> Iterator[Block]:
    """Yields the table of the hyperparameter search's trials."""
    searched = run.result(Searched)
    if not searched:
        return
    rows = []
    for index, trial in enumerate(searched.trials):
        title = f"{index + 1} (best)" if index == searched.best else str(index + 1)
        score = "" if trial.score is None else number_format.fraction(trial.score, searched.examples)
        loss = "" if trial.loss is None else f"{trial.loss:.4g}"
        settings = search_space.describe(trial.values)
        rows.append([title, settings, score, loss, str(trial.epochs), str(trial.outcome), str(trial.seconds)])
    header = ["Trial", "Settings", searched.metric, "Loss", "Epochs", "Outcome", "Seconds"]
    yield Table("Trials", header, rows, f"On {searched.examples:,} validation examples, which the gate never scores.")


def training(run: Run, summary: Summary) -> Iterator[Block]:
    """Yields the recipe's settings, the facts of the model, and its learning curves."""
    settings = [[key, json.dumps(value, ensure_ascii=False)] for key, value in summary.settings.items() if value != ()]
    yield Table("Settings", [], settings)
    trained = run.result(Trained)
    if trained:
        yield _model_table(trained)
        yield from _learning_curves(trained)


def _model_table(trained: Trained) -> Table:
    rows = [["model", trained.model], ["parameters", f"{trained.parameters:,}"]]
    if trained.hyperparameters:
        rows.append(["hyperparameters", search_space.describe(trained.hyperparameters)])
    if trained.reason:
        rows.append(["chosen as", trained.reason])
    if trained.backbone:
        rows.append(["revision", trained.backbone.revision or "not known"])
        rows.append(["licence", trained.backbone.licence or "not stated"])
    rows.append(["precision", trained.precision])
    rows.append(["strategy", trained.strategy])
    rows += [["note", note] for note in trained.notes]
    return Table("The model", [], rows)


def _learning_curves(trained: Trained) -> Iterator[Block]:
    history = trained.history
    if not history:
        return
    series = {name: [epoch[name] for epoch in history] for name in history[0] if name not in _NOT_PLOTTED}
    losses = {name: values for name, values in series.items() if name.endswith("loss")}
    scores = {name: values for name, values in series.items() if name not in losses}
    epochs = range(1, len(history) + 1)
    validation = f"{history[-1].get('val_examples', 0):,} held-out examples"
    yield charts.curves(f"Loss; val_loss on {validation}", epochs, losses)
    yield charts.curves(f"Score on {validation}", epochs, scores)
