"""COCO files give their own classes and splits, wherever the tool that wrote them put the images."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image

from tests.data.formats.drawn.helpers import answers, by_source, classes_in, planned, reasons, sample_of, scanned
from tests.data.formats.helpers import blob
from tests.making import converted, encoded, numbered, photos, put, table
from tfmill import InputError
from tfmill.base.questions import Ambiguous
from tfmill.data.formats import boxes
from tfmill.data.formats.drawn.coco import Coco

TRIANGLE = {"segmentation": [[0, 0, 12, 0, 0, 12]], "bbox": [0, 0, 12, 12]}
BOX = {"segmentation": [], "bbox": [8, 8, 8, 4]}
CATEGORIES = [{"id": 0, "name": "damage"}, {"id": 7, "name": "rust"}, {"id": 3, "name": "dent"}]


def coco(file, names, objects=({"category_id": 7, **TRIANGLE},), size=(16, 16), **more):
    """Writes a file in which each image has the same objects, or those that `objects(number)` gives."""
    images = [{"id": at, "file_name": name, "width": size[0], "height": size[1]} for at, name in enumerate(names)]
    of_image = objects if callable(objects) else lambda _: objects
    annotations = [{"image_id": at, **one} for at in range(len(names)) for one in of_image(at)]
    document = {"images": images, "annotations": annotations, "categories": CATEGORIES} | more
    return put(f"data/{file}", json.dumps(document))


NAMES = numbered("{}.jpg", 3)
LAYOUTS = {  # for each split: the annotation file, the images' folder, and what stands before their names
    "coco": ("annotations/instances_{}2017.json", "{}2017", ""),
    "cvat": ("annotations/instances_{}.json", "images/{}", ""),
    "roboflow": ("{}/_annotations.coco.json", "{}", ""),
    "fiftyone": ("{}/labels.json", "{}/data", ""),
    "label-studio": ("{}/result.json", "{}/images", "images\\"),
    "another-machine": ("{}.json", "{}", "C:\\Users\\me\\photos\\"),
}


def lay_out(layout):
    file, folder, prefix = LAYOUTS[layout]
    for split, category in (("train", 7), ("val", 3)):
        photos(f"{folder.format(split)}/{name}" for name in NAMES)
        coco(file.format(split), [prefix + name for name in NAMES], [{"category_id": category, **TRIANGLE}])
    return file, folder


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_split_takes_its_own_images_though_their_names_repeat(layout):
    file, folder = lay_out(layout)
    Path(f"data/{folder.format('val')}/2.jpg").unlink()
    plan, scan = planned()
    train, val = folder.format("train"), folder.format("val")
    assert (plan.source, plan.task, plan.left_out) == ("coco", "segmentation", [])
    assert scan.classes == ["background", "rust", "dent"]
    assert by_source(scan, "split") == {f"{train}/{name}": "train" for name in NAMES} | {
        f"{val}/{name}": "eval" for name in NAMES[:2]
    }
    assert [reason for _, reason in scan.skipped] == [f"no such file ({file.format('val')})"]
    assert classes_in(scan, f"{val}/0.jpg")[[2, 12], [2, 12]].tolist() == ["dent", "background"]
    assert list(by_source(planned(f"data/{file.format('val')}")[1], "split").values()) == ["", ""]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_split_whose_images_are_gone_takes_no_others(layout):
    _, folder = lay_out(layout)
    for name in NAMES:
        Path(f"data/{folder.format('val')}/{name}").unlink()
    with pytest.raises(InputError, match="none of its images is here"):
        planned()


def test_a_split_whose_file_is_cut_short_is_not_passed_over():
    lay_out("coco")
    put("data/annotations/instances_val2017.json", '{"info": {')
    with pytest.raises(InputError, match=r"instances_val2017\.json is not valid JSON"):
        planned()


def test_exports_side_by_side_keep_to_their_own_images():
    for batch in ("may", "june"):
        photos(f"{batch}/images/{name}" for name in NAMES)
        coco(f"{batch}/annotations/instances_default.json", NAMES)
    assert len(planned()[1].items) == 6
    shutil.rmtree("data/june/images")
    assert "none of its images is here" in reasons(planned()[0])["june/annotations/instances_default.json"]


def test_two_files_may_divide_one_folder_and_a_file_of_all_is_left_out():
    names = [Path(name).name for name in photos(numbered("train/{}.jpg", 5))]
    coco("train.json", names[:3]), coco("val.json", names[3:]), coco("all.json", names)
    plan, scan = planned()
    assert sorted(by_source(scan, "split").values()) == ["eval"] * 2 + ["train"] * 3
    assert list(reasons(plan)) == ["all.json"]


def test_an_image_in_two_splits_is_refused():
    photos(f"images/{name}" for name in NAMES)
    coco("train.json", NAMES), coco("val.json", NAMES[:1])
    with pytest.raises(InputError, match=r"images/0\.jpg is listed twice, in different splits"):
        planned()


def test_two_folders_of_the_same_names_are_asked_about():
    photos(f"{folder}/{name}" for folder in ("rgb", "thermal") for name in NAMES)
    coco("a.json", NAMES)
    with pytest.raises(Ambiguous) as error:
        planned()
    assert [planned(**answer)[1].items[0].source for answer in answers(error)] == ["rgb/0.jpg", "thermal/0.jpg"]


def test_captions_keypoints_and_a_withheld_test_set_are_left_out():
    lay_out("coco")
    photos(f"test2017/{name}" for name in NAMES)
    coco("annotations/captions_train2017.json", NAMES, [{"caption": "a pipe"}])
    coco("annotations/person_keypoints_train2017.json", NAMES, [{"category_id": 0, **TRIANGLE}])
    coco("annotations/image_info_test2017.json", NAMES, [])
    plan, scan = planned()
    assert {item.split for item in scan.items} == {"train", "eval"}
    assert "has no annotations" in reasons(plan)["test2017/"]
    assert "captions" in reasons(plan)["annotations/captions_train2017.json"]
    assert "damage" not in scan.classes
    with pytest.raises(InputError, match="holds captions"):
        planned("data/annotations/captions_train2017.json")


def test_small_objects_lie_on_large_ones_and_crowds_have_their_class():
    crowd = {"category_id": 7, "iscrowd": 1, "segmentation": {"size": [16, 16], "counts": [0, 16 * 14, 32]}}
    coco("a.json", photos(NAMES), lambda at: [{"category_id": 3, **TRIANGLE}, crowd] if at else [])
    _, scan = planned()
    assert classes_in(scan, "1.jpg")[[2, 15, 2], [2, 13, 14]].tolist() == ["dent", "rust", "background"]
    assert set(classes_in(scan, "0.jpg").ravel()) == {"background"}
    found = boxes.unpacked(by_source(scanned(Coco(), task="tagging"))["1.jpg"])
    assert found == [boxes.Box("rust", 0, 0, 0.875, 1, is_crowd=True), boxes.Box("dent", 0, 0, 0.75, 0.75)]


@pytest.mark.parametrize("segmentation", [[], None, [[8, 8, 16, 8, 16, 12, 8, 12]]])
def test_boxes_are_for_detection_also_where_polygons_repeat_them(segmentation):
    coco("a.json", photos(NAMES), [{"category_id": 3, **BOX, "segmentation": segmentation}])
    assert boxes.unpacked(scanned(Coco()).items[0].label) == [boxes.Box("dent", 0.5, 0.5, 1, 0.75)]
    assert planned()[0].task == "detection"


def test_objects_with_only_a_box_are_asked_about_and_then_ignored():
    coco("a.json", photos(NAMES), [{"category_id": 7, **TRIANGLE}, {"category_id": 3, **BOX}])
    with pytest.raises(Ambiguous) as error:
        planned()
    (_, masks), (_, boxed) = (planned(**answer) for answer in answers(error))
    assert classes_in(masks, "0.jpg")[[2, 10, 14], [2, 12, 12]].tolist() == ["rust", "", "background"]
    assert "3 objects have a box and no outline (dent)" in masks.notes[0]
    assert sorted(box.label for box in boxes.unpacked(boxed.items[0].label)) == ["dent", "rust"]


def test_annotations_without_places_are_classes_or_tags():
    coco("a.json", photos(NAMES), lambda at: [[{"category_id": 7}], [{"category_id": 3}], []][at])
    plan, scan = planned()
    assert by_source(scan) == {"0.jpg": "rust", "1.jpg": "dent"}
    assert reasons(plan) == {"2.jpg": "no class is marked for it"}
    coco("a.json", NAMES, lambda at: [{"category_id": 7}, {"category_id": 3}][:at])
    assert by_source(planned()[1]) == {"0.jpg": "[]", "1.jpg": '["rust"]', "2.jpg": '["dent", "rust"]'}


def test_a_recipe_that_reads_coco_as_a_table_still_works():
    coco("a.json", photos(NAMES), lambda at: [{"category_id": (7, 3)[at % 2]}])
    _, scan = planned(format="csv", task="classification", input="file", label="label")
    assert (list(by_source(scan).values()), scan.notes) == (["rust", "dent", "rust"], [])


def test_a_table_beside_boxes_gives_the_classes_that_are_asked_for():
    names = photos(numbered("p{}.jpg", 3))
    coco("a.json", names, [{"category_id": 3, **BOX}])
    table("labels.csv", "file,label", zip(names, "aba", strict=True))
    assert list(by_source(planned(task="classification")[1]).values()) == list("aba")


def test_mask_files_count_beside_boxes_and_not_beside_outlines():
    names = numbered("p{}.png", 8)
    photos((f"images/{name}" for name in names), size=(48, 48))
    for seed, name in enumerate(names):
        put(f"data/masks/{name}", encoded(blob(seed) * np.uint8(255)))
    for shape, source in ((BOX, "masks"), (TRIANGLE, "coco")):
        coco("a.json", names, [{"category_id": 3, **shape}], size=(48, 48))
        assert planned()[0].source == source


def turned_photos(orientations):
    """Photos of 32x16 stored pixels, white in the top left 8x8 of those."""
    pixels = np.zeros((16, 32), np.uint8)
    pixels[:8, :8] = 255
    Path("data").mkdir()
    for orientation in orientations:
        exif = Image.Exif()
        exif[ExifTags.Base.Orientation] = orientation
        Image.fromarray(pixels).save(f"data/{orientation}.png", exif=exif)
    return [f"{orientation}.png" for orientation in orientations]


def assert_aligned(scan):
    for item in scan.items:
        sample = sample_of(scan, item.source)
        assert np.array_equal(sample.mask != 0, sample.values[..., 0] > 0)


def test_an_upside_down_photo_follows_those_whose_size_shows_that_exif_was_ignored():
    square = {"category_id": 7, "segmentation": [[0, 0, 8, 0, 8, 8, 0, 8]]}
    coco("a.json", turned_photos([1, 3, 6]), [square], size=(32, 16))
    assert_aligned(planned()[1])
    coco("a.json", ["1.png", "3.png", "6.png"], [{"category_id": 7, "bbox": [0, 0, 8, 8]}], size=(32, 16))
    found = [boxes.unpacked(item.label)[0][1:5] for item in scanned(Coco()).items]
    assert found == [(0, 0, 0.25, 0.5), (0.75, 0.5, 1, 1), (0.5, 0, 1, 0.25)]


def test_label_studio_states_the_stored_size_for_polygons_on_the_upright_photo():
    top_right = {"category_id": 7, "segmentation": [[16, 0, 32, 0, 32, 4, 16, 4]]}
    coco("result.json", turned_photos([6]), [top_right], size=(32, 16), info={"contributor": "Label Studio"})
    assert_aligned(planned()[1])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_by_windows_reads_the_same(encoding):
    file = Path(coco("a.JSON", [name.upper() for name in photos(NAMES)]))
    clean = planned()[1].items
    file.write_bytes(json.dumps(json.loads(file.read_text()), indent=1).replace("\n", "\r\n").encode(encoding))
    assert planned()[1].items == clean


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"bbox": [0, 0, 12, 12]', '"bbox": [0, 0, 12]', r"a\.json is damaged at annotations\[0\]\.bbox"),
        ("[[0, 0, 12", "[[0, NaN, 12", r"annotations\[0\]\.segmentation\[0\]\[1\]: .*finite"),
        ('"id": 1,', '"id": 0,', "gives the id 0 to two images"),
        ('"dent"}]}', '"de', "a.json is not valid JSON"),
    ],
)
def test_a_damaged_file_is_refused_with_the_place(old, new, message):
    file = Path(coco("a.json", photos(NAMES)))
    file.write_text(file.read_text().replace(old, new))
    with pytest.raises(InputError, match=message):
        planned()


def test_annotations_of_unknown_images_and_categories_are_reported():
    strays = [{"category_id": 9, **TRIANGLE}, {"category_id": 7, "image_id": 99, **TRIANGLE}]
    coco("a.json", photos(NAMES), lambda at: [{"category_id": 7, **TRIANGLE}] if at else strays)
    plan, scan = planned()
    assert scan.skipped == [("0.jpg", "annotations[0] has the category_id 9, which is not in categories (a.json)")]
    assert reasons(plan) == {"a.json": "1 annotation has an image_id that is not in images"}


def test_an_archive_converts_to_records_with_masks():
    lay_out("roboflow")
    summary, by_split = converted(shutil.make_archive("export", "zip", ".", "data"))
    assert summary["classes"] == ["background", "rust", "dent"]
    assert [set(by_split[split][0]["label"]) for split in ("train", "eval")] == [{0, 1}, {0, 2}]


def test_labelme_files_beside_their_conversion_are_not_taken_for_damaged_coco_files():
    for split in ("train", "val"):
        photos([f"{split}/1.jpg"], size=(16, 16))
        put(f"data/{split}/1.json", json.dumps({"shapes": [], "imagePath": "1.jpg"}))
        coco(f"{split}.json", ["1.jpg"])
    assert by_source(planned()[1], "split") == {"train/1.jpg": "train", "val/1.jpg": "eval"}


def test_copies_of_the_splits_files_are_read_once_and_must_agree():
    for split in ("train", "val"):
        photos([f"{split}/1.jpg"], size=(16, 16))
        coco(f"{split}/_annotations.coco.json", ["1.jpg"])
        coco(f"annotations/{split}.json", ["1.jpg"])
    assert [item.split for item in planned()[1].items] == ["train", "eval"]
    coco("annotations/val.json", ["1.jpg"], [{"category_id": 3, **TRIANGLE}])
    with pytest.raises(InputError, match=r"val/1\.jpg is listed twice, with different annotations"):
        planned()
