"""A .gauge file is a line with a number, and then the bytes of an 8x8 grey image."""

from pathlib import Path

import numpy as np

from tfmill.plugins import Item, Sample, Scan, Unreadable


class Readings:
    LOOKS_LIKE = ".gauge files"

    def claims(self, tree, data):
        return all(name.endswith(".gauge") for name in tree.names)

    def scan(self, tree, data, scratch):
        labels = {name: tree.path(name).read_bytes().partition(b"\n")[0].decode() for name in tree.names}
        return Scan("level", [Item(name, "", label, tree.file(name)) for name, label in labels.items()], read)


def read(item, slices):
    raw = Path(item.file).read_bytes().partition(b"\n")[2]
    if len(raw) != 64:
        raise Unreadable("it has no 8x8 image")
    return Sample(np.frombuffer(raw, np.uint8).reshape(8, 8, 1), "gauge")
