"""Files, fingerprints and leases on a real S3 server."""

import collections
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import fsspec
import pytest

import tfmill
from tests import making
from tests.making import class_folders, put, snapshot
from tfmill import InputError
from tfmill.config.settings import Data
from tfmill.data.formats import fetch
from tfmill.io import files
from tfmill.io.buckets import BucketError
from tfmill.modalities.audio import audio_codec
from tfmill.store import lease, lock

pytestmark = pytest.mark.servers


def uploaded(folder, url):
    files.copy(Path(folder), files.path(url))
    return url


def test_names_are_never_patterns_and_a_failed_write_leaves_nothing(bucket):
    names = ["a[1]/b*.png", "a[1]/c?#%20 é+.png", "a1/b2.png"]
    for name in names:
        put(f"here/{name}", name)
    root = files.path(uploaded("here", f"{bucket}/x"))
    fsspec.filesystem("s3").call_s3("put_object", Bucket=bucket[5:], Key="x/made-in-a-console/")
    assert list(files.list_files(root)) == sorted(names)
    files.copy(root / "a[1]", root / "copy")
    files.remove(root / "a[1]")
    with pytest.raises(ValueError, match="midway"), (root / "half").open("wb") as stream:
        stream.write(b"half")
        raise ValueError("midway")
    files.copy(root, Path("back"))
    assert snapshot("back") == {name.replace("a[1]", "copy"): name.encode() for name in names}
    with pytest.raises(InputError, match="No such file or folder"):
        tfmill.convert(f"{bucket}-gone/data", "out")


@pytest.mark.parametrize("folder", ["cat", "span-1/cat"])
def test_a_fingerprint_takes_one_listing_and_follows_the_contents(folder, bucket, proxy):
    def measured():
        proxy.requests.clear()
        return fetch.fingerprint(Data(f"{bucket}/data", settle_seconds=0)), len(proxy.requests)

    def write(number, content=b"a"):
        files.path(f"{bucket}/data/{folder}/{number}.png").write_bytes(content)

    write(0)
    first, requests = measured()
    write(0)
    assert (measured(), requests) == ((first, 1), 1)
    write(0, b"b")
    assert measured()[0] != first
    list(files.map_concurrently(write, range(1001), bucket))
    assert measured()[1] == 2


def test_transient_faults_change_no_record_and_lasting_ones_stop_the_run(bucket, proxy):
    tfmill.convert(class_folders("data"), "local")
    data = uploaded("data", f"{bucket}/data")
    tries = collections.Counter()
    under_way = []
    concurrency = []

    def flaky(method, path):
        tries[path] += 1
        under_way.append(path)
        time.sleep(0.02)
        concurrency.append(len(under_way))
        under_way.remove(path)
        return {1: 503, 3: "cut", 5: 500, 6: "cut"}.get(tries[path]) if path.endswith("-train0-1.png") else None

    proxy.meddle = flaky
    assert tfmill.convert(data, "flaky")["skipped"] == []
    assert snapshot("flaky/train") == snapshot("local/train")
    assert max(concurrency) >= 4
    tries.clear()

    def deny_the_second_read(method, path):
        """The first read is the survey's, and the second a Beam worker's."""
        tries[path] += 1
        return 403 if "dots-train0-7" in path and tries[path] > 1 else None

    proxy.meddle = deny_the_second_read
    with pytest.raises(BucketError, match=r"Cannot read s3://.*dots-train0-7\.png"):
        tfmill.convert(data, "denied", settings={"data.max_skipped": 1})


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")  # the decoder swallows it
def test_an_error_is_never_a_missing_or_damaged_file(bucket, proxy):
    file = files.path(f"{bucket}/clip.wav")
    file.write_bytes(making.sound(making.spoken("az")))
    proxy.meddle = lambda method, path: 403 if method == "GET" else None
    with pytest.raises(BucketError):
        audio_codec.read_part(str(file), 0, 0.1)
    proxy.meddle = lambda method, path: 403
    for request in (file.exists, file.is_file, file.is_dir, file.read_bytes, lambda: files.list_files(file.parent)):
        with pytest.raises(BucketError, match="Check the credentials"):
            request()


def test_records_within_a_file_do_not_take_a_request_each(bucket, proxy):
    tfmill.convert(making.cifar("data", 900, 300), "local")
    tfmill.convert(uploaded("data", f"{bucket}/data"), f"{bucket}/out")
    assert len([path for _, path in proxy.requests if "/data/" in path]) < 60
    files.copy(files.path(f"{bucket}/out"), Path("back"))
    assert snapshot("back/train") == snapshot("local/train")


def test_of_many_runs_at_once_one_has_the_lease_at_a_time(bucket, monkeypatch):
    monkeypatch.setattr(lock, "_POLL_SECONDS", 0.01)
    holders = []
    concurrency = []

    def run(number):
        with lock.holding(files.path(bucket)):
            holders.append(number)
            time.sleep(0.05)
            concurrency.append(len(holders))
            holders.remove(number)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(run, range(16)))
    assert concurrency == [1] * 16
    assert len(files.list_files(files.path(bucket))) <= 8


def test_a_lease_is_renewed_and_one_that_ran_out_stops_its_run(bucket, proxy, monkeypatch):
    monkeypatch.setattr(lease, "SECONDS", 3)
    folder = files.path(bucket)
    rival = lease.Lease(folder, "rival", "the rival")
    with lock.holding(folder):
        time.sleep(4)
        assert rival.take().startswith("process ")
        proxy.meddle = lambda method, path: 403 if (method, path[-2:]) == ("PUT", "/1") else None
        time.sleep(3.5)
        assert rival.take() is None
        proxy.meddle = lambda method, path: None
        with pytest.raises(lease.Lost):
            lock.confirm()
    rival.extend(60)
    with pytest.raises(lock.Held, match="the rival"), lock.holding(folder, wait=False):
        pass


def test_a_clusters_run_keeps_the_lease_between_its_steps(bucket):
    folder = files.path(bucket)
    with lock.holding(folder, run="ours", then_for=60):
        pass
    with pytest.raises(lock.Held), lock.holding(folder, wait=False, run="other"):
        pass
    with pytest.raises(KeyError), lock.holding(folder, wait=False, run="ours", then_for=60):
        raise KeyError
    assert not lock.looks_held(folder)
