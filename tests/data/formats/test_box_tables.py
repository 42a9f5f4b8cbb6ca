import json

import pytest

from tests import making
from tests.data.formats.drawn.helpers import answers, by_source, planned, reasons
from tests.making import put, table
from tfmill.base import InputError
from tfmill.base.questions import Ambiguous
from tfmill.data.formats import boxes

NAMES = [f"img/{letter}.png" for letter in "abcd"]
EDGES = [(0, 10, 40, 30), (120, 50, 200, 90)]  # in images of 200x100
CLASSES = ["cat", "dog"]


@pytest.fixture(autouse=True)
def _images():
    for number, name in enumerate(NAMES):
        put(f"data/{name}", making.noise(number, (100, 200, 3)))


def found(**settings):
    """Each image's classes and edges, in pixels."""
    plan, scan = planned(**settings)
    assert plan.task == "detection"
    return {
        source: [
            (box.label, *(round(edge * side) for edge, side in zip(box.edges, (200, 100) * 2, strict=True)))
            for box in boxes.unpacked(label)
        ]
        for source, label in by_source(scan).items()
    }


def expected(classes=CLASSES, names=NAMES):
    return {name: [(label, *edges) for label, edges in zip(classes, EDGES, strict=True)] for name in names}


def write(header, row, file="boxes.csv", names=NAMES):
    """`row` gets the file, the class, and the left, top, right and bottom edge."""
    table(file, header, [row(name, *one) for name, listed in expected(names=names).items() for one in listed])


LAYOUTS = {
    "filename,width,height,class,xmin,ymin,xmax,ymax": lambda f, c, x, y, r, b: (
        f,
        400,
        200,
        c,
        2 * x,
        2 * y,
        2 * r,
        2 * b,
    ),
    "ImageID,LabelName,XMin,XMax,YMin,YMax": lambda f, c, x, y, r, b: (f[4], c, x / 200, r / 200, y / 100, b / 100),
    "path,label,score,left,top,right,bottom": lambda f, c, x, y, r, b: (f, c, 0.9, x, y, r, b),
    "image,class_id,class_name,x_min,y_min,x_max,y_max": lambda f, c, x, y, r, b: (f, CLASSES.index(c), c, x, y, r, b),
    "label_name,bbox_x,bbox_y,bbox_width,bbox_height,image_name": lambda f, c, x, y, r, b: (c, x, y, r - x, b - y, f),
    "image,x,y,w,h,label": lambda f, c, x, y, r, b: (f, (x + r) / 2, (y + b) / 2, r - x, b - y, c),
    "image,label,x_center,y_center,w,h": lambda f, c, x, y, r, b: (
        f,
        c,
        (x + r) / 400,
        (y + b) / 200,
        (r - x) / 200,
        (b - y) / 100,
    ),
    "image,bbox,label": lambda f, c, x, y, r, b: (f, f'"[{x}, {y}, {r - x}, {b - y}]"', c),
    "image,box,label": lambda f, c, x, y, r, b: (f, f"{x} {y} {r} {b}", c),
    "": lambda f, c, x, y, r, b: (f, x, y, r, b, c),
}


@pytest.mark.parametrize("header", LAYOUTS)
def test_a_table_of_boxes_is_read_with_no_setting(header):
    write(header, LAYOUTS[header])
    assert found() == found(task="detection") == found(format="csv") == expected()


def test_a_row_may_list_all_the_boxes_of_its_image():
    objects = {"bbox": [[0, 10, 40, 20], [120, 50, 80, 40]], "categories": CLASSES}
    rows = [{"file_name": name, "objects": objects} for name in NAMES[:3]]
    rows.append({"file_name": NAMES[3], "objects": {"bbox": [], "categories": []}})
    put("data/metadata.jsonl", "\n".join(map(json.dumps, rows)))
    assert found() == expected() | {NAMES[3]: []}


def test_create_ml_gives_the_centre_of_each_box():
    annotations = [{"label": name, "coordinates": {"x": 100, "y": 50, "width": 20, "height": 10}} for name in CLASSES]
    put("data/boxes.json", json.dumps([{"image": name, "annotations": annotations} for name in NAMES]))
    assert found() == {name: [("cat", 90, 45, 110, 55), ("dog", 90, 45, 110, 55)] for name in NAMES}


def test_a_spreadsheet_may_have_decimal_commas():
    table("boxes.csv", "path;label;x1;y1;x2;y2", [(name, "cat", "0,25", "10,0", "40,25", 30) for name in NAMES], ";")
    assert found() == {name: [("cat", 0, 10, 40, 30)] for name in NAMES}


def corners(*row):
    return row


HEADER = "path,label,xmin,ymin,xmax,ymax"


def test_an_image_without_a_row_is_background_only_among_annotated_images():
    put("data/new/e.png", making.noise(9, (100, 200, 3)))
    write(HEADER, corners, names=NAMES[:3])
    assert found() == expected() | {NAMES[3]: []}
    write(HEADER, corners, names=NAMES[:1])
    assert found() == expected(names=NAMES[:1])
    assert any("it has no row" in reason for reason in reasons(planned()[0]).values())


def test_the_images_of_a_test_list_without_boxes_are_no_background():
    write(HEADER, corners, "train.csv", NAMES[:3])
    table("test.csv", "path", [NAMES[3:]])
    assert found() == expected(names=NAMES[:3])
    assert not planned()[1].skipped


def test_tables_give_splits_and_what_all_rows_of_an_image_share_is_a_column():
    for file, names in (("train.csv", NAMES[:2]), ("val.csv", NAMES[2:])):
        write(f"{HEADER},site,area", lambda *row: (*row, "north", row[-1]), file, names)
    _, scan = planned()
    assert list(by_source(scan, "split").values()) == ["train", "train", "eval", "eval"]
    assert set(by_source(scan, "columns").values()) == {(("site", "north"),)}


def test_fractions_that_fit_as_a_corner_and_as_a_centre_are_asked_about():
    table("boxes.csv", "path,label,x,y,w,h", [(name, "cat", 0.4, 0.4, 0.2, 0.2) for name in NAMES])
    with pytest.raises(Ambiguous) as error:
        planned()
    assert answers(error) == [{"box_format": "xywh"}, {"box_format": "cxcywh"}]
    assert found(box_format="cxcywh")[NAMES[0]] == [("cat", 60, 30, 100, 50)]


def test_a_column_that_may_be_the_class_is_asked_about():
    write("path,species,xmin,ymin,xmax,ymax", corners)
    with pytest.raises(Ambiguous) as error:
        planned()
    assert answers(error) == [{"label": "species"}, {"label": "none"}]
    assert (found(label="species"), found(label="none")) == (expected(), expected(["object"] * 2))


@pytest.mark.parametrize(("cells", "reason"), [("cat,1,2,,4", "not four numbers"), (",1,2,3,4", "no class")])
def test_an_image_with_a_damaged_row_is_skipped_and_not_taken_for_background(cells, reason):
    rows = [f"{name},cat,1,2,30,40" for name in NAMES]
    put("data/boxes.csv", "\n".join([HEADER, *rows, f"{NAMES[0]},{cells}"]))
    ((source, why),) = planned()[1].skipped
    assert (source, reason in why, "line 6" in why, list(found())) == (NAMES[0], True, True, NAMES[1:])


def test_percentages_are_not_taken_for_pixels():
    for name in NAMES:
        put(f"data/{name}", making.scene(0, (300, 400)))
    table("boxes.csv", HEADER, [(name, "cat", at, 20, 60.5, 95) for name in NAMES for at in range(5)])
    with pytest.raises(InputError, match="percentages"):
        planned()
    assert "in pixels" in planned(box_format="xyxy")[0].labels_from


def test_an_image_in_two_tables_is_refused():
    write(HEADER, corners, "first.csv")
    write(HEADER, corners, "second.csv", NAMES[:1])
    with pytest.raises(InputError, match=r"has boxes in both first\.csv and second\.csv"):
        planned()
