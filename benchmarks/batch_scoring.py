"""Scores a folder of images, and a tenth of it, in batch. Arguments: data to train on, the images, a new folder."""

import sys
from pathlib import Path

from benchmarks import measuring

if __name__ == "__main__":
    data, pictures, home = map(Path, sys.argv[1:])
    command = ("run", data, "--workdir", home / "work", "--set", "train.preset=quick")
    measuring.tfmill(*command)
    every = sorted(file for file in pictures.resolve().rglob("*") if file.is_file())
    for name, some in (("tenth", every[::10]), ("all", every)):
        (folder := home / name).mkdir()
        for number, file in enumerate(some):
            (folder / f"{number}{file.suffix}").symlink_to(file)
        run = measuring.tfmill(*command, "--set", f"infer.path={folder}")
        seconds = run.output["steps"]["BulkInferrer"]["seconds"]
        measuring.row(f"{run.output['inference']['scored']:,}", f"{seconds:.0f} s", f"{run.gigabytes:.2f} GB")
