"""CIFAR-10 and CIFAR-100 in both versions, from a folder or a download."""

import hashlib
import os
import pickle
import shutil
import struct
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests import making
from tests.making import by_source, cifar, cifar_record, contents, converted, noise, put, snapshot
from tfmill import InputError, TfmillError, load_recipe


def test_planes_become_pixels_with_the_mark_in_place():
    planes = np.repeat(np.array([10, 20, 30], np.uint8), 1024)
    planes[1 * 32 + 5] = 255
    put("data/data_batch_1.bin", b"\x07" + planes.tobytes())
    record = by_source(converted("data")[1])["data_batch_1#0"]
    assert record["label"] == 7
    assert record["pixels"][0, 0].tolist() == [10, 20, 30]
    assert np.argwhere(record["pixels"] == 255).tolist() == [[1, 5, 0]]


@pytest.mark.parametrize(("label", "expected"), [(None, 77), ("fine", 77), ("coarse", 3)])
def test_cifar_100_gives_the_chosen_label(label, expected):
    for name in ("train.bin", "test.bin"):
        put(f"data/{name}", cifar_record(noise(0, (32, 32, 3)), 3, 77))
    (record,) = converted("data", label=label)[1]["eval"]
    assert record["label"] == expected
    assert record["image"] == noise(0, (32, 32, 3)).tobytes()


@settings(max_examples=5)
@given(st.lists(st.integers(0, 9), min_size=1, max_size=20))
def test_any_batch_comes_back_byte_for_byte(labels):
    images = [noise(at, (32, 32, 3)) for at in range(len(labels))]
    with tempfile.TemporaryDirectory() as home:
        put(f"{home}/d/data_batch_1.bin", b"".join(map(cifar_record, images, labels)))
        found = by_source(converted(f"{home}/d", f"{home}/o")[1])
    rows = [found[f"data_batch_1#{at}"] for at in range(len(found))]
    assert [(r["image"], r["label"]) for r in rows] == [(p.tobytes(), n) for p, n in zip(images, labels, strict=True)]


def test_a_file_one_byte_short_is_refused():
    file = cifar("data") / "test_batch.bin"
    making.cut(file)
    with pytest.raises(InputError, match=r"test_batch.bin.*record 29 has 3,072 bytes, and 3,073 were expected"):
        converted("data")


def test_a_label_past_the_last_class_is_refused():
    put(cifar("data") / "data_batch_2.bin", b"".join(cifar_record(noise(0, (32, 32, 3)), n) for n in (0, 3)))
    with pytest.raises(InputError, match=r"data_batch_2.bin: record 1 has the label 3, and labels from 0 to 2"):
        converted("data")


def python_2_batch(rows):
    """What Python 2's cPickle wrote: its strings are bytes, and NumPy lived in numpy.core."""

    def text(value):
        return b"T" + struct.pack("<I", len(value)) + value

    dtype = (
        b"cnumpy\ndtype\n"
        + text(b"u1")
        + b"K\x00K\x01\x87R(K\x03"
        + text(b"|")
        + b"NNNJ\xff\xff\xff\xffJ\xff\xff\xff\xffK\x00tb"
    )
    array = b"cnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\x00\x85" + text(b"b") + b"\x87R(K\x01"
    array += (
        b"M" + struct.pack("<H", len(rows)) + b"M\x00\x0c\x86" + dtype + b"\x89" + text(rows[:, 1:].tobytes()) + b"tb"
    )
    labels = b"](" + b"".join(b"K" + bytes([label]) for label in rows[:, 0]) + b"e"
    return b"\x80\x02}(" + text(b"data") + array + text(b"labels") + labels + b"u."


@pytest.mark.parametrize("protocol", ["python 2", 2, 4, 5])
def test_the_python_version_gives_the_same_records(protocol):
    for file in cifar("bin").glob("*.bin"):
        rows = np.fromfile(file, np.uint8).reshape(-1, 3073)
        batch = {"data": rows[:, 1:].copy(), "labels": list(rows[:, 0].astype(int))}
        put(f"py/{file.stem}", python_2_batch(rows) if protocol == "python 2" else pickle.dumps(batch, protocol))
    put("py/batches.meta", pickle.dumps({b"label_names": [name.encode() for name in making.CLASSES]}))
    put("py/readme.html", "<meta>")
    converted("bin", "from-bin")
    converted("py", "from-py")
    assert snapshot("from-py") == snapshot("from-bin")


@pytest.mark.parametrize("pixels", [np.zeros((2, 3072), np.float32), np.zeros((3, 3072), np.uint8)])
def test_a_pickle_of_other_pixels_says_what_was_expected(pixels):
    put("data/data_batch_1", pickle.dumps({"data": pixels, "labels": [0, 1]}))
    with pytest.raises(InputError, match=r"uint8 \(2, 3072\) was expected"):
        converted("data")


def test_no_code_runs_from_a_pickle():
    class Payload:
        def __reduce__(self):
            return os.mkdir, ("ran",)

    put("data/data_batch_1", pickle.dumps({"data": Payload()}))
    with pytest.raises(InputError, match="runs no code from data"):
        converted("data")
    assert not Path("ran").exists()


def test_a_download_that_the_server_calls_gzip_encoded_is_checked_as_it_lies_there():
    archive = Path(shutil.make_archive("c", "gztar", cifar("data"))).read_bytes()
    with making.serving(lambda *request: (200, archive), {"Content-Encoding": "gzip"}) as address:
        summary, _ = converted(f"{address}/c.tar.gz", checksum=f"md5:{hashlib.md5(archive).hexdigest()}")
    assert summary["examples"] == {"train": 90, "eval": 30}


def test_a_download_is_checked_and_fetched_once():
    expected = contents(converted(cifar("cifar-10-batches-bin"))[1])
    archive = Path(shutil.make_archive("c", "gztar", ".", "cifar-10-batches-bin")).read_bytes()
    requests = []

    def answer(method, path, body):
        requests.append(path)
        return (200, archive) if path == "/c.tar.gz" else (404, b"")

    with making.serving(answer) as address:
        with pytest.raises(InputError, match=f"(?s)correct data.checksum.*{load_recipe('cifar10').data.checksum}"):
            converted("cifar10", path=f"{address}/c.tar.gz")
        assert not snapshot(".cache")
        checksum = f"sha256:{hashlib.sha256(archive).hexdigest()}"
        for _ in range(2):
            assert contents(converted("cifar10", path=f"{address}/c.tar.gz", checksum=checksum)[1]) == expected
        assert len(requests) == 2
        with pytest.raises(TfmillError, match=r"Cannot download.*404"):
            converted("cifar10", path=f"{address}/gone.tar.gz")
