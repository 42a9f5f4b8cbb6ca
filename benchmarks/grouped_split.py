"""Measures whether tfmill's split keeps the shots of one object together, when no name says which they are."""

import argparse
import shutil
import tempfile
from pathlib import Path

import tfmill
from benchmarks.measuring import print_row
from tfmill.store.records import Records


def copy_without_objects(shots: Path, data: Path) -> dict[str, Path]:
    """Copies CLASS/OBJECT/SHOT.jpg to CLASS/NUMBER.jpg, and returns the object's folder for each new name."""
    objects = {}
    for number, shot in enumerate(sorted(shots.glob("*/*/*.jpg"))):
        name = f"{shot.parts[-3]}/{number}.jpg"
        (data / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(shot, data / name)
        objects[name] = shot.parent
    return objects


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shots", type=Path, help="a folder laid out as CLASS/OBJECT/SHOT.jpg")
    shots = parser.parse_args().shots

    with tempfile.TemporaryDirectory() as scratch:
        data = Path(scratch, "data")
        out = Path(scratch, "out")
        objects = copy_without_objects(shots, data)
        for title, near_duplicates in (("without the search", False), ("with the search", True)):
            tfmill.convert(data, out, settings={"health.near_copies": near_duplicates})
            records = Records.open(out)
            trained_objects = {objects[name] for name in records.split("train").column("source")}
            held_out = records.split("eval").column("source")
            unseen = sum(objects[name] not in trained_objects for name in held_out)
            print_row(title, f"{unseen} of {len(held_out)} have no shot in training")


if __name__ == "__main__":
    main()
