"""Pascal VOC's layout, and the tools that write its XML files and masks."""

from pathlib import Path

import pytest
from PIL import ExifTags, Image

from tests.data.formats.benchmarks.helpers import (
    boxes_of,
    claimed_by,
    classes_along_row,
    images,
    scanned,
    splits_of,
    stripes,
)
from tests.data.formats.helpers import surveyed
from tests.making import put
from tfmill import InputError
from tfmill.base.questions import Ambiguous
from tfmill.data.formats import boxes, tag_lists

BOX = "<bndbox><xmin>11</xmin><ymin>1</ymin><xmax>20</xmax><ymax>20.0</ymax></bndbox>"
SIZE = "<size><width>40</width><height>20</height></size>"


def xml(*names, more="", size=SIZE):
    objects = "".join(f"<object><name>{name}</name>{more}{BOX}</object>" for name in names)
    return f"<annotation>{size}{objects}</annotation>"


def devkit(ids, root="", objects=("cat",), mask=None):
    for image_id in ids:
        images(f"{root}JPEGImages/{image_id}.jpg")
        if objects:
            put(f"data/{root}Annotations/{image_id}.xml", xml(*objects))
        if mask is not None:
            put(f"data/{root}SegmentationClass/{image_id}.png", mask)


def lists(folder, root="", **ids):
    for title, listed in ids.items():
        put(f"data/{root}ImageSets/{folder}/{title}.txt", "\ufeff" + "\r\n".join(listed) + "\r\n\r\n")


def ids_and_splits(scan):
    return {Path(source).stem: split for source, split in splits_of(scan).items()}


def paletted(*ids):
    """The first colours of VOC's palette, and its border's."""
    image = Image.fromarray(stripes(*ids))
    image.putpalette([0, 0, 0, 128, 0, 0, 0, 128, 0, *[64, 0, 0] * 252, 224, 224, 192])
    return image


@pytest.mark.parametrize("size", [SIZE, "", SIZE.replace("40", "0")])
def test_a_box_counts_pixels_from_one_and_includes_the_last(size):
    images("a.jpg")
    put("data/a.xml", xml("cat", size=size))
    assert boxes_of(scanned("voc")[0]) == {"a.jpg": [("cat", 0.25, 0, 0.5, 1)]}


def test_a_difficult_object_is_a_crowd_and_a_part_is_no_object():
    images("a.jpg")
    put(
        "data/a.xml",
        xml("person", more=f"<part><name>hand</name>{BOX.replace('11', '2')}</part><difficult>1</difficult>"),
    )
    assert boxes.unpacked(scanned("voc")[0].items[0].label) == [boxes.Box("person", 0.25, 0, 0.5, 1, True)]


@pytest.mark.parametrize(
    ("listed", "expected"),
    [
        ({"train": "a", "val": "b", "trainval": "ab", "test": "c"}, {"a": "train", "b": "eval", "c": "test"}),
        ({"trainval": "ab", "test": "c"}, {"a": "train", "b": "train", "c": "eval"}),
        ({"trainval": "abc", "val": "b"}, {"a": "train", "b": "eval", "c": "train"}),
        ({"train": "ab", "val": "bc"}, {"a": "train", "b": "train", "c": "eval"}),
        ({"train": "a", "val": "b"}, {"a": "train", "b": "eval"}),
        ({"val": ["JPEGImages\\b.jpg Annotations\\b.xml"]}, {"a": "train", "b": "eval", "c": "train"}),
        ({"default": "abc"}, {"a": "", "b": "", "c": ""}),
    ],
)
def test_the_lists_give_the_splits(listed, expected):
    devkit("abc")
    lists("Main", **listed, cat_train=["c  1"])
    assert ids_and_splits(scanned("voc")[0]) == expected


@pytest.mark.parametrize("row", ["{}", "{}.jpg", "images/{}.jpg 1,2,3,4,0", "C:\\me\\photos\\{}.jpg"])
def test_lists_outside_image_sets_give_the_splits_too(row):
    for image_id, split in (("a", "train"), ("b", "val")):
        images(f"images/{image_id}.jpg")
        put(f"data/annotations/{image_id}.xml", xml("cat"))
        put(f"data/splits/{split}.txt", row.format(image_id))
    assert ids_and_splits(scanned("voc")[0]) == {"a": "train", "b": "eval"}


def test_years_are_joined_and_a_withheld_test_set_is_left_out():
    devkit("ab", "VOCdevkit/VOC2007/")
    lists("Main", "VOCdevkit/VOC2007/", train="a", val="b")
    devkit("ab", "VOCdevkit/VOC2012/", ["dog"])
    devkit("c", "VOCdevkit/VOC2012/", [])
    lists("Main", "VOCdevkit/VOC2012/", train="b", val="a", test="c")
    scan, left_out = scanned("voc")
    assert {item.source: (item.split, boxes.unpacked(item.label)[0].label) for item in scan.items} == {
        "VOC2007/JPEGImages/a.jpg": ("train", "cat"),
        "VOC2007/JPEGImages/b.jpg": ("eval", "cat"),
        "VOC2012/JPEGImages/a.jpg": ("eval", "dog"),
        "VOC2012/JPEGImages/b.jpg": ("train", "dog"),
    }
    assert "withheld" in left_out["VOC2012/JPEGImages/c.jpg"]


def test_a_listed_image_that_is_missing_is_skipped_once():
    devkit("abc")
    lists("Main", train="ac", val="b", trainval="abc")
    Path("data/JPEGImages/c.jpg").unlink()
    assert [name for name, _ in scanned("voc")[0].skipped] == ["c"]


def test_loose_files_never_take_an_image_of_another_split():
    images("train/a.jpg", "train/b.jpg", "valid/a.jpg", "valid/c.jpg")
    for name, kind in (("train/a", "cat"), ("train/c", "cat"), ("valid/a", "dog")):
        put(f"data/{name}.xml", xml(kind))
    scan, left_out = scanned("voc")
    assert splits_of(scan) == {"train/a.jpg": "train", "valid/a.jpg": "eval"}
    assert [name for name, _ in scan.skipped] == ["train/c.xml"]
    assert sorted(left_out) == ["train/b.jpg", "valid/c.jpg"]


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (xml("cat")[:-5], "not valid XML"),
        (xml("cat").replace("11", "wide"), "object 1 has no number in <bndbox/xmin>"),
        (xml(""), "object 1 has no <name>"),
        ('<!DOCTYPE a [<!ENTITY e "cat">]>' + xml("&e;"), "not valid XML"),
    ],
)
def test_a_bad_file_is_skipped_with_its_cause(content, reason):
    devkit("ab")
    put("data/Annotations/b.xml", content)
    ((name, given),) = scanned("voc")[0].skipped
    assert name == "JPEGImages/b.jpg"
    assert given.startswith(reason)
    assert given.endswith("(Annotations/b.xml)")


def test_only_text_that_is_used_must_decode():
    images("a.jpg")
    put("data/a.xml", xml("cat", more="<path>żółw</path>").encode("cp1250"))
    assert scanned("voc")[0].classes == ["cat"]
    put("data/a.xml", xml("żółw").encode("cp1250"))
    with pytest.raises(InputError, match=r"a\.xml.*data\.encoding"):
        scanned("voc")
    assert scanned("voc", encoding="cp1250")[0].classes == ["żółw"]


def test_roboflows_polygons_are_drawn():
    images("a.jpg")
    corners = "<x1>11</x1><y1>1</y1><x2>21</x2><y2>1</y2><x3>21</x3><y3>21</y3><x4>11</x4><y4>21</y4>"
    put("data/a.xml", xml("cat", more=f"<polygon>{corners}</polygon>"))
    scan, _ = scanned("voc", "data/a.xml")
    assert classes_along_row(scan, scan.items[0], (9, 10, 19, 20)) == ["background", "cat", "cat", "background"]


@pytest.mark.parametrize(
    ("objects", "classes"),
    [
        (("aeroplane", "bicycle"), ["background", "aeroplane", "bicycle"]),
        (("person", "car"), ["0", "1", "2"]),
        ((), ["0", "1", "2"]),
    ],
)
def test_masks_get_vocs_names_only_if_the_objects_agree(objects, classes):
    devkit("a", objects=objects, mask=paletted(0, 1, 2, 255))
    devkit("b", objects=objects, mask=paletted(0, 1, 2, 255).convert("RGB"))
    lists("Segmentation", train="a", val="b")
    scan, _ = scanned("voc", task="segmentation")
    assert classes_along_row(scan, scan.items[0], (5, 15, 25, 35)) == [*classes, ""]


@pytest.mark.parametrize(
    ("file", "content", "mask"),
    [
        ("class_names.txt", "_background_\nrust\ndent", paletted(0, 2, 1)),
        (
            "labelmap.txt",
            "# label:color_rgb:parts:actions\nbackground:0,0,0::\nrust:250,50,83::\ndent:9,9,9::\n",
            stripes((0, 0, 0), (9, 9, 9), (250, 50, 83)),
        ),
    ],
)
def test_a_tools_list_names_the_masks_classes_and_a_served_model_keeps_its_own(file, content, mask):
    devkit("abcd", objects=(), mask=mask)
    served = surveyed(format="masks").spec
    put(f"data/{file}", content)
    scan, left_out = scanned("voc")
    assert scan.classes == ["background", "rust", "dent"]
    assert classes_along_row(scan, scan.items[0], (5, 20, 35)) == ["background", "dent", "rust"]
    assert left_out == {}
    assert surveyed(served).spec == served


def test_the_lists_of_the_classes_give_tags():
    devkit("abc", objects=())
    lists("Main", train="ab", val="c", cat_train=["a  1", "b  0"], cat_val=["c -1"])
    lists("Main", sea_lion_train=["a -1", "b  1"], sea_lion_val=["c  1"])
    found = [(tag_lists.unpacked(item.label), tag_lists.unknown(item.label)) for item in scanned("voc")[0].items]
    assert found == [(["cat"], []), (["sea_lion"], ["cat"]), (["sea_lion"], [])]


def test_class_folders_are_classified_if_the_boxes_repeat_them_or_the_recipe_says_so():
    for name in ("pug/a", "pug/b", "husky/a"):
        images(f"{name}.jpg")
        put(f"data/{name}.xml", xml(name.partition("/")[0]))
    assert claimed_by() == "folders"
    put("data/pug/b.xml", xml("pug", "ball"))
    assert claimed_by() == "voc"
    assert claimed_by(task="classification") == "folders"


def test_one_stray_file_does_not_make_class_folders_data_for_detection():
    images(*(f"{kind}/{number}.jpg" for kind in ("pug", "husky") for number in range(6)))
    put("data/pug/0.xml", xml("nose", "ear"))
    assert claimed_by() == "folders"


def test_a_table_of_labels_is_read_rather_than_loose_boxes():
    for number in range(4):
        images(f"images/p{number}.jpg")
        put(f"data/images/p{number}.xml", xml("face"))
    put("data/labels.csv", "path,label\n" + "".join(f"images/p{n}.jpg,{'ab'[n % 2]}\n" for n in range(4)))
    assert claimed_by() == "csv"


def test_boxes_beside_masks_are_asked_about_and_each_has_its_own_lists():
    devkit("abcd", mask=stripes(0, 8))
    lists("Main", train="abc", val="d")
    lists("Segmentation", train="d", val="a")
    with pytest.raises(Ambiguous) as raised:
        surveyed()
    found = {}
    for reading in raised.value.readings:
        plan, scan, *_ = surveyed(task=reading.settings["data.task"])
        found[plan.task] = ids_and_splits(scan)
    assert found == {
        "segmentation": {"d": "train", "a": "eval"},
        "detection": {"a": "train", "b": "train", "c": "train", "d": "eval"},
    }


def test_labelmes_overlays_of_boxes_are_no_masks():
    devkit("abcd")
    for image_id in "abcd":
        put(f"data/AnnotationsVisualization/{image_id}.png", stripes(0, 255))
    assert claimed_by() == "voc"


def test_boxes_on_the_stored_pixels_turn_with_the_photo():
    devkit("a")
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.new("RGB", (40, 20)).save("data/JPEGImages/a.jpg", exif=exif)
    assert boxes_of(scanned("voc")[0]) == {"JPEGImages/a.jpg": [("cat", 0, 0.25, 1, 0.5)]}
