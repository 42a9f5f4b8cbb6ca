"""Measures time and memory on CIFAR-10, on ten times as many images, and on 20,000 photos."""

import argparse
import shutil
import tempfile
from pathlib import Path

from benchmarks.measuring import print_header, print_row, run_python, run_tfmill, step_seconds

_ONE_EPOCH = ("--set=train.model=fast", "--set=train.preset=quick", "--set=train.epochs=1")


def measure_data_set(title: str, data: Path, scratch: Path) -> None:
    """Prints the cost of converting the data, and of a whole run of one epoch."""
    conversion = run_tfmill("convert", data, "--out", scratch / "out")
    shutil.rmtree(scratch / "out")
    run = run_tfmill("run", data, "--workdir", scratch / "work", *_ONE_EPOCH)
    shutil.rmtree(scratch / "work")
    print_row(
        title,
        f"{conversion.seconds:.0f} s",
        f"{conversion.gigabytes:.2f} GB",
        f"{run.seconds:.0f} s",
        f"{step_seconds(run, 'DataHealth'):.0f} s",
        f"{run.gigabytes:.2f} GB",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder cifar-10-batches-bin")
    data = parser.parse_args().data

    with tempfile.TemporaryDirectory() as temporary:
        scratch = Path(temporary)
        for form in ("tenfold", "photos"):
            run_python("-m", "benchmarks.cifar_files", form, data, scratch / form)
        print_header("Data", "`convert`", "Its peak memory", "The whole run", "Of that, DataHealth", "Its peak memory")
        measure_data_set("CIFAR-10", data, scratch)
        measure_data_set("600,000 images", scratch / "tenfold", scratch)
        measure_data_set("20,000 photos", scratch / "photos", scratch)


if __name__ == "__main__":
    main()
