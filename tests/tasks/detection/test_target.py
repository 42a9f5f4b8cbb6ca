import json
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

import tfmill
from tests import making, making_boxes
from tests.making import put, table
from tests.making_boxes import TINTS, painted
from tfmill import tasks
from tfmill.base import InputError
from tfmill.data.quality.duplicates.fingerprints import Fingerprints
from tfmill.modalities.image import fitting, image_ops
from tfmill.store.records import Records
from tfmill.tasks.detection import sizing, target

BOX = (30, 20, 54, 36)  # in an upright image of 96x64
HEADER = "path,label,xmin,ymin,xmax,ymax"
TO_STORED = {1: None, 2: "FLIP_LEFT_RIGHT", 3: "ROTATE_180", 5: "TRANSPOSE", 6: "ROTATE_90", 8: "ROTATE_270"}


def photo(seed, orientation=1):
    pixels = making.noise(seed, (64, 96, 3)) // 4
    pixels[BOX[1] : BOX[3], BOX[0] : BOX[2]] = TINTS["red"]
    image = Image.fromarray(pixels)
    exif = Image.Exif()
    exif[274] = orientation
    turn = TO_STORED[orientation]
    return making.encoded(image.transpose(Image.Transpose[turn]) if turn else image, "JPEG", exif=exif, subsampling=0)


def stored(data="data", out="out", **settings):
    """The result of converting, and by source each record's pixels, boxes and class names."""
    result = tfmill.convert(data, out, settings={f"data.{key}": value for key, value in settings.items()})
    records = Records.open(Path(out).resolve())
    spec = tasks.restore(records.description).spec
    examples = records.everything
    contents = {}
    for source, record in zip(examples.column("source"), examples.read(), strict=True):
        objects = target.objects_in(record)
        names = [spec.target.classes[class_id] for class_id in objects.classes]
        contents[source] = (spec.input.values(record), objects.boxes, names)
    return result, contents


def write_coco(names):
    images = [{"id": at, "file_name": name, "width": 96, "height": 64} for at, name in enumerate(names)]
    boxes = [{"id": at, "image_id": at, "category_id": 7, "bbox": [30, 20, 24, 16]} for at in range(len(names))]
    categories = [{"id": 3, "name": "unused"}, {"id": 7, "name": "red"}]
    put("data/a.json", json.dumps({"images": images, "annotations": boxes, "categories": categories}))


def write_voc(names):
    box = "<bndbox><xmin>31</xmin><ymin>21</ymin><xmax>54</xmax><ymax>36</ymax></bndbox>"
    size = "<size><width>96</width><height>64</height></size>"
    for name in names:
        put(f"data/{name[:-4]}.xml", f"<annotation>{size}<object><name>red</name>{box}</object></annotation>")


def write_yolo(names):
    put("data/classes.txt", "unused\nred\n")
    for name in names:
        put(f"data/{name[:-4]}.txt", f"1 {42 / 96} {28 / 64} {24 / 96} {16 / 64}\n")


def write_labelme(names):
    shape = {"label": "red", "points": [[54, 20], [30, 36]], "shape_type": "rectangle"}
    for name in names:
        document = {"shapes": [shape], "imagePath": name, "imageWidth": 96, "imageHeight": 64}
        put(f"data/{name[:-4]}.json", json.dumps(document))


def write_cvat(names):
    box = '<box label="red" xtl="30" ytl="20" xbr="54" ybr="36"/>'
    images = "".join(f'<image name="{name}" width="96" height="64">{box}</image>' for name in names)
    put("data/annotations.xml", f"<annotations><version>1.1</version>{images}</annotations>")


def write_label_studio(names):
    value = {"x": 3000 / 96, "y": 2000 / 64, "width": 25, "height": 25, "rectanglelabels": ["red"]}
    result = {"from_name": "label", "to_name": "image", "type": "rectanglelabels", "value": value}
    annotations = [{"result": [result | {"original_width": 96, "original_height": 64}]}]
    rows = [{"id": at, "data": {"image": name}, "annotations": annotations} for at, name in enumerate(names)]
    put("data/export.json", json.dumps(rows))


def write_table(names):
    table("boxes.csv", HEADER, [(name, "red", *BOX) for name in names])


def lay_out(write, orientations=(1,)):
    names = [f"p{number}.jpg" for number in range(12)]
    for number, name in enumerate(names):
        put(f"data/{name}", photo(number, orientations[number % len(orientations)]))
    write(names)
    return names


@pytest.mark.parametrize(
    "write", [write_coco, write_voc, write_yolo, write_labelme, write_cvat, write_label_studio, write_table]
)
def test_each_format_is_found_and_its_boxes_lie_on_the_upright_objects(write):
    lay_out(write, list(TO_STORED))
    result, contents = stored(image_size=[64, 96], eval_share=0.5)
    assert (result["task"], result["classes"], len(contents)) == ("detection", ["red"], 12)
    for pixels, boxes, names in contents.values():
        assert (painted(pixels, "red"), names) == (list(BOX), ["red"])
        assert boxes[0] == pytest.approx(BOX, abs=1e-3)


@pytest.mark.parametrize("fit", ["pad", "crop", "stretch"])
@pytest.mark.parametrize("size", [[128, 128], [50, 211]])
def test_boxes_follow_the_image_into_its_stored_size(fit, size):
    lay_out(write_table)
    _, contents = stored(image_size=size, fit=fit, eval_share=0.5)
    pixels, boxes, _ = contents["p0.jpg"]
    assert boxes[0].clip(0, size[::-1] * 2) == pytest.approx(painted(pixels, "red"), abs=1.6)


@pytest.mark.parametrize("fit", ["pad", "crop", "stretch"])
@pytest.mark.parametrize("size", [(64, 96), (97, 33), (1, 500), (333, 334)])
def test_the_served_model_places_an_image_as_conversion_does(fit, size):
    in_graph = image_ops.frame(tf.constant(size), (48, 80, 3), fit)
    assert tuple(in_graph.numpy()) == fitting.frame(size, (48, 80, 3), fit)


def with_faults(names):
    rows = [(name, "red", *BOX) for name in names[1:]] + [(names[0], "", "", "", "", "")]
    rows += [(names[1], "red", 5, 5, 5, 20), (names[2], "red", 20, 30, 4, 10), (names[3], "red", 80, 50, 120, 70)]
    rows += [(names[4], "red", 100, 5, 120, 20), (names[5], "ghost", 9, 9, 9, 9)]
    table("boxes.csv", HEADER, rows)


def test_faulty_boxes_are_counted_and_named_and_an_image_without_boxes_is_background():
    lay_out(with_faults)
    result, contents = stored(image_size=[64, 96], eval_share=0.5)
    extra = {source: boxes[1:].round().tolist() for source, (_, boxes, _) in contents.items() if len(boxes) > 1}
    assert extra == {"p2.jpg": [[4, 10, 20, 30]], "p3.jpg": [[80, 50, 96, 64]]}
    assert (result["classes"], contents["p0.jpg"][2]) == (["red"], [])
    records = Records.open(Path("out").resolve())
    assert tasks.restore(records.description).spec.target.review(records)[:4] == [
        "2 boxes are no more than a pixel wide or high, and are left out: in p1.jpg, p5.jpg.",
        "1 box is reversed, and is read from the other corner: in p2.jpg.",
        "1 box is outside the image, and is left out: in p4.jpg.",
        "1 box is partly outside the image, and is cut at its edge: in p3.jpg.",
    ]


def test_an_image_whose_only_box_is_faulty_is_no_background():
    lay_out(
        lambda names: table(
            "boxes.csv", HEADER, [(name, "red", *BOX) for name in names[1:]] + [(names[0], "red", 5, 5, 5, 9)]
        )
    )
    stored(image_size=[64, 96], eval_share=0.5)
    examples = Records.open(Path("out").resolve()).everything
    objects = target.objects_in(examples.where(examples.column("source") == "p0.jpg").read()[0])
    assert (objects.boxes.tolist(), objects.is_crowd.tolist()) == ([[0, 0, 96, 64]], [True])


def test_under_a_fixed_camera_only_an_image_with_the_same_objects_is_a_leak():
    places = {f"train/{at}": (20 + 30 * (at % 7), 20 + 40 * (at // 7)) for at in range(21)}
    places |= {"test/copy": places["train/3"], "test/other": (35, 200), "test/another": (155, 170)}
    rows = []
    for name, (left, top) in places.items():
        pixels = making.scene(0, (256, 256)).copy()
        pixels[top : top + 6, left : left + 6] = TINTS["red"]
        put(f"data/{name}.jpg", making.encoded(pixels, "JPEG", quality=70 if "test" in name else 95))
        rows.append((f"{name}.jpg", "red", left, top, left + 6, top + 6))
    table("boxes.csv", HEADER, rows)
    assert [(leak["train"], leak["eval"]) for leak in tfmill.check("data")["leaks"]] == [
        ("train/3.jpg", "test/copy.jpg")
    ]
    stored()
    records = Records.open(Path("out").resolve())
    spec = tasks.restore(records.description).spec
    held_out = records.split(records.gate_split)
    is_known = Fingerprints.of(records.split("train"), spec).recognizes(held_out, spec)
    assert held_out.column("source")[is_known].tolist() == ["test/copy.jpg"]


def test_boxes_that_are_mostly_reversed_are_refused():
    lay_out(lambda names: table("boxes.csv", HEADER, [(name, "red", 30, 20, 24, 16) for name in names]))
    with pytest.raises(InputError, match="Of 12 boxes, 12 are reversed"):
        tfmill.run("data", workdir="work", settings={"data.eval_share": 0.5})


def test_a_dropped_class_becomes_background_and_two_classes_can_be_joined():
    making_boxes.boxed()
    _, both = stored()
    result, dropped = stored(out="dropped", drop="red", rename={"blue": "block"})
    assert (result["classes"], dropped.keys()) == (["block"], both.keys())
    assert [len(names) for *_, names in dropped.values()] == [names.count("blue") for *_, names in both.values()]
    _, joined = stored(out="joined", rename={"blue": "red"})
    assert [names for *_, names in joined.values()] == [["red"] * len(names) for *_, names in both.values()]


def test_its_own_records_can_be_read_again_and_give_batches():
    making_boxes.boxed()
    _, first = stored(image_size=64)
    _, second = stored("out", "again", image_size=64)
    assert sorted((boxes.round(3).tolist(), names) for _, boxes, names in second.values()) == sorted(
        (boxes.round(3).tolist(), names) for _, boxes, names in first.values()
    )
    assert sum(tfmill.inspect("out")["classes"].values()) == sum(len(names) for *_, names in first.values())
    pixels, boxes = next(iter(tfmill.dataset("out", "train", batch_size=60)))
    assert (pixels.shape, boxes.shape) == ((60, 64, 64, 3), (60, 3, 6))
    assert np.bincount((boxes.numpy()[..., 4] >= 0).sum(1)).tolist() == [15] * 4


@pytest.mark.parametrize(
    ("size", "sides_by_class", "expected"),
    [
        ((3000, 4000), [1500], (304, 400)),
        ((480, 640), [100, 35], (384, 512)),
        ((1920, 2560), [100, 35], (1536, 2048)),
        ((3000, 4000), [12], (3008, 4000)),
        ((6000, 8000), [12], (3072, 4096)),
        ((200, 200), [60], (256, 256)),
        ((200, 200), [6], (400, 400)),
    ],
)
def test_the_smallest_class_chooses_the_stored_size(size, sides_by_class, expected):
    areas = [[side**2 / np.prod(size)] * 10 for side in sides_by_class]
    stray_speck = [1e-7]
    assert sizing.stored_size(size, [*areas, stray_speck]) == expected
