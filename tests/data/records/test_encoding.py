import pickle
import subprocess
import sys

import numpy as np
import pytest

from tfmill.config.settings import Data
from tfmill.data.records.convert import Conversion
from tfmill.data.records.encoding import Encoder

CLASSES = np.arange(40) % 3
VALUES = np.linspace(0.1, 7.7, 40)


def planned(tmp_path, shape, labels=CLASSES, dtype=np.uint8, top=255, **settings):
    """Items of these arrays, the encoder that is chosen for them, and the one that takes any item."""
    values = np.random.default_rng(0).uniform(0, top, (len(labels), *shape)).astype(dtype)
    np.savez(tmp_path / "data.npz", x=values, y=labels)
    _, scan, samples, spec = Conversion(Data(str(tmp_path / "data.npz"), **settings)).make_plan(tmp_path / "scratch")
    return scan.items, Encoder.fastest(scan.reader, spec, 0.3, samples[0]), Encoder(scan.reader, spec, 0.3)


@pytest.mark.parametrize("shape", [(9, 11), (9, 11, 1), (9, 11, 3), (3, 9, 11)])
@pytest.mark.parametrize(("labels", "task"), [(CLASSES, None), (VALUES, "regression")])
def test_rows_that_are_read_at_once_give_the_same_records(tmp_path, shape, labels, task):
    items, chosen, general = planned(tmp_path, shape, labels, task=task)
    items[3] = items[3]._replace(group="one", columns=(("label", "theirs"), ("site", "north")))
    assert type(chosen) is not Encoder
    assert chosen(items) == general(items)
    assert len(chosen(items).rows) == 40


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((9, 11, 4), {}),
        ((9, 11, 3), {"channels": 1}),
        ((9, 11, 3), {"image_size": (8, 8)}),
        ((9, 11), {"dtype": np.float32, "top": 1}),
        ((9, 11), {"dtype": np.uint16, "top": 65535}),
    ],
)
def test_rows_that_need_a_change_are_taken_one_by_one(tmp_path, shape, options):
    assert type(planned(tmp_path, shape, **options)[1]) is Encoder


def test_a_row_that_is_cut_short_is_skipped_alone(tmp_path):
    items, chosen, _ = planned(tmp_path, (9, 11))
    items[5] = items[5]._replace(offset=39 * 99 + 10)
    chunk = chosen(items)
    assert chunk.skipped == [(items[5].source, "it has 89 bytes, and 99 were expected")]
    assert [row["source"] for row in chunk.rows] == [item.source for item in items if item is not items[5]]


def test_an_encoding_process_loads_neither_pandas_nor_tensorflow_nor_beam(tmp_path):
    items, _, general = planned(tmp_path, (9, 11))
    code = "import pickle, sys; work, items = pickle.load(sys.stdin.buffer); print(len(work(items).rows), *sys.modules)"
    output = subprocess.check_output([sys.executable, "-c", code], input=pickle.dumps((general, items))).split()
    assert output[0] == b"40"
    assert not {b"pandas", b"tensorflow", b"apache_beam"} & set(output)
