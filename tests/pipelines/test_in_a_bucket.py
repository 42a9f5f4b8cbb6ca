"""Whole runs whose data and work folder lie on a real S3 server."""

import os
import sqlite3
from pathlib import Path

import pytest

import tfmill
from tests import making
from tests.clusters import flags
from tests.making import FAST, LINEAR, class_folders
from tests.processes import finish, start_forked
from tfmill.io import files
from tfmill.io.savedmodel.session import SavedModelSession
from tfmill.store import versions

pytestmark = pytest.mark.servers
SHORT_LEASE = "from tfmill.store import lease; lease.SECONDS = 5"


def test_a_run_a_killed_push_two_runs_at_once_and_a_rollback(bucket, proxy):
    data = f"{bucket}/data [1]"
    work = f"{bucket}/work [1]"
    files.copy(class_folders("data"), files.path(data))

    def serving():
        names = [name for name in files.list_files(files.path(f"{work}/serving")) if "/" in name]
        return {int(name.partition("/")[0]): f"{name.partition('/')[0]}/saved_model.pb" in names for name in names}

    assert tfmill.run(data, workdir=work, settings=FAST | LINEAR)["model"] == f"{work}/serving/1"
    assert not [path for method, path in proxy.requests if method == "GET" and "/.pushing/" in path.partition("?")[0]]
    proxy.requests.clear()
    assert tfmill.run(data, workdir=work, settings=FAST | LINEAR)["status"] == "unchanged"
    assert not [path for _, path in proxy.requests if path.endswith(".png")]
    assert len(proxy.requests) < 100 < len(files.list_files(Path("data")))

    settings = flags(train__preset="quick", train__epochs=3, train__model="linear", train__seed=1, gate__tolerance=1)
    command = ("run", data, "--workdir", work, *settings)
    killed = start_forked(*command, setup=SHORT_LEASE)
    proxy.meddle = lambda *request: (killed.kill() or 500) if "/serving/2/variables/" in request[1] else None
    killed.communicate()
    proxy.meddle = lambda *request: None
    assert (killed.returncode, serving()) == (-9, {1: True, 2: True})
    with SavedModelSession(files.path(f"{work}/serving/2")) as served:
        assert served("tensor", {"pixels": [making.large_shape("dots", (12, 12))]})["label"] == [b"dots"]
    assert versions.locate(work).number == 1
    assert tfmill.predict(work, [next(Path("data/test/dots").iterdir())])[0]["label"] == "dots"

    ends = list(map(finish, [start_forked(*command), start_forked(*command)]))
    (second, second_err), (third, third_err) = sorted(ends, key=lambda end: end[0]["run"])
    assert (second["model"], third["status"], serving()) == (f"{work}/serving/2", "unchanged", {1: True, 2: True})
    assert "whose push was cut short" in second_err
    assert "Waiting for" in third_err
    assert second["steps"]["Trainer"]["cached"]
    assert "version 2" in files.path(second["report"]).read_text()

    proxy.meddle = lambda *request: 403 if "/serving/3/variables/" in request[1] and request[0] == "PUT" else None
    with pytest.raises(tfmill.TfmillError, match="Cannot copy"):
        tfmill.rollback(work)
    proxy.meddle = lambda *request: None
    assert serving() == {1: True, 2: True}
    assert tfmill.rollback(work)["restored"] == 1
    assert serving() == {1: True, 2: True, 4: True}
    assert os.listdir() == ["data"]

    files.copy(files.path(f"{work}/tfx/metadata.sqlite"), Path("lineage"))
    uris = [uri for (uri,) in sqlite3.connect("lineage").execute("select uri from Artifact")]
    assert {f"{work}/serving/1", f"{work}/serving/2"} <= set(uris)
