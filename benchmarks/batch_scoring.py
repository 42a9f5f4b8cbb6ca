"""Times batch scoring on a folder of images and on a tenth of it, to show how its memory grows with the data."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from benchmarks.measuring import print_header, print_row, run_tfmill, step_seconds


def _link_into(folder: Path, files: Sequence[Path]) -> None:
    folder.mkdir()
    for number, file in enumerate(files):
        (folder / f"{number}{file.suffix}").symlink_to(file)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the data to train on")
    parser.add_argument("images", type=Path, help="the images to score")
    parser.add_argument("out", type=Path, help="a new folder for the runs")
    arguments = parser.parse_args()

    command = ("run", arguments.data, "--workdir", arguments.out / "work", "--set=train.preset=quick")
    run_tfmill(*command)  # so that the measured runs train nothing
    images = sorted(file for file in arguments.images.resolve().rglob("*") if file.is_file())
    print_header("Files", "Time of the step", "Peak memory")
    for name, files in (("tenth", images[::10]), ("all", images)):
        folder = arguments.out / name
        _link_into(folder, files)
        run = run_tfmill(*command, f"--set=infer.path={folder}")
        scored = run.output["inference"]["scored"]
        print_row(f"{scored:,}", f"{step_seconds(run, 'BulkInferrer'):.0f} s", f"{run.gigabytes:.2f} GB")


if __name__ == "__main__":
    main()
