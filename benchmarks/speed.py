"""Times tfmill beside PyTorch, a textbook TFX pipeline and a plain conversion loop. `make bench` runs this."""

import argparse
import tempfile
from pathlib import Path

from benchmarks import overheads, presets
from benchmarks.measuring import (
    print_header,
)

_PARTS = ("start-up", "conversion", "presets", "pytorch", "textbook")


def _seed_counts(text: str) -> dict[str, int]:
    pairs = (part.split("=") for part in text.split(","))
    return {preset: int(count) for preset, count in pairs}


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder cifar-10-batches-bin")
    parser.add_argument("--keep", type=Path, help="a new folder in which to leave the runs")
    parser.add_argument("--seeds", type=_seed_counts, default="quick=3,standard=3,best=2", help="runs of each preset")
    parser.add_argument("--skip", nargs="+", default=[], choices=_PARTS, help="the last two need the presets")
    return parser.parse_args()


def main() -> None:
    arguments = _parse_arguments()
    data = arguments.data
    parts = set(_PARTS) - set(arguments.skip)
    with tempfile.TemporaryDirectory() as temporary:
        scratch = Path(arguments.keep or temporary)
        scratch.mkdir(exist_ok=True)
        print_header("What", "tfmill", "Baseline", "Ratio")
        if "start-up" in parts:
            overheads.measure_start_up(scratch)
        if "conversion" in parts:
            overheads.measure_conversion(data, scratch)
        if "presets" not in parts:
            return
        runs_by_preset = presets.measure_presets(data, scratch, arguments.seeds)
        if "pytorch" in parts and "standard" in runs_by_preset:
            presets.compare_with_pytorch(data, runs_by_preset["standard"])
        if "textbook" in parts:
            presets.compare_with_textbook(data, scratch, runs_by_preset)


if __name__ == "__main__":
    main()
