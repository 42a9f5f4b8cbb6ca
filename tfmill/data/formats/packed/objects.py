"""Boxes in packed examples: a field of four numbers for each object, beside a field of the objects' classes."""

from collections.abc import Sequence

from tfmill.data.formats.tables.sheet import title_key

_BOX_TITLES = ("bbox", "bboxes", "box", "boxes")
_CLASS_TITLES = ("category", "categories", "label", "labels", "categoryid", "class", "classes", "classid", "name")


def is_box_title(title: str) -> bool:
    """Returns whether a field such as `objects.bbox` holds boxes."""
    return _last_part(title) in _BOX_TITLES


def needs(title: str) -> bool:
    """Returns whether a field is of use for reading boxes."""
    return _last_part(title) in (*_BOX_TITLES, *_CLASS_TITLES)


def belongs_to(title: str, box_title: str) -> bool:
    """Returns whether a field describes the objects whose boxes are in `box_title`, and not the whole image."""
    holder = box_title.rpartition(".")[0]
    return title == box_title or (bool(holder) and holder in (title, title.rpartition(".")[0]))


def class_title(box_title: str, titles: Sequence[str]) -> str | None:
    """Returns the field with the classes of these boxes, if there is one."""
    holder = box_title.rpartition(".")[0]
    siblings = {_last_part(title): title for title in titles if title.rpartition(".")[0] == holder}
    return next((siblings[key] for key in _CLASS_TITLES if key in siblings), None)


def _last_part(title: str) -> str:
    return title_key(title.rpartition(".")[2])
