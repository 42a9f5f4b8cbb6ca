"""Beam on real engines, whose workers are processes of their own."""

import collections
import contextlib
import os
import re
from pathlib import Path

import pytest

import tfmill
from tests import servers
from tests.clusters import flags
from tests.making import FAST, FAST_FLAGS, LINEAR, class_folders, put, snapshot
from tests.processes import BIN
from tests.servers import listening
from tfmill.data.records import partition, sharding
from tfmill.io import files
from tfmill.store import reuse
from tfmill.store.results import Transformed

pytestmark = pytest.mark.servers


def test_dask_gives_the_local_records_though_a_worker_is_killed_and_its_shard_written_again(bucket, cli, monkeypatch):
    import distributed

    monkeypatch.setattr(partition, "LARGE", partition.LARGE._replace(items=250))
    tfmill.convert(class_folders("data", counts=[("train", 250), ("test", 12)]), "local")
    files.copy(Path("data"), files.path(f"{bucket}/data"))
    port = servers.free_port()
    address = f"tcp://127.0.0.1:{port}"
    with contextlib.ExitStack() as stack:
        scheduler = BIN / "dask", "scheduler", "--host=127.0.0.1", f"--port={port}", "--no-dashboard"
        stack.enter_context(servers.process(*scheduler, ready=listening(port)))
        worker = BIN / "dask", "worker", address, "--host=127.0.0.1", "--nthreads=1", "--no-nanny", "--no-dashboard"
        proxies = [stack.enter_context(servers.Proxy()) for _ in range(2)]
        doomed, _ = (
            stack.enter_context(servers.process(*worker, env=os.environ | {"AWS_ENDPOINT_URL": proxy.address}, cwd="/"))
            for proxy in proxies
        )
        proxies[0].meddle = lambda method, path: (doomed.kill() or 500) if path.endswith(".index") else None
        with distributed.Client(address) as client:
            client.wait_for_workers(2, 120)
        dask = *flags(beam__runner="dask", beam__options__dask_client_address=address, train__model="linear"), "--json"
        unlabelled = flags(infer__path=f"{bucket}/data/test")
        result = cli("run", f"{bucket}/data", "--workdir", f"{bucket}/work", *FAST_FLAGS, *unlabelled, *dask)
        assert (result.status, doomed.poll()) == (0, -9), result.err

        downloaded = cli("convert", class_folders(files.cache_folder() / "download"), "--out", f"{bucket}/out", *dask)
    assert "Dask      2 workers" in result.err
    assert "Transform runs on this machine and not on dask" in result.err
    assert downloaded.status == 0
    assert "ExampleGen runs on this machine" in downloaded.err
    puts = [path for proxy in proxies for method, path in proxy.requests if method == "PUT"]
    assert [any(name in path for path in puts) for name in ("/Evaluator/", "/prediction_logs-")] == [True, True]
    assert tfmill.evaluate(f"{bucket}/work", "data")["metrics"] == pytest.approx(result.json["metrics"])
    assert files.path(result.json["inference"]["table"]).read_text().count(".png,") == 36
    written = collections.Counter(path for path in puts if re.search(r"Split-train/.*\.tfrecord$", path))
    assert sorted(written.values()) == [1, 1, 1, 2]
    files.copy(files.path(result.json["steps"]["ExampleGen"]["folder"]), Path("back"))
    assert [snapshot(f"back/Split-{split}") for split in ("train", "eval")] == [
        snapshot(f"local/{split}") for split in ("train", "eval")
    ]
    assert (result.json["status"], result.json["examples"]) == ("pushed", {"train": 750, "eval": 36})


def test_prism_gives_the_local_records_and_statistics(monkeypatch):
    class_folders("data", counts=[("train", 100), ("test", 12)])
    here = tfmill.run("data", workdir="here", settings=FAST | LINEAR)
    monkeypatch.setattr(sharding.shards.Encoder, "__call__", None)  # so that only other processes can do the work
    there = tfmill.run("data", workdir="there", settings=FAST | LINEAR | {"beam.runner": "prism"})
    local_folders, prism_folders = (
        {step: Path(record["folder"]) for step, record in run["steps"].items()} for run in (here, there)
    )
    assert len(snapshot(prism_folders["ExampleGen"] / "Split-train")) == 2
    assert snapshot(prism_folders["ExampleGen"] / "Split-train") == snapshot(
        local_folders["ExampleGen"] / "Split-train"
    )
    assert (
        reuse.find(prism_folders["Transform"], Transformed).result
        == reuse.find(local_folders["Transform"], Transformed).result
    )
    assert (there["status"], there["metrics"]) == ("pushed", pytest.approx(here["metrics"]))


def test_prisms_workers_get_the_users_preprocessing(rerun):
    put(
        "own.py",
        'import tensorflow_transform as tft\ndef f(inputs):\n    return {"image": -tft.scale_to_0_1(inputs["image"])}',
    )
    assert rerun(LINEAR | {"beam.runner": "prism", "transform.preprocessing": "own.py:f"})["status"] == "pushed"


def test_a_job_endpoint_is_given_the_work():
    class_folders("data")
    port = servers.free_port()
    with servers.process("prism", f"--job_port={port}", "--serve_http=false", ready=listening(port)):
        options = {"job_endpoint": f"localhost:{port}", "environment_type": "PROCESS"}
        tfmill.convert("data", "there", settings={"beam": {"runner": "portable", "options": options}})
    tfmill.convert("data", "here")
    assert snapshot("there/train") == snapshot("here/train")
