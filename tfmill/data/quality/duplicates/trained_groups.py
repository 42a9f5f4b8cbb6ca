"""Remembers the groups (patients, speakers, recordings) that a model trained on, to detect group leakage later."""

from pathlib import Path

import numpy as np
import xxhash
from numpy.typing import NDArray

from tfmill.data.formats.tables import sheet
from tfmill.store.records import COLUMN, Examples, Records
from tfmill.store.results import Evaluated
from tfmill.store.versions import Version


def write(records: Records, folder: Path) -> None:
    """Writes the hashes of the training split's groups to an evaluation's folder."""
    groups = sorted(set(records.split("train").column("group")) - {""})
    with (folder / Evaluated.TRAINED_GROUPS).open("wb") as stream:
        np.save(stream, _hashes(records.description.grouped_by, np.array(groups)))


def among(examples: Examples, grouped_by: str, version: Version) -> NDArray[np.bool_]:
    """Returns which examples belong to a group that a model version trained on.

    The label table's further columns count too, as a column in which each patient comes once groups nothing.

    Args:
        examples: Those to check.
        grouped_by: The title of the column that their groups come from.
        version: The model.
    """
    in_trained_group = np.zeros(len(examples), bool)
    file = version.provenance.fingerprint_files.get(Evaluated.TRAINED_GROUPS)
    if not file:
        return in_trained_group
    with file.open("rb") as stream:
        trained_hashes = np.load(stream)
    if not len(trained_hashes):
        return in_trained_group
    columns = [(grouped_by, "group"), *((title, COLUMN + title) for title in examples.titles())]
    for title, column in columns:
        values, inverse = np.unique(examples.column(column), return_inverse=True)
        in_trained_group |= np.isin(_hashes(title, values), trained_hashes)[inverse]
    return in_trained_group


def _hashes(title: str, values: np.ndarray) -> NDArray[np.uint64]:
    """Patient ID and patient_id are one title, and speaker 7 is not patient 7."""
    title_key = sheet.title_key(title)
    return np.array([xxhash.xxh3_64_intdigest(f"{title_key}\0{value}".encode()) for value in values], np.uint64)
