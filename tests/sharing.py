"""Builds a costly fixture once for all of pytest-xdist's workers.

Example:
    @pytest.fixture(scope="session")
    def tagger(tmp_path_factory):
        return sharing.trained_once(tmp_path_factory, "tagger", making_targets.tagged, making.FAST)

Other workers read the same files at the same time, so a test that would change them works on a copy. The session
fails if they are not as they were built.
"""

import contextlib
import os
import pickle
import shutil
from pathlib import Path
from typing import NamedTuple

import filelock
import pytest

import tfmill


class FinishedRun(NamedTuple):
    data: Path
    workdir: Path
    summary: dict


def folder(tmp_path_factory):
    """The folder that all workers of this session share."""
    base = tmp_path_factory.getbasetemp()
    is_worker = base.name.startswith("popen-") and "PYTEST_XDIST_WORKER" in os.environ
    return (base.parent if is_worker else base) / "shared"


def built_once(tmp_path_factory, name, build):
    """Returns the result of `build(home)`, which only the first worker to get here calls.

    Args:
        tmp_path_factory: pytest's fixture of that name.
        name: A name that no other shared fixture has.
        build: Takes an empty folder, which is also the current one, and returns something that can be pickled.
            Paths in it must be absolute.
    """
    home = folder(tmp_path_factory) / name
    record = home.with_name(f"{name}.pickle")
    home.parent.mkdir(exist_ok=True)
    with filelock.FileLock(home.with_name(f"{name}.lock")):
        if not record.exists():
            shutil.rmtree(home, ignore_errors=True)  # another worker's attempt may have failed
            home.mkdir()
            with contextlib.chdir(home), pytest.MonkeyPatch.context() as patch:
                patch.setenv("TFMILL_CACHE", str(home / ".cache"))
                result = build(home)
            record.write_bytes(pickle.dumps((pickle.dumps(result), _listing(home))))
        pickled_result, _ = pickle.loads(record.read_bytes())
    return pickle.loads(pickled_result)


def trained_once(tmp_path_factory, name, make_data, settings):
    """Returns a `FinishedRun` on the data that `make_data()` writes below the current folder and returns."""

    def train(home):
        data = home / make_data()
        workdir = home / "work"
        return FinishedRun(data, workdir, tfmill.run(data, workdir=workdir, settings=settings))

    return built_once(tmp_path_factory, name, train)


def changed_files(shared_folder):
    """The files of shared fixtures that were added, removed or written to since they were built."""
    changed = set()
    for record in shared_folder.glob("*.pickle"):
        _, as_built = pickle.loads(record.read_bytes())
        changed |= {file for file, _, _ in as_built ^ _listing(record.with_suffix(""))}
    return sorted(changed)


def _listing(home):
    files = (file for file in home.rglob("*") if file.is_file() and "__pycache__" not in file.parts)
    return {(str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in files}
