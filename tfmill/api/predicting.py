"""`tfmill predict`: loads a model, predicts once, and can write the predictions as a CSV table."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tfmill.api.loading import Loaded
from tfmill.base import InputError
from tfmill.io import files
from tfmill.io.files import Location
from tfmill.io.outputs import Outputs
from tfmill.serving import prediction_table

if TYPE_CHECKING:
    from tfmill.tasks.prediction import Prediction


def predict(model: Location, inputs: Any, out: Location | None, csv: Location | None, times: bool) -> list[Prediction]:
    """Returns a prediction for each input. `tfmill.predict` documents the arguments."""
    outputs = Outputs("--csv")
    table = None if csv is None else files.path(csv)
    if table:
        _check_writable(table, outputs)  # before the work starts
    with Loaded(model, is_for_one_call=True) as loaded:
        if out is None and loaded.writes_files:
            raise InputError("This model's predictions are images. Say where they go, with --out DIR.")
        predictions = loaded.predict(inputs, out=out, times=times)
    if table:
        predictions = [prediction for prediction in predictions if not _is_earlier_table(prediction, table)]
        outputs.write(table, prediction_table.encode(predictions))
    return predictions


def _check_writable(table: Path, outputs: Outputs) -> None:
    outputs.check([table])
    if not files.is_remote(table):
        table.parent.mkdir(parents=True, exist_ok=True)
        if not os.access(table.parent, os.W_OK):
            raise InputError(f"Cannot write to {table.parent}. Choose another --csv.")


def _is_earlier_table(prediction: Prediction, table: Path) -> bool:
    """The table of an earlier call may lie in a folder of inputs, and is no input."""
    path = prediction["path"]
    if not path or "error" not in prediction:
        return False
    return files.path(path) == table
