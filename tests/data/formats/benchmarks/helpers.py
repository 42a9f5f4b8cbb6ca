"""Reads the folder `data` without converting it."""

from pathlib import Path

import numpy as np

from tests.making import noise, put
from tfmill.config.settings import Data
from tfmill.data.formats import SOURCES, boxes, unused_files
from tfmill.data.formats.tree import Tree


def images(*names, size=(20, 40)):
    for seed, name in enumerate(names):
        put(f"data/{name}", noise(seed, (*size, 3)))


def stripes(*values):
    """Returns a mask of 20 x 40 pixels, with an upright stripe for each value or colour."""
    return np.uint8(values)[np.arange(40) * len(values) // 40][None].repeat(20, 0)


def claimed_by(path="data", **settings):
    """Returns the name of the first source that claims the data."""
    tree = Tree.at(Path(path), path).unwrapped()
    return next((name for name in SOURCES.references() if SOURCES.get(name).claims(tree, Data(path, **settings))), None)


def scanned(format_name, path="data", **settings):
    """Returns the scan, and the reason for each path that is left out."""
    assert claimed_by(path, **settings) == format_name
    tree = Tree.at(Path(path), path).unwrapped()
    scan = SOURCES.get(format_name).scan(tree, Data(path, **settings), Path("scratch"))
    return scan, {entry["path"]: entry["reason"] for entry in unused_files.left_out(tree, scan, format_name)}


def splits_of(scan):
    return {item.source: item.split for item in scan.items}


def boxes_of(scan):
    """Returns each image's boxes, with their fractions rounded."""
    found = {item.source: boxes.unpacked(item.label) for item in scan.items}
    return {name: [(box.label, *np.round(box[1:5], 6).tolist()) for box in found[name]] for name in found}


def classes_along_row(scan, item, columns, row=10):
    mask = scan.reader(item, None).mask
    return [scan.legend[mask[row, column]] for column in columns]
