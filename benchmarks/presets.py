"""Each preset on CIFAR-10, beside the released commit, textbook TFX and PyTorch."""

import json
import os
import statistics
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from benchmarks import environments, measuring
from benchmarks.measuring import Measured, compare, measure, scores, tfmill

_BARS = {"quick": "85%; 0.7", "standard": "92%; 0.9", "best": "94%; 0.6"}
_STANDARD = """
import json
from tfmill.tasks.classification.losses import LIGHT_SMOOTHING
from tfmill.models.convnet import FOCUSED
print(json.dumps(FOCUSED["standard"]._asdict() | {"activation": None, "smoothing": LIGHT_SMOOTHING}))
"""


def against_the_release(data: Path, scratch: Path, seeds: Mapping[str, int]) -> dict[str, list[Measured]]:
    """The release runs once for each preset, after today's first run."""
    found = {}
    for preset, count in seeds.items():
        first = _run(data, scratch / "today", preset, 0)
        before = _run(data, scratch / "released", preset, 0, environments.released())
        runs = found[preset] = [first, *(_run(data, scratch / "today", preset, seed) for seed in range(1, count))]
        seconds = statistics.mean(run.seconds for run in runs)
        ours, theirs = (
            scores([measuring.whole_test_set(run.output)["accuracy"] for run in some]) for some in (runs, [before])
        )
        compare(f"`{preset}`: {ours}", seconds, f"the release, {theirs}", before.seconds, _BARS[preset])
        timed = measure("-m", "benchmarks.latency", data, first.output["model"], before.output["model"]).output
        for batch, (now, then) in timed.items():
            bar = 0.5 if (preset, batch) == ("best", "128") else ""
            compare(f"`{preset}`, serving a batch of {batch}", now, "the release", then, bar, "ms")
    return found


def against_pytorch(data: Path, runs: Sequence[Measured]) -> None:
    """Only the epochs are timed. tfmill's include tracing and a validation each, and PyTorch's neither."""
    trained = [json.loads(Path(run.output["report"]).with_name("Trainer.json").read_text())["info"] for run in runs]
    preset = measure("-c", _STANDARD).output | {"examples": trained[0]["examples"]["train"]}
    theirs = measure("-m", "benchmarks.pytorch.cifar", data, "0", json.dumps(preset), python=environments.pytorch())
    ours = statistics.mean(sum(epoch["seconds"] for epoch in one["history"]) for one in trained)
    title = f"PyTorch, {'compiled' if theirs.output['compiled'] else 'eager'}, {theirs.output['accuracy']:.2%}"
    compare("`standard`'s epochs", ours, title, theirs.output["training_seconds"], 1)


def against_the_textbook(data: Path, scratch: Path, found: Mapping[str, Sequence[Measured]]) -> None:
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")  # as tfmill has it
    textbook = measure("-m", "benchmarks.textbook", data, scratch / "textbook")
    around = textbook.seconds - textbook.output["trainer_seconds"]
    for preset, runs in found.items():
        seconds = statistics.mean(run.seconds for run in runs)
        compare(f"`{preset}`", seconds, f"textbook TFX, {textbook.output['accuracy']:.1%}", textbook.seconds)
        ours = statistics.mean(run.seconds - run.output["steps"]["Trainer"]["seconds"] for run in runs)
        compare(f"`{preset}`, all but the Trainer", ours, "textbook TFX", around)
        peak = max(run.gigabytes for run in runs)
        compare(f"`{preset}`, peak memory", peak, "textbook TFX", textbook.gigabytes, 0.5, "GB")


def _run(data: Path, home: Path, preset: str, seed: int, python: str | Path = sys.executable) -> Measured:
    """The table is a long time coming, so each run is told on stderr as it ends."""
    settings = f"--set=train.preset={preset}", f"--set=train.seed={seed}"
    run = tfmill("run", data, f"--workdir={home}/{preset}{seed}", *settings, python=python)
    steps = {name: step["seconds"] for name, step in run.output["steps"].items()}
    told = f"{measuring.whole_test_set(run.output)['accuracy']:.2%} in {run.seconds:.0f} s, {run.gigabytes:.2f} GB"
    print(home.name, preset, seed, told, steps, file=sys.stderr, flush=True)
    return run
