"""`tfmill predict`: loads a model, asks it once, and may write the answers as a table."""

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


def predict(model: Location, inputs: Any, out: Location | None, csv: Location | None) -> list[Prediction]:
    outputs = Outputs("--csv")
    table = None if csv is None else _writable(files.path(csv), outputs)
    with Loaded(model) as loaded:
        if out is None and loaded.answers_are_files:
            raise InputError("This model's answers are images. Say where they go, with --out DIR.")
        answers = loaded.predict(inputs, out=out)
    if table:
        # An earlier table in one of the folders is no input.
        answers = [one for one in answers if not ("error" in one and one["path"] and files.path(one["path"]) == table)]
        with files.temporary() as scratch:
            prediction_table.write(lambda: answers, scratch / table.name)
            outputs.write(table, (scratch / table.name).read_bytes())
    return answers


def _writable(table: Path, outputs: Outputs) -> Path:
    """Known before the work starts."""
    outputs.check([table])
    if not files.is_remote(table):
        table.parent.mkdir(parents=True, exist_ok=True)
        if not os.access(table.parent, os.W_OK):
            raise InputError(f"Cannot write to {table.parent}. Choose another --csv.")
    return table
