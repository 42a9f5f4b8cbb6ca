"""Scores tfmill's detector or a peer on data that has its own splits, or on mosaics of it."""

import argparse
import contextlib
import json
import random
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from benchmarks import environments
from benchmarks.measuring import REFUSED, metrics_with_leaks, print_row, run_python, run_tfmill
from tfmill.config.settings import Data
from tfmill.data.formats import boxes, detect, fetch, orientation
from tfmill.data.formats.base import Item
from tfmill.data.formats.boxes import Box

_PEERS = {
    "faster_rcnn": environments.pytorch_python,
    "detr": environments.pytorch_python,
    "yolo": environments.ultralytics_python,
}


def read_splits(folder: Path, scratch: Path) -> tuple[dict[str, list[Item]], list[str]]:
    """Returns the images of each split, and the classes."""
    data = Data(str(folder))
    _, scan = detect.plan(fetch.tree(data, scratch), data, scratch)
    return {
        split: [item for item in scan.items if item.split == split] for split in ("train", "eval", "test")
    }, scan.classes


def write_coco(items: Sequence[Item], classes: list[str], file: Path) -> None:
    """Leaves out the boxes that have no width or height, as tfmill does."""
    images = []
    annotations = []
    for image_id, item in enumerate(items):
        width, height = orientation.upright_size(item.file)
        images.append({"id": image_id, "file_name": item.file, "width": width, "height": height})
        for box in boxes.unpacked(item.label):
            left, top, right, bottom = (min(max(edge, 0), 1) for edge in box.edges)
            bbox = [left * width, top * height, (right - left) * width, (bottom - top) * height]
            if min(bbox[2:]) > 1.001:
                identity = {"id": len(annotations) + 1, "image_id": image_id, "category_id": classes.index(box.label)}
                annotations.append(identity | {"bbox": bbox, "area": bbox[2] * bbox[3], "iscrowd": int(box.is_crowd)})
    categories = [{"id": class_id, "name": name} for class_id, name in enumerate(classes)]
    file.write_text(json.dumps({"images": images, "annotations": annotations, "categories": categories}))


def write_mosaics(source: Path, side: int, folder: Path) -> None:
    """Puts side x side images of one split together. Each is used once, and those that are left over are not."""
    splits, classes = read_splits(source, folder.parent)
    for split, items in splits.items():
        random.Random(0).shuffle(items)
        (folder / split).mkdir(parents=True)
        starts = range(0, len(items) - side**2 + 1, side**2)
        mosaics = [_mosaic(items[at : at + side**2], side, folder / split / f"{split}-{at}.jpg") for at in starts]
        if mosaics:
            write_coco(mosaics, classes, folder / split / "_annotations.coco.json")


def _mosaic(items: Sequence[Item], side: int, file: Path) -> Item:
    width, height = orientation.upright_size(items[0].file)
    mosaic = Image.new("RGB", (side * width, side * height))
    moved = []
    for number, item in enumerate(items):
        row, column = divmod(number, side)
        mosaic.paste(Image.open(item.file).resize((width, height)), (column * width, row * height))
        for box in boxes.unpacked(item.label):
            edges = ((edge + shift) / side for edge, shift in zip(box.edges, (column, row) * 2, strict=True))
            moved.append(Box(box.label, *edges))
    mosaic.save(file, quality=95)
    return Item(file.name, "", boxes.packed(moved), str(file))


def measure_tfmill(data: Path, settings: Sequence[str], scratch: Path) -> None:
    flags = (f"--set={setting}" for setting in settings)
    run = run_tfmill("run", data, "--workdir", scratch / "work", *flags, statuses=(0, REFUSED))
    metrics = metrics_with_leaks(run.output)
    scores = (f"{name} {metrics[name]:.3f}" for name in ("map50", "map"))
    print_row(
        data.name, " ".join(settings), *scores, f"{run.seconds:.0f} s", f"{run.gigabytes:.1f} GB", run.output["status"]
    )
    print_row(*(f"{name} {value:.2f}" for name, value in run.output["details"].items() if name.startswith("ap50.")))
    print_row(*run.output["trained"]["notes"])


def measure_peer(data: Path, peer: str, minutes: float, scratch: Path) -> None:
    """The peer trains on the training split, and pycocotools scores it on the split that tfmill's gate scores."""
    splits, classes = read_splits(data, scratch)
    write_coco(splits["train"], classes, scratch / "train.json")
    write_coco(splits["test"] or splits["eval"], classes, scratch / "test.json")
    run = run_python("-m", f"benchmarks.detection_peers.{peer}", scratch, str(minutes), python=_PEERS[peer]())
    with contextlib.redirect_stdout(sys.stderr):
        truth = COCO(scratch / "test.json")
        evaluation = COCOeval(truth, truth.loadRes(str(scratch / "results.json")), "bbox")
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
    print_row(
        data.name, peer, f"map50 {evaluation.stats[1]:.3f}", f"map {evaluation.stats[0]:.3f}", f"{run.seconds:.0f} s"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="a setting of tfmill's")
    parser.add_argument("--peer", choices=_PEERS, help="measure this one instead")
    parser.add_argument("--minutes", type=float, default=30, help="for which the peer trains")
    parser.add_argument("--mosaic", type=int, metavar="N", help="put N x N images together first")
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory() as temporary:
        scratch = Path(temporary)
        data = arguments.data.resolve()
        if arguments.mosaic:
            write_mosaics(data, arguments.mosaic, scratch / "mosaics")
            data = scratch / "mosaics"
        if arguments.peer:
            measure_peer(data, arguments.peer, arguments.minutes, scratch)
        else:
            measure_tfmill(data, arguments.set, scratch)


if __name__ == "__main__":
    main()
