"""What every peer is given, and how it hands in its detections.

The data is a folder with train.json and test.json in COCO's format, whose categories count from 0 and whose file names
are whole paths. All peers get the same rule for the size of their input.
"""

import argparse
import json
import statistics
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

_LONG_SIDES = (320, 640)  # pixels; an image keeps its own size between these

Detection = tuple[Sequence[float], float, int]  # left, top, right and bottom; the score; the class


class LabelledImage(NamedTuple):
    id: int
    path: str
    width: int
    height: int
    boxes: list[list[float]]  # left, top, right, bottom
    classes: list[int]


class Contest(NamedTuple):
    """One peer's job."""

    folder: Path
    seconds: float  # of training
    class_names: list[str]
    train: list[LabelledImage]
    test: list[LabelledImage]

    @property
    def size(self) -> tuple[int, int]:
        """The height and width of the input, as multiples of 32."""
        height = statistics.median(image.height for image in self.train)
        width = statistics.median(image.width for image in self.train)
        long_side = max(height, width)
        factor = min(max(long_side, _LONG_SIDES[0]), _LONG_SIDES[1]) / long_side
        return 32 * round(height * factor / 32), 32 * round(width * factor / 32)

    def hand_in(self, detect: Callable[[LabelledImage], Iterable[Detection]]) -> None:
        """Writes the test images' detections to results.json, in COCO's format for results."""
        results = [
            {
                "image_id": image.id,
                "category_id": label,
                "bbox": [left, top, right - left, bottom - top],
                "score": score,
            }
            for image in self.test
            for (left, top, right, bottom), score, label in detect(image)
        ]
        (self.folder / "results.json").write_text(json.dumps(results))


def from_command_line(description: str | None) -> Contest:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("folder", type=Path)
    parser.add_argument("minutes", type=float)
    arguments = parser.parse_args()
    train, test = (json.loads((arguments.folder / f"{split}.json").read_text()) for split in ("train", "test"))
    names = [category["name"] for category in train["categories"]]
    return Contest(arguments.folder, 60 * arguments.minutes, names, _images(train), _images(test))


def _images(coco: dict[str, Any]) -> list[LabelledImage]:
    images = {
        image["id"]: LabelledImage(image["id"], image["file_name"], image["width"], image["height"], [], [])
        for image in coco["images"]
    }
    for annotation in coco["annotations"]:
        left, top, width, height = annotation["bbox"]
        images[annotation["image_id"]].boxes.append([left, top, left + width, top + height])
        images[annotation["image_id"]].classes.append(annotation["category_id"])
    return list(images.values())
