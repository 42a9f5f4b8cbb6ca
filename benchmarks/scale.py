"""Time and memory at ten times CIFAR-10, and on 20,000 photos. Argument: the folder cifar-10-batches-bin."""

import shutil
import sys
import tempfile
from pathlib import Path

from benchmarks.measuring import measure, row, tfmill


def main(data: Path, scratch: Path) -> None:
    # In a process of its own: a child's peak memory counts its parent's at the time of the fork.
    make = (
        "import sys; from pathlib import Path; from benchmarks import cifar_files as c; d, s = map(Path, sys.argv[1:])"
    )
    measure(
        "-c", f"{make}; c.tenfold(d, s / 'tenfold'); c.as_photos(d, s / 'photos', 20_000, (224, 224))", data, scratch
    )
    row(
        "Data",
        "`convert`",
        "Its peak memory",
        "The whole pipeline, `quick`, one epoch",
        "Its DataHealth",
        "Its peak memory",
    )
    row(*["---"] * 6)
    for title, folder in (
        ("CIFAR-10", data),
        ("600,000 images", scratch / "tenfold"),
        ("20,000 photos", scratch / "photos"),
    ):
        converted = tfmill("convert", folder, "--out", scratch / "out")
        shutil.rmtree(scratch / "out")
        settings = "--set=train.model=fast", "--set=train.preset=quick", "--set=train.epochs=1"
        run = tfmill("run", folder, "--workdir", scratch / "work", *settings)
        shutil.rmtree(scratch / "work")
        health = run.output["steps"]["DataHealth"]["seconds"]
        row(
            title,
            f"{converted.seconds:.0f} s",
            f"{converted.gigabytes:.2f} GB",
            f"{run.seconds:.0f} s",
            f"{health:.0f} s",
            f"{run.gigabytes:.2f} GB",
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        main(Path(sys.argv[1]), Path(home))
