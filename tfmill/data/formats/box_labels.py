"""Classes or tags from the boxes in each image, for users who want to know what is there and not where."""

from tfmill.base import InputError, short_list
from tfmill.data.formats import boxes, tag_lists
from tfmill.data.formats.annotations import Annotation, wanted
from tfmill.data.formats.base import Data, Scan


def convert_if_wanted(scan: Scan, data: Data) -> None:
    """Turns a scan of boxes into one of tags or classes, in place, if the recipe wants those.

    Raises:
        InputError: If classes are wanted, and an image has objects of several.
    """
    annotation = wanted(data)
    if annotation not in (Annotation.CLASS, Annotation.TAGS):
        return
    items = []
    for item in scan.items:
        names = sorted({box.label for box in boxes.unpacked(item.label)})
        if annotation == Annotation.TAGS:
            items.append(item._replace(label=tag_lists.packed(names)))
        elif len(names) == 1:
            items.append(item._replace(label=names[0]))
        elif names:
            advice = "For several labels an image, set data.task=tagging."
            raise InputError(f"{item.source} has boxes of {short_list(names)}, so it has no one class. {advice}")
        else:
            scan.skipped.append((item.source, "it has no box to give it a class"))
    scan.annotation = annotation
    scan.items = items
