"""Whether tfmill's split keeps the shots of one thing together, when no name says which they are.

Argument: a folder laid out as CLASS/THING/SHOT.jpg. tfmill gets it without the level of the things.
"""

import shutil
import sys
import tempfile
from pathlib import Path

import tfmill
from benchmarks.measuring import row
from tfmill.store.records import Records


def main(shots: Path, scratch: Path) -> None:
    things = {f"{shot.parts[-3]}/{at}.jpg": shot for at, shot in enumerate(sorted(shots.glob("*/*/*.jpg")))}
    for name, shot in things.items():
        (scratch / "data" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(shot, scratch / "data" / name)
    for title, searches in (("by the hash alone", False), ("with the search", True)):
        tfmill.convert(scratch / "data", scratch / "out", settings={"health.near_copies": searches})
        records = Records.open(scratch / "out")
        train, held_out = (
            [things[name].parent for name in records.split(s).column("source")] for s in ("train", "eval")
        )
        row(title, f"{sum(thing not in train for thing in held_out)} of {len(held_out)} have no shot in training")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        main(Path(sys.argv[1]), Path(home))
