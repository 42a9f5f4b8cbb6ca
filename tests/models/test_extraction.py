import contextlib
from pathlib import Path

import numpy as np
import pytest

from tests import backbones, servers
from tests.processes import BIN
from tfmill import tasks
from tfmill.config.settings import Beam
from tfmill.io import files
from tfmill.modalities.constants import Constants
from tfmill.models import extraction, feature_cache
from tfmill.models.engine.backbone_graph import BackboneGraph
from tfmill.models.engine.contract import FeatureArrays
from tfmill.models.extraction import Extraction, Method
from tfmill.models.feature_cache import FeatureCache
from tfmill.models.workers import Workers


@pytest.fixture(scope="module")
def backbone(tmp_path_factory):
    return backbones.extractor(tmp_path_factory.mktemp("tiny"))


@pytest.fixture(scope="module")
def converted(tmp_path_factory):
    with contextlib.chdir(tmp_path_factory.mktemp("records")):
        return backbones.records(40)


@pytest.fixture
def stage(backbone, converted, monkeypatch):
    monkeypatch.setattr(extraction, "_PART_EXAMPLES", 8)
    method = Method(tasks.restore(converted.description).modality, Constants(), with_maps=False, fastest="float32")

    def make(root="features", **workers):
        return Extraction(BackboneGraph.of_function(backbone.graph), method, files.path(root), Workers(**workers))

    return make


@pytest.fixture
def extracted(monkeypatch):
    """The content hashes of the examples that this process has run the backbone on."""
    digests = []
    write = feature_cache.write
    monkeypatch.setattr(feature_cache, "write", lambda *given: digests.extend(given[1]) or write(*given))
    return digests


def assert_features_of(examples, found, backbone, converted):
    values = np.stack([tasks.restore(converted.description).spec.input.values(record) for record in examples.read()])
    np.testing.assert_allclose(found.pooled[:], backbone.graph(values.astype(np.float32)).pooled, atol=5e-3)


def test_each_content_is_extracted_once_whoever_asks(stage, extracted, backbone, converted):
    stage().features(converted.everything.take([*range(20), 3, 3]))
    backwards = converted.everything.take(range(39, -1, -1))
    assert_features_of(backwards, stage().features(backwards), backbone, converted)
    assert sorted(extracted) == sorted(converted.everything.column("digest"))


def test_a_damaged_file_is_extracted_again_and_that_of_removed_examples_goes(stage, extracted, converted):
    stage().features(converted.everything)
    file = next(Path("features").glob("*/*.npy"))
    file.write_bytes(file.read_bytes()[:-2] + b"??")
    stage().features(converted.everything)
    assert len(extracted) == 48
    stage(records=converted.everything.take(range(9)))
    assert len(list(Path("features").glob("*/*.npy"))) == 2


def test_a_time_limit_gives_the_first_examples(stage, backbone, converted):
    found = stage().features(converted.everything, has_time=lambda: False)
    assert_features_of(converted.everything.take(range(8)), found, backbone, converted)


def test_a_training_worker_starts_on_its_own_share_and_takes_what_the_others_have_done(stage, extracted, converted):
    digests = converted.everything.column("digest")
    second = stage(rank=1, count=2)
    stage().features(converted.everything.take([*range(8), *range(16, 24)]))  # the first worker, meanwhile
    extracted.clear()
    assert len(second.features(converted.everything).pooled) == 40
    assert extracted == [*digests[8:16], *digests[24:32], *digests[32:]]


def test_large_features_stay_on_disk_and_are_read_in_any_order(monkeypatch):
    monkeypatch.setattr(feature_cache, "_SMALL_BYTES", 0)
    pooled, maps = np.arange(30.0).reshape(10, 3), np.arange(80.0).reshape(10, 2, 2, 2)
    pooled[0, 0] = 1e9
    for part in (slice(0, 6), slice(4, 10)):
        feature_cache.write(Path("cache"), np.arange(10)[part] - 5, FeatureArrays(pooled[part], maps[part]))
    cache = FeatureCache(Path("cache"))
    cache.refresh()
    order = np.array([9, 0, 1, 2, 2, 7, 5])
    stored = cache.read(order - 5)
    assert (isinstance(stored.pooled, np.ndarray), stored.maps.shape) == (False, (7, 4, 2))
    np.testing.assert_array_equal(stored.pooled[1:5], pooled.clip(max=6e4)[order[1:5]])
    np.testing.assert_array_equal(stored.maps[np.array([6, 0, 3, 4])], maps.reshape(10, 4, 2)[[5, 9, 2, 2]])


@pytest.mark.servers
def test_dasks_workers_extract_into_a_bucket(stage, extracted, backbone, converted, bucket):
    port = servers.free_port()
    address = f"tcp://127.0.0.1:{port}"
    scheduler = BIN / "dask", "scheduler", "--host=127.0.0.1", f"--port={port}", "--no-dashboard"
    worker = BIN / "dask", "worker", address, "--host=127.0.0.1", "--nthreads=1", "--no-nanny", "--no-dashboard"
    with servers.process(*scheduler, ready=servers.listening(port)), servers.process(*worker, cwd="/"):
        beam = Beam("dask", {"dask_client_address": address})
        found = stage(f"{bucket}/features", beam=beam, records=converted.everything).features(converted.everything)
    assert_features_of(converted.everything, found, backbone, converted)
    assert extracted == []
    assert {name.rpartition(".")[2] for name in files.list_files(files.path(f"{bucket}/features"))} == {"npy", "json"}
