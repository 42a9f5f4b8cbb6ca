"""Runs one release of tfmill from nothing: with an empty work folder and an empty cache."""

import contextlib
import csv
import os
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from benchmarks import http_load
from benchmarks.measuring import REFUSED, Measurement, metrics_with_leaks, run_python
from tfmill.io import files
from tfmill.store import records
from tfmill.store.results import Converted

_EVERY = 101  # with one image of so many withheld, adding those makes 1% more


@dataclass(frozen=True)
class Release:
    """An installed tfmill.

    Attributes:
        name: What the table calls it.
        python: Its interpreter.
        seeds: How many runs it makes of each row.
        variables: The environment variables that it is given.
    """

    name: str
    python: Path
    seeds: int
    variables: Mapping[str, str] = field(default_factory=dict, hash=False)

    def run(self, home: Path, data: Path | None, settings: Sequence[str], seed: int) -> Measurement:
        """Measures `tfmill run`, with its work folder and its cache in `home`. It reports on stderr."""
        arguments = ["run", *filter(None, [data]), f"--workdir={home}/work", "--json"]
        arguments += [f"--set={setting}" for setting in (*settings, f"train.seed={seed}")]
        variables = self._variables(home)
        run = run_python("-m", "tfmill", *arguments, statuses=(0, REFUSED), python=self.python, env=variables, cwd=home)
        steps = ", ".join(f"{name} {step['seconds']:.1f}" for name, step in run.output["steps"].items())
        title = " ".join([data.name if data else "digits", *settings])
        result = f"{run.output['status']}, {accuracy(run):.2%} in {run.seconds:.1f} s, {run.gigabytes:.2f} GB"
        print(f"{self.name}, {title}, seed {seed}: {result} ({steps})", file=sys.stderr, flush=True)
        return run

    @contextlib.contextmanager
    def serving(self, model: Path) -> Iterator[int]:
        """Runs `tfmill serve`, and yields its port."""
        with (
            empty_home() as home,
            http_load.running_server(model, python=self.python, env=self._variables(home), cwd=home) as port,
        ):
            yield port

    def _variables(self, home: Path) -> dict[str, str]:
        return {**os.environ, **self.variables, "TFMILL_CACHE": f"{home}/cache"}


class Retraining(NamedTuple):
    """A first run, and a second one with 1% more images."""

    first: Measurement
    second: Measurement
    first_megabytes: float
    added_megabytes: float


@contextlib.contextmanager
def empty_home() -> Iterator[Path]:
    """Yields a folder for `Release.run`, and removes it afterwards."""
    with tempfile.TemporaryDirectory(prefix="tfmill-bench-") as folder:
        yield Path(folder)


def accuracy(run: Measurement) -> float:
    """Returns the accuracy on all held-out examples."""
    return metrics_with_leaks(run.output)["accuracy"]


def megabytes_on_disk(folder: Path) -> float:
    """Returns the space that a folder takes. Files that are linked to each other count once."""
    statuses = (path.lstat() for path in folder.rglob("*"))
    blocks_by_inode = {status.st_ino: status.st_blocks for status in statuses}
    return sum(blocks_by_inode.values()) * 512 / 1e6


def retrain(release: Release, data: Path, seed: int) -> Retraining:
    """Runs on a copy of the data from which some images are withheld, and again once they are added."""
    names = list(files.list_files(data))
    withheld = names[::_EVERY]
    with empty_home() as home, empty_home() as data_parent:
        copy = data_parent / data.name
        for name in set(names) - set(withheld):
            files.copy_file(data / name, copy / name)
        first = release.run(home, copy, (), seed)
        first_megabytes = megabytes_on_disk(home)
        for name in withheld:
            files.copy_file(data / name, copy / name)
        second = release.run(home, copy, (), seed)
        return Retraining(first, second, first_megabytes, megabytes_on_disk(home) - first_megabytes)


def write_split(run: Measurement, data: Path, file: Path) -> None:
    """Writes a CSV file with the path, the class and the split of each image that a run trained or was scored on."""
    index = records.read_table(Path(run.output["steps"]["ExampleGen"]["folder"], Converted.INDEX))
    examples = index.select(["source", "class_name", "split"]).to_pylist()
    held_out = "test" if "test" in run.output["examples"] else "eval"
    split_names = {"train": "train", held_out: "test"}
    with file.open("w", newline="") as stream:
        csv.writer(stream).writerows(
            (data / example["source"], example["class_name"], split_names[example["split"]])
            for example in examples
            if example["split"] in split_names
        )
