"""Reads classes as good images and kinds of defect, for anomaly detection."""

from tfmill.base import short_list, text
from tfmill.base.questions import Ambiguous, Reading
from tfmill.data.formats import splits
from tfmill.data.formats.annotations import Annotation, wanted
from tfmill.data.formats.base import IMAGE, Data, Scan

GOOD = "good"
_GOOD_NAMES = frozenset("good ok okay normal pass passed healthy free nodefect defectfree nondefective".split())
_MOST_OFFERED = 5


def is_good_name(name: str) -> bool:
    """Returns whether a class of this name has no defect, as OK and no_defect have."""
    return "".join(splits.words(name)) in _GOOD_NAMES


def convert_if_fitting(scan: Scan, data: Data) -> None:
    """Turns a scan of classes into one of defects, in place, if that is wanted or training has just one class.

    Raises:
        Ambiguous: If defects are wanted, and nothing says which class is the good one.
    """
    if scan.input != IMAGE or wanted(data) not in (None, Annotation.DEFECT):
        return
    placed = {(item.label, item.split) for item in scan.items}
    names = {label: data.class_name(label) for label, _ in placed}
    trained = {label for label, split in placed if names[label] and split in ("", "train")}
    held_out = {label for label, split in placed if names[label] and split not in ("", "train")}
    if not wanted(data) and not (len(trained) == 1 and trained < held_out):
        return
    good = {label for label, name in names.items() if name and is_good_name(name)}
    if len(trained) == 1 and not (wanted(data) and good):
        good = trained
    if not good:
        raise _which_is_good(sorted(trained | held_out, key=text.natural_sort_key))
    scan.annotation = Annotation.DEFECT
    scan.relabelled = sorted(good & data.rename.keys())
    scan.items = [item._replace(label=GOOD) if item.label in good else item for item in scan.items]
    scan.classes = []
    scan.aliases = {}
    if good != {GOOD}:
        scan.labels_from += f", of which {short_list(sorted(good))} is taken for good"


def _which_is_good(names: list[str]) -> Ambiguous:
    readings = [Reading("all images as good", {"data.format": "good"})]
    readings += [
        Reading(f"{name} as good, and the others as defects", {f"data.rename.{name}": GOOD})
        for name in names[:_MOST_OFFERED]
    ]
    return Ambiguous(f"Anomaly detection learns from good images. Which of {short_list(names)} are those?", readings)
