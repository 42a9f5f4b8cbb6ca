"""Compares this tfmill with an earlier release and with PyTorch, and prints a Markdown table as it goes.

Each run starts with an empty work folder and an empty cache, and with the pretrained weights downloaded. The releases
take turns, because a machine's speed drifts. Each run's steps are reported on stderr.
"""

import argparse
import contextlib
import functools
import itertools
import shutil
import sys
import traceback
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import mean, median
from typing import NamedTuple, TypeVar

from benchmarks import environments, http_load, release_runs
from benchmarks.measuring import Measurement, format_quantity, format_scores, print_header, print_row, run_python
from benchmarks.release_runs import Release, accuracy, empty_home
from tfmill.models.backbones import hub

T = TypeVar("T")

_SMALL_BACKBONE = "hf://facebook/dinov2-small"
_BEST_BACKBONE = "hf://facebook/dinov2-base"
_SERVING_ROUNDS = 3  # after one to warm up
_DATA_SETS = {
    "trashnet": "TrashNet's photos, with a folder for each class",
    "ants_bees": "the ants and bees, with train/ and val/",
    "cifar": "the folder cifar-10-batches-bin",
    "fashion": "Fashion-MNIST",
}


class Case(NamedTuple):
    """One `tfmill run` command."""

    title: str
    data_set: str | None  # None for the built-in digits
    settings: tuple[str, ...] = ()
    uses_engine: bool = True  # whether a frozen backbone runs, so that float32 makes a difference


_CASES = {
    "tiny": Case("a tiny run", None, ("train.model=linear", "train.epochs=1"), uses_engine=False),
    "trashnet": Case("`trashnet`", "trashnet"),
    "ants-bees": Case("`ants-bees`", "ants_bees"),
    "cifar-quick": Case(
        "CIFAR-10, `fast` and `quick`", "cifar", ("train.model=fast", "train.preset=quick"), uses_engine=False
    ),
    "cifar": Case("CIFAR-10", "cifar"),
    "fashion": Case("Fashion-MNIST", "fashion", uses_engine=False),
    "trashnet-best": Case("`trashnet`, `best`", "trashnet", ("train.preset=best",)),
}
_TRASHNET_ROWS = ("pytorch", "retrain", "serve")
_ROWS = ("tiny", "trashnet", *_TRASHNET_ROWS, "ants-bees", "cifar-quick", "cifar", "fashion", "trashnet-best")


class Comparison:
    """Measures and prints the table's rows. Rows that need the same runs share them."""

    def __init__(self, arguments: argparse.Namespace, scratch: Path) -> None:
        self._arguments = arguments
        self._scratch = scratch
        self._runs: dict[tuple[Release, Case, int], Measurement] = {}
        python = Path(sys.executable)
        self._current = Release("tfmill", python, arguments.seeds)
        self._float32 = Release("float32", python, arguments.float32_seeds, {"TFMILL_ENGINE": "float32"})
        self._earlier = Release("earlier", arguments.earlier / ".venv/bin/python", arguments.baseline_seeds)

    def warm_up(self) -> None:
        """Makes an untimed run of each release, which compiles its source and reads its libraries from the disk."""
        for release in self._releases(uses_engine=False):
            with empty_home() as home:
                release.run(home, None, _CASES["tiny"].settings, seed=0)

    def print_rows(self, name: str) -> None:
        """Measures what one of `_ROWS` names."""
        others = {"pytorch": self._against_pytorch, "retrain": self._retraining, "serve": self._serving}
        if name in others:
            others[name]()
        else:
            self._whole_runs(_CASES[name])

    def _releases(self, uses_engine: bool = True) -> list[Release]:
        releases = [self._current, self._float32, self._earlier] if uses_engine else [self._current, self._earlier]
        return [release for release in releases if release.seeds]

    def _title(self, title: str, release: Release) -> str:
        return title if release == self._current else f"{title}, {release.name}"

    def _run(self, release: Release, case: Case, seed: int) -> Measurement:
        """Of the first run on trashnet, it keeps the model and the split for other rows."""
        if (release, case, seed) not in self._runs:
            data = getattr(self._arguments, case.data_set) if case.data_set else None
            with empty_home() as home:
                run = release.run(home, data, case.settings, seed)
                if case == _CASES["trashnet"] and seed == 0 and run.output["model"]:
                    shutil.copytree(run.output["model"], self._scratch / release.name / "1")
                    if release == self._current:
                        release_runs.write_split(run, data, self._scratch / "split.csv")
            self._runs[release, case, seed] = run
        return self._runs[release, case, seed]

    def _whole_runs(self, case: Case) -> None:
        releases = self._releases(case.uses_engine)
        runs = _in_turns(releases, lambda release, seed: self._run(release, case, seed))
        baseline = runs.pop(self._earlier, [])
        for release, own in runs.items():
            _print_runs(self._title(case.title, release), own, list(map(accuracy, baseline)), baseline)

    def _against_pytorch(self) -> None:
        """The script has no seed. It gets tfmill's split, and neither checks the data nor saves a model."""
        runs = [self._run(self._current, _CASES["trashnet"], seed) for seed in range(self._current.seeds)]
        python = environments.pytorch_python()
        script = "benchmarks.pytorch.linear_probe"
        run_python("-m", script, "--help", python=python)  # reads its libraries from the disk
        arguments = ("-m", script, _download(_SMALL_BACKBONE), self._scratch / "split.csv")
        peers = [run_python(*arguments, python=python) for _ in range(max(1, self._earlier.seeds))]
        _print_runs("`trashnet`, against PyTorch", runs, [peer.output["accuracy"] for peer in peers], peers)

    def _retraining(self) -> None:
        """The baseline of each release is its own first run."""
        releases = self._releases(uses_engine=False)
        data = self._arguments.trashnet
        results = _in_turns(releases, lambda release, seed: release_runs.retrain(release, data, seed))
        for release, retrainings in results.items():
            firsts, seconds, first_megabytes, added_megabytes = zip(*retrainings, strict=True)
            title = self._title("`trashnet` again with 1% more images, against its first run", release)
            _print_runs(title, seconds, list(map(accuracy, firsts)), firsts)
            _print_figures("the disk that this adds", mean(added_megabytes), mean(first_megabytes), "MB")

    def _serving(self) -> None:
        """Each release serves the model that it trained."""
        releases = self._releases()
        for release in releases:
            self._run(release, _CASES["trashnet"], seed=0)
        images = sorted(self._arguments.trashnet.rglob("*.jpg"))
        requests = [http_load.raw_request(image) for image in images]
        latencies: dict[Release, list[float]] = {release: [] for release in releases}
        throughputs: dict[Release, list[float]] = {release: [] for release in releases}
        seconds = self._arguments.serve_seconds
        with contextlib.ExitStack() as stack:
            ports = {
                release: stack.enter_context(release.serving(self._scratch / release.name)) for release in releases
            }
            unsent = {release: itertools.cycle(requests) for release in releases}
            for _, (release, port) in itertools.product(range(1 + _SERVING_ROUNDS), ports.items()):
                _, latency = http_load.run_round(port, unsent[release], seconds / 2, clients=1)
                throughput, _ = http_load.run_round(port, unsent[release], seconds)
                latencies[release].append(1000 * latency)
                throughputs[release].append(throughput)
        self._print_medians("`serve`, one client's latency", latencies, "ms")
        self._print_medians(f"`serve`, {http_load.CLIENTS} clients' throughput", throughputs, "a second")

    def _print_medians(self, title: str, rounds: dict[Release, list[float]], unit: str) -> None:
        medians = {release: median(values[1:]) for release, values in rounds.items()}
        baseline = medians.pop(self._earlier, None)
        for release, value in medians.items():
            _print_figures(self._title(title, release), value, baseline, unit)


def _in_turns(releases: Sequence[Release], measure: Callable[[Release, int], T]) -> dict[Release, list[T]]:
    results: dict[Release, list[T]] = {release: [] for release in releases}
    for seed in range(max(release.seeds for release in releases)):
        for release in releases:
            if seed < release.seeds:
                results[release].append(measure(release, seed))
    return results


def _print_runs(
    title: str, runs: Sequence[Measurement], baseline_scores: Sequence[float], baseline: Sequence[Measurement]
) -> None:
    refused = sum(run.output["status"] == "refused" for run in runs)
    score = format_scores(list(map(accuracy, runs))) + (f"; {refused} refused" if refused else "")
    baseline_seconds = mean(run.seconds for run in baseline) if baseline else None
    baseline_score = format_scores(baseline_scores) if baseline else ""
    _print_figures(title, mean(run.seconds for run in runs), baseline_seconds, "s", score, baseline_score)


def _print_figures(
    title: str, value: float, baseline: float | None, unit: str, score: str = "", baseline_score: str = ""
) -> None:
    compared = [format_quantity(baseline, unit), f"{value / baseline:.2f}"] if baseline else ["", ""]
    print_row(title, score, format_quantity(value, unit), baseline_score, *compared)


@functools.cache
def _download(backbone: str) -> Path:
    _, folder = hub.fetch(hub.named(backbone), lambda config: (["model.safetensors"], ["preprocessor_config.json"]))
    return folder


def _data_set_of(row: str) -> str | None:
    return "trashnet" if row in _TRASHNET_ROWS else _CASES[row].data_set


def _parse_arguments() -> argparse.Namespace:
    def absolute(text: str) -> Path:
        return Path(text).absolute()

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("earlier", type=absolute, help="a checkout of the earlier release, installed in its .venv")
    for name, description in _DATA_SETS.items():
        parser.add_argument(f"--{name.replace('_', '-')}", type=absolute, help=description)
    parser.add_argument("--rows", nargs="+", choices=_ROWS, help="by default, all whose data is given")
    parser.add_argument("--seeds", type=int, default=3, help="runs of this tfmill in each row")
    parser.add_argument("--baseline-seeds", type=int, default=3, help="runs of the earlier release and of PyTorch")
    parser.add_argument("--float32-seeds", type=int, default=0, help="further runs with TFMILL_ENGINE=float32")
    parser.add_argument("--serve-seconds", type=float, default=5, help="the length of a round of requests")
    arguments = parser.parse_args()

    possible = [row for row in _ROWS if not _data_set_of(row) or getattr(arguments, _data_set_of(row))]
    arguments.rows = arguments.rows or possible
    if impossible := [row for row in arguments.rows if row not in possible]:
        parser.error(f"no data is given for these rows: {', '.join(impossible)}")
    if arguments.seeds < 1:
        parser.error("--seeds must be at least 1")
    if not (arguments.earlier / ".venv/bin/python").exists():
        parser.error(f"{arguments.earlier} has no .venv; run `make setup` there")
    return arguments


def main() -> None:
    arguments = _parse_arguments()
    if arguments.rows != ["tiny"]:
        _download(_SMALL_BACKBONE)
    if "trashnet-best" in arguments.rows:
        _download(_BEST_BACKBONE)
    failed_rows = []
    with empty_home() as scratch:
        comparison = Comparison(arguments, scratch)
        comparison.warm_up()
        print_header("What", "Accuracy", "Measured", "Baseline's accuracy", "Baseline", "Ratio")
        for row in arguments.rows:
            try:
                comparison.print_rows(row)
            except (Exception, SystemExit):  # the other rows are still worth having
                traceback.print_exc()
                failed_rows.append(row)
    if failed_rows:
        sys.exit(f"These rows failed: {', '.join(failed_rows)}")


if __name__ == "__main__":
    main()
