"""Reads back the unknown tags of tfmill's own multi-label records."""

import contextlib
import json
from collections.abc import Iterable, Iterator

from tfmill.base import InputError
from tfmill.data.formats import tag_lists
from tfmill.data.formats.annotations import Annotation
from tfmill.data.formats.base import Item, Scan
from tfmill.io.example_proto import Features

UNKNOWN_TAGS = "unknown_tags"  # a JSON list of names, in those records that have any


class UnknownTags:
    """Takes the feature out of the records as they are read, and adds it to the items' labels afterwards."""

    def __init__(self) -> None:
        self._by_source: dict[str, list[str]] = {}

    def take_from(self, records: Iterable[tuple[Item, Features]]) -> Iterator[tuple[Item, Features]]:
        """Yields the records without the feature, so that it is not taken for an extra column."""
        for item, features in records:
            if "tag_names" in features and features.get(UNKNOWN_TAGS):
                self._by_source[item.source] = _names(features.pop(UNKNOWN_TAGS)[0], item)
            yield item, features

    def add_to(self, scan: Scan) -> None:
        """Changes the labels of the scan's items, if they are tags."""
        if scan.annotation != Annotation.TAGS:
            return
        for position, item in enumerate(scan.items):
            if unknown := self._by_source.get(item.source):
                scan.items[position] = item._replace(label=tag_lists.packed(tag_lists.unpacked(item.label), unknown))


def _names(value: bytes, item: Item) -> list[str]:
    with contextlib.suppress(TypeError, ValueError):
        names = json.loads(value)
        if isinstance(names, list):
            return list(map(str, names))
    raise InputError(f"In {item.source}, {UNKNOWN_TAGS} is not a JSON list of tags.")
