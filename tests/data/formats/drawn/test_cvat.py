"""CVAT's XML gives its shapes in their order of depth, its tags and its subsets."""

import numpy as np
import pytest

from tests.data.formats.drawn.helpers import answers, by_source, classes_in, planned, reasons, scanned
from tests.making import photos, put
from tfmill import InputError
from tfmill.base.questions import Ambiguous
from tfmill.data.formats import boxes
from tfmill.data.formats.drawn.cvat import Cvat

POLYGON = '<polygon label="rust" points="0.0,0.0;12.0,0.0;0.0,12.0" z_order="1"/>'


def image(name, *shapes, subset=""):
    attribute = f'subset="{subset}"' if subset else ""
    return f'<image id="0" name="{name}" {attribute} width="16" height="16">{"".join(shapes)}</image>'


def cvat(*elements, encoding="utf-8"):
    labels = "".join(f"<label><name>{name}</name></label>" for name in ("rust", "unused", "dent", "bolt"))
    meta = f"<version>1.1</version><meta><task><labels>{labels}</labels></task></meta>"
    content = f'<?xml version="1.0" encoding="{encoding}"?>\r\n<annotations>\r\n{meta}{"".join(elements)}</annotations>'
    put("data/annotations.xml", content.encode(encoding))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_shapes_are_drawn_by_their_z_order(encoding):
    photos(["images/frame_0.PNG"])
    ellipse = '<ellipse label="dent" cx="8" cy="8" rx="7" ry="2" rotation="90" z_order="0"/>'
    mask = '<mask label="bolt" rle="1, 2, 3" left="12" top="13" width="3" height="2"/>'
    cvat(image("frame_0", POLYGON, ellipse, mask, '<polyline label="a" points="1,1;2,2"/>'), encoding=encoding)
    plan, scan = planned("data/annotations.xml")
    classes = classes_in(scan, "images/frame_0.PNG")
    assert scan.classes == ["background", "rust", "dent", "bolt"]
    assert classes[[2, 13, 8], [7, 7, 13]].tolist() == ["rust", "dent", "background"]
    assert np.argwhere(classes == "bolt").tolist() == [[13, 13], [13, 14]]
    assert "lines without a width (1)" in reasons(plan)["annotations.xml"]


def test_subsets_are_splits_and_one_without_annotations_is_left_out():
    subsets = ("Train", "Validation", "Test", "plant 1", "plant 2")
    photos(f"images/{subset}/a.jpg" for subset in subsets)
    cvat(*(image("a.jpg", POLYGON * (subset != "Test"), subset=subset) for subset in subsets))
    plan, scan = planned()
    splits = {"Train": "train", "Validation": "eval", "plant 1": "train", "plant 2": "train"}
    assert by_source(scan, "split") == {f"images/{subset}/a.jpg": split for subset, split in splits.items()}
    assert reasons(plan) == {"images/Test/a.jpg": "nothing is annotated in the subset Test"}


def test_a_turned_box_is_kept_as_the_box_around_it():
    photos(["a.jpg"])
    cvat(image("a.jpg", '<box label="dent" xtl="0" ytl="6" xbr="16" ybr="10" rotation="90"/>'))
    assert boxes.unpacked(scanned(Cvat()).items[0].label) == [boxes.Box("dent", 0.375, 0, 0.625, 1)]


def test_tags_beside_shapes_are_asked_about():
    photos(["a.jpg", "b.jpg"])
    cvat(image("a.jpg", '<tag label="day"/>', POLYGON), image("b.jpg", '<tag label="night"/>'))
    with pytest.raises(Ambiguous) as error:
        planned()
    (masks, _), (_, classes) = (planned(**answer) for answer in answers(error))
    assert masks.task == "segmentation"
    assert by_source(classes) == {"a.jpg": "day", "b.jpg": "night"}


def test_a_damaged_shape_costs_its_image():
    photos(["a.jpg", "b.jpg"])
    cvat(image("a.jpg", POLYGON), image("b.jpg", POLYGON.replace("12.0", "x")))
    reason = "its <polygon> is damaged: points has 'x' in place of a number (annotations.xml)"
    assert planned()[1].skipped == [("b.jpg", reason)]


@pytest.mark.parametrize(
    ("element", "message"),
    [
        ('<track id="0" label="rust"><box frame="0"/></track>', "CVAT for video"),
        ("<image>", "annotations.xml is not valid XML: mismatched tag: line 3"),
        (image("gone.jpg", POLYGON), "Save images"),
    ],
)
def test_what_cannot_be_read_is_refused_by_name(element, message):
    photos(["a.jpg"])
    cvat(element)
    with pytest.raises(InputError, match=message):
        planned()
