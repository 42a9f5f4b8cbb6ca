from pathlib import Path

import pytest
import tensorflow as tf
from PIL import Image

from tests import making
from tests.data.formats.drawn.helpers import by_source, planned
from tests.making import put
from tfmill.data.formats import boxes
from tfmill.data.formats.boxes import Box

CAT = Box("cat", 0.125, 0.25, 0.5, 1.0)
LABEL_MAP = '# pets\nitem {\n  id: 2\n  name: \'dog\'\n}\nitem {\n  name: "/m/01"\n  id: 1\n  display_name: "cat"\n}\n'


def write(*records, orientation=1):
    def feature(values):
        if values and isinstance(values[0], bytes):
            return {"bytes_list": {"value": values}}
        return {"int64_list" if values and isinstance(values[0], int) else "float_list": {"value": values}}

    exif = Image.Exif()
    exif[274] = orientation
    Path("data").mkdir(exist_ok=True)
    with tf.io.TFRecordWriter("data/train.record") as writer:
        for number, record in enumerate(records):
            image = {"image/encoded": [making.encoded(making.noise(number, (16, 32, 3)), "JPEG", exif=exif)]}
            features = {key: feature(values) for key, values in (image | record).items()}
            writer.write(tf.train.Example(features={"feature": features}).SerializeToString())


def of_api(found=(CAT,), **others):
    edges = {
        f"bbox/{name}": [box.edges[at] for box in found] for at, name in enumerate(("xmin", "ymin", "xmax", "ymax"))
    }
    return {f"image/object/{key.replace('class_', 'class/')}": values for key, values in (edges | others).items()}


def read(**settings):
    plan, scan = planned(**settings)
    assert plan.task == "detection"
    return list(map(boxes.unpacked, by_source(scan).values()))


def test_records_of_the_object_detection_api_give_boxes_crowds_and_background():
    write(of_api([]), of_api([CAT, CAT], class_text=[b"cat", b"dog"], is_crowd=[0, 1]), of_api(class_text=[b"cat"]))
    assert read() == [[], [CAT, CAT._replace(label="dog", is_crowd=True)], [CAT]]
    assert planned(task="tagging")[0].task == "tagging"


def test_a_label_map_names_the_ids_and_orders_the_classes():
    write(of_api(class_label=[2]), of_api(class_label=[1]), of_api(class_label=[9]), of_api(class_label=[1, 1]))
    put("data/label_map.pbtxt", LABEL_MAP)
    assert read() == [[CAT._replace(label="dog")], [CAT]]
    _, scan = planned()
    assert scan.classes == ["cat", "dog"]
    assert [reason for _, reason in scan.skipped] == [
        "it has the class 9, which the list of names lacks",
        "it has 1 box, and 2 classes",
    ]


def test_tensorflow_datasets_puts_the_rows_first():
    write({"objects/bbox": [0.25, 0.125, 1.0, 0.5], "objects/label": [1]})
    put("data/objects-label.labels.txt", "ant\ncat\n")
    assert read() == [[CAT]]


@pytest.mark.parametrize(("size", "expected"), [((32, 16), Box("cat", 0.0, 0.125, 0.75, 0.5)), ((16, 32), CAT)])
def test_boxes_are_turned_with_a_photo_unless_its_upright_size_is_stated(size, expected):
    write(of_api(class_text=[b"cat"]) | {"image/width": [size[0]], "image/height": [size[1]]}, orientation=6)
    assert read() == [[expected]]


def test_a_class_beside_the_boxes_counts_unless_detection_is_asked_for():
    write(*(of_api(class_text=[b"cat"]) | {"image/class/text": [name]} for name in (b"indoors", b"outdoors")))
    assert planned()[0].task == "classification"
    assert read(task="detection") == [[CAT], [CAT]]
