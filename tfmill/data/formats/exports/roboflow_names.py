"""Roboflow's file names, which tell in any format which images are augmented copies of one photo."""

import re
from collections import Counter
from collections.abc import Sequence

from tfmill.data.formats.annotations import Annotation
from tfmill.data.formats.base import Item
from tfmill.data.formats.file_names import base_name

# NAME_jpg.rf.HASH.jpg. An export that was uploaded again has several hashes, and NAME stands before the first.
_EXPORTED_NAME = re.compile(r"(.+?)\.rf\.[0-9A-Za-z]{20,32}(?![0-9A-Za-z])")
# Names that cameras and browsers give to many photos, such as 17, IMG_17 and "download (17)".
_COUNTER = re.compile(r"(img|images?|photo|frame|download|untitled)?[\d_-]*(_[a-z]{3,4})?", re.IGNORECASE)
_MAX_COPIES = 50  # a name that more files share belongs to many photos


def source_name(name: str) -> str:
    """Returns the name of the photo that an exported image was made from, or "" if Roboflow did not name the image.

    Example:
        >>> source_name("train/dent-7_jpg.rf.0177f625400430cf3acfd535fa6ff22b.jpg")
        'dent-7_jpg'
    """
    match = _EXPORTED_NAME.match(base_name(name))
    return match[1] if match else ""


def source_images(items: Sequence[Item], annotation: str) -> list[str]:
    """Returns a group for each item, which the copies of one photo share. It is "" where the name tells nothing.

    Different photos may have had one name. They are told apart by their classes and, if the name is a mere counter,
    by their splits. Any other name that lies in two splits is a photo that was uploaded twice, and so a leak.
    """
    groups = [_group(item, annotation) for item in items]
    sizes = Counter(groups)
    return [group if sizes[group] <= _MAX_COPIES else "" for group in groups]


def _group(item: Item, annotation: str) -> str:
    name = source_name(item.source)
    if not name:
        return ""
    split = item.split if _COUNTER.fullmatch(name) else ""
    label = item.label if annotation == Annotation.CLASS else ""
    return "/".join(filter(None, [split, label, name]))
