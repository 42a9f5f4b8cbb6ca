import json
import os
import shutil
from typing import NamedTuple

import hypothesis
import pytest

import tfmill
from tests import making, servers, sharing
from tfmill import cli as command_line

# No test finds a pretrained model, unless it puts these back. The client reads these as it is imported.
_HUB_NOW = json.dumps({name: os.environ.get(name, "") for name in ("HF_HUB_OFFLINE", "HF_HUB_CACHE")})
HUB = json.loads(os.environ.setdefault("HUB_BEFORE_TESTS", _HUB_NOW))  # pytest's workers inherit the changed ones
os.environ.update(HF_HUB_OFFLINE="1", HF_HUB_CACHE="/nonexistent")

_QUIET_CHROMIUM = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
]

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
hypothesis.settings.load_profile("seeded")


def pytest_configure(config):
    config.addinivalue_line("markers", "first: takes so long that it starts early, or one worker would finish alone")


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: item.get_closest_marker("first") is None)


def pytest_sessionfinish(session):
    config = session.config
    if hasattr(config, "workerinput"):  # other workers may still be running
        return
    temporary_folders = config._tmp_path_factory  # hooks get no fixtures; pytest-xdist reads it in the same way
    changed = sharing.changed_files(sharing.folder(temporary_folders))
    if changed:
        print("\nTests changed these files of shared fixtures, and must work on a copy:", *changed[:20], sep="\n  ")
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


def pytest_collection_finish(session):
    import tensorflow as tf

    # For the mirrored strategy. It cannot be set once TensorFlow has run anything.
    cpu = tf.config.list_physical_devices("CPU")[0]
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.setenv("TFMILL_TFJS", str(sharing.folder(tmp_path_factory) / "tfjs"))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TFMILL_CACHE", str(tmp_path / ".cache"))


class Result(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def cli(capfd):
    """Runs the command line in this process, which saves importing TFX each time."""

    def call(*arguments):
        capfd.readouterr()
        status = command_line.main([str(argument) for argument in arguments])
        return Result(status, *capfd.readouterr())

    return call


@pytest.fixture(scope="session")
def _s3(tmp_path_factory):
    with servers.seaweedfs(tmp_path_factory.mktemp("seaweedfs")):
        yield


@pytest.fixture
def bucket(_s3):
    """The URL of an empty bucket on a real S3 server."""
    return servers.new_bucket()


@pytest.fixture
def proxy(_s3):
    """All requests to that server pass through it."""
    with servers.Proxy() as server, servers.environment(AWS_ENDPOINT_URL=server.address):
        yield server


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium") or "chromium", args=_QUIET_CHROMIUM)


@pytest.fixture(scope="session")
def pushed(tmp_path_factory):
    """A finished run that pushed an image classifier. Tests that would change it work on a copy."""
    return sharing.trained_once(tmp_path_factory, "pushed", lambda: making.class_folders("shapes"), making.FAST)


@pytest.fixture(scope="session")
def restorer(tmp_path_factory):
    """A finished run that pushed a denoiser."""
    settings = {"train.preset": "quick", "train.epochs": 30}
    return sharing.trained_once(tmp_path_factory, "restorer", lambda: making.pairs("pairs"), settings)


@pytest.fixture(scope="session")
def transcriber(tmp_path_factory):
    """A finished run that pushed a speech recognizer."""
    return sharing.trained_once(tmp_path_factory, "transcriber", lambda: making.speech("speech"), making.SPEECH)


@pytest.fixture
def serving(pushed):
    """The pushed run's data and work folder, as data/ and work/."""
    shutil.copytree(pushed.data, "data")
    shutil.copytree(pushed.workdir, "work")


@pytest.fixture
def rerun(pushed):
    """Runs on the pushed run's data with other settings, reusing its records. Nothing is served at first."""
    shutil.copytree(pushed.workdir, "work", ignore=shutil.ignore_patterns("serving", "provenance", "runs"))

    def run(settings=None, **options):
        return tfmill.run(pushed.data, workdir="work", settings=making.FAST | (settings or {}), **options)

    return run
