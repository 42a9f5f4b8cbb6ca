"""The patients, speakers or recordings that a model trained on, so that new examples of them are known later."""

from pathlib import Path

import numpy as np
import xxhash
from numpy.typing import NDArray

from tfmill.data.formats.tables import sheet
from tfmill.store.records import COLUMN, Examples, Records
from tfmill.store.results import Evaluated
from tfmill.store.versions import Version


def write(records: Records, folder: Path) -> None:
    groups = sorted(set(records.split("train").column("group")) - {""})
    with (folder / Evaluated.TRAINED_GROUPS).open("wb") as stream:
        np.save(stream, _hashes(records.description.grouped_by, np.array(groups)))


def among(examples: Examples, grouped_by: str, version: Version) -> NDArray[np.bool_]:
    """Further columns count too, as one in which each patient comes once groups nothing."""
    found = np.zeros(len(examples), bool)
    if not (file := version.provenance.lists.get(Evaluated.TRAINED_GROUPS)):
        return found
    with file.open("rb") as stream:
        trained = np.load(stream)
    columns = [(grouped_by, "group"), *((title, COLUMN + title) for title in examples.titles())]
    for title, column in columns if len(trained) else ():
        values, rows = np.unique(examples.column(column), return_inverse=True)
        found |= np.isin(_hashes(title, values), trained)[rows]
    return found


def _hashes(title: str, values: np.ndarray) -> NDArray[np.uint64]:
    """Patient ID and patient_id are one title, and speaker 7 is not patient 7."""
    kind = sheet.key(title)
    return np.array([xxhash.xxh3_64_intdigest(f"{kind}\0{value}".encode()) for value in values], np.uint64)
