"""Images and labels as NumPy arrays and IDX files."""

import gzip
import struct

import numpy as np
import pytest

import tfmill
from tests import making
from tests.making import contents, converted, noise, put, records, snapshot
from tfmill import InputError

X = noise(0, (12, 6, 5, 3))
Y = np.arange(12) % 3


def npz(x=X, y=Y, **settings):
    np.savez("d.npz", x_train=x[:9], y_train=y[:9], x_test=x[9:], y_test=y[9:])
    return converted("d.npz", **settings)


@pytest.mark.parametrize(
    ("x", "y"),
    [
        (X, Y),
        (X.transpose(0, 3, 1, 2), Y),
        (np.asfortranarray(X), Y[:, None]),
        (X / 255, np.eye(3)[Y]),
        (X.astype(np.float32), Y.astype(float)),
        (X.astype(">u2") * 257, Y.astype(str)),
        (X.astype(np.int64), Y.astype(np.uint8)),
    ],
    ids=["plain", "channels-first", "column", "unit-one-hot", "floats", "sixteen-names", "wide"],
)
def test_arrays_in_any_usual_form_give_the_same_records(x, y):
    expected = [(pixels.tobytes(), label) for pixels, label in zip(X, Y, strict=True)]
    assert contents(npz(x, y)[1]) == {"train": sorted(expected[:9]), "eval": sorted(expected[9:])}


def test_idx_npy_npz_and_python_give_the_same_files():
    grey = X[..., 0]
    for split, idx_name, rows in (("train", "train", slice(9)), ("test", "t10k", slice(9, None))):
        for kind, name, values in (("x", "images-idx3", grey[rows]), ("y", "labels-idx1", Y[rows].astype(np.uint8))):
            header = struct.pack(f">HBB{values.ndim}I", 0, 8, values.ndim, *values.shape)
            put(f"idx/{idx_name}-{name}-ubyte.gz", gzip.compress(header + values.tobytes()))
            np.save(put(f"npy/{kind}_{split}.npy", b""), values)
    npz(grey)
    for at, source in enumerate(("idx", "npy", ((grey[:9], Y[:9]), (grey[9:], Y[9:])))):
        tfmill.convert(source, f"out{at}")
        assert snapshot(f"out{at}") == snapshot("out")
    assert records("out")["train"][0]["channels"] == 1


def with_nan():
    x = X / 255
    x[4, 0, 0, 0] = np.nan
    return x


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        (X.astype(object), Y, "x_test is an array of Python objects"),
        (with_nan(), Y, "x_train has NaN or infinity in image 4"),
        (X, Y[:11], r"x_test has the shape \(3, 6, 5, 3\) and d.npz:y_test \(2,\)"),
        (X / 64 - 2, Y, "Give them unnormalized"),
        (X[:, :3], Y, "not clearly images"),
        (X.reshape(12, -1), Y, "flattened.*data.shape"),
        (X, Y + (np.arange(12) == 1) / 2, "y_train has no class in row 1"),
        (X, np.full((12, 3), 0.3), "not exactly one"),
    ],
    ids=["objects", "nan", "lengths", "standardized", "ambiguous", "flat", "a-fraction", "soft-labels"],
)
def test_bad_or_ambiguous_arrays_are_refused_by_name(x, y, message):
    with pytest.raises(InputError, match=message):
        npz(x, y)


def test_flattened_images_take_their_shape_from_the_recipe():
    assert contents(npz(X.reshape(12, -1), shape=[6, 5, 3])[1]) == contents(npz()[1])


@pytest.mark.slow
def test_arrays_from_python_go_through_the_whole_pipeline_and_its_cache():
    random = np.random.default_rng(0)
    names = np.array(making.CLASSES * 50)
    arrays = (np.stack([making.shape(name, random) for name in names]), names)
    assert tfmill.run(arrays, settings=making.FAST)["metrics"]["accuracy"] > 0.9
    assert tfmill.run(arrays, settings=making.FAST)["status"] == "unchanged"
