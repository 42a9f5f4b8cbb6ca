import os
import subprocess
import sys

import psutil
import pytest

import tfmill
from tests import making
from tests.making import class_folders, converted, put, snapshot
from tfmill import TfmillError
from tfmill.base import threads
from tfmill.data.records import processes, sharding


def test_pool_processes_write_the_same_files(monkeypatch):
    data = class_folders("data", counts=(("", 150),))
    put(data / "bars/odd.png", making.noise(0, (20, 30, 3)))
    put(data / "dots/broken.png", b"\x89PNG")
    tfmill.convert(data, "alone", settings={"data.max_skipped": 0.1})
    monkeypatch.setattr(sharding.Sharder, "_cores", lambda *arguments: (2, True))
    monkeypatch.setattr(sharding, "_CHUNK_ITEMS", 50)
    pids = []
    bounded_map = threads.bounded_map

    def spy(pool, *arguments):
        pids.append(pool.submit(os.getpid).result())
        return bounded_map(pool, *arguments)

    monkeypatch.setattr(threads, "bounded_map", spy)
    tfmill.convert(data, "pooled", settings={"data.max_skipped": 0.1})
    assert snapshot("pooled") == snapshot("alone")
    assert pids and not any(map(psutil.pid_exists, pids))


def test_the_death_of_a_pool_process_is_explained(monkeypatch):
    monkeypatch.setattr(sharding.Sharder, "_cores", lambda *arguments: (2, True))
    monkeypatch.setattr(threads, "bounded_map", lambda pool, *rest: pool.submit(os._exit, 9).result())
    with pytest.raises(TfmillError, match="Did memory run out"):
        converted(class_folders("data"))


def test_pool_processes_end_with_a_parent_that_is_killed():
    code = f"import os; from {processes.__name__} import pool; pool(2).submit(int).result(); os.kill(os.getpid(), 9)"
    # The processes share the parent's stderr, so this returns only once they are gone.
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, timeout=120).returncode == -9


def test_a_pool_process_needs_neither_tensorflow_nor_beam():
    modules = [
        "data.records.encoding",
        "data.formats.cifar",
        "tasks.classification.target",
        "tasks.restoration.target",
        "modalities.image.image_spec",
        "modalities.image.pair_spec",
    ]
    code = "".join(f"import tfmill.{name}; " for name in modules) + "import sys; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "numpy" in loaded
    assert not {"tensorflow", "apache_beam"} & set(loaded)
