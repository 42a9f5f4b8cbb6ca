"""Reads the folder `data` as a conversion would, and decodes its masks."""

from pathlib import Path

import numpy as np

from tfmill.config.settings import Data
from tfmill.data.formats import detect, fetch
from tfmill.io import files


def planned(path="data", **settings):
    data = Data(path, **settings)
    return detect.plan(fetch.tree(data, Path("scratch")), data, Path("scratch"))


def scanned(source, **settings):
    """What the source itself finds, which may be boxes."""
    data = Data("data", **settings)
    return source.scan(fetch.tree(data, Path("scratch")), data, Path("scratch"))


def sample_of(scan, source):
    with files.Slices() as slices:
        return scan.reader(next(item for item in scan.items if item.source == source), slices)


def classes_in(scan, source):
    """Each pixel's class, height x width. It is empty where the pixel is ignored."""
    return np.vectorize(scan.legend.get, [object])(sample_of(scan, source).mask)


def by_source(scan, field="label"):
    return {item.source: getattr(item, field) for item in scan.items}


def reasons(plan):
    return {entry["path"]: entry["reason"] for entry in plan.left_out}


def answers(error):
    """The settings of each reading that an `Ambiguous` offers."""
    return [{key.removeprefix("data."): value for key, value in one.settings.items()} for one in error.value.readings]
