"""Data that is made for another task is known as such, and what only resembles it is not."""

import itertools
import json
from pathlib import Path

import numpy as np
import pytest

from tests.data.formats.helpers import blob, surveyed
from tests.data.formats.test_masks import answers
from tests.making import converted, encoded, left_out, noisy, numbered, photos, put, read, scene, sound, table
from tfmill import InputError
from tfmill.base.questions import Ambiguous
from tfmill.config.settings import Data
from tfmill.data.formats.annotations import task_for
from tfmill.data.formats.heuristics import label_types


@pytest.mark.parametrize("classes", [("cat", "dog"), ("mask", "no_mask"), ("low", "high"), ("blurry", "sharp")])
def test_classes_that_are_numbered_alike_stay_classes(classes):
    photos([name for label in classes for name in numbered(label + "/{}.png")], size=(24, 24))
    assert converted("data")[0]["classes"] == sorted(classes)


def test_classes_of_black_and_white_drawings_stay_classes():
    for number, name in itertools.product(range(12), ("circle", "masked")):
        put(f"data/{name}/{number}.png", encoded(blob(number + len(name) * ord(name[0]))))
    assert converted("data")[0]["classes"] == ["circle", "masked"]


def test_drawings_beside_photos_are_no_masks():
    for number, _ in enumerate(photos(numbered("photo/{}.png"), size=(48, 48))):
        put(f"data/drawing/{number}.png", encoded(~blob(number)))
    assert converted("data")[0]["classes"] == ["drawing", "photo"]


def test_a_folder_called_rgb_is_no_class_beside_files_of_the_same_names():
    photos([*numbered("rgb/{}.png"), *numbered("depth/{}.png")])
    with pytest.raises(InputError, match="pairs"):
        converted("data")


def test_copies_for_augmentation_and_across_splits_are_no_pairs():
    for number, split in itertools.product(range(12), ("train", "test")):
        put(f"data/{split}/{'ab'[number % 2]}/{number}.png", scene(number))
        put(f"data/{split}/{'ab'[number % 2]}/{number}_aug.png", noisy(scene(number), 0))
    assert converted("data")[0]["examples"] == {"train": 24, "eval": 24}


def test_clean_pages_of_two_colours_are_still_targets_to_restore():
    for number in range(8):
        page = np.where(blob(number), 0, 255).astype(np.uint8)
        put(f"data/target/{number}.png", page)
        put(f"data/input/{number}.png", noisy(page, number))
    assert converted("data")[0]["task"] == "restoration"


def paired(input_name, target):
    for number in range(10):
        put(f"data/{target.format(number)}", scene(number))
        put(f"data/{input_name.format(number)}", noisy(scene(number), number))


def assert_paired(input_name, **settings):
    summary, found = converted("data", **settings)
    targets = {record["source"]: record["label"] for split in found.values() for record in split}
    assert summary["task"] == "restoration"
    assert summary["left_out"] == []
    assert targets == {input_name.format(number): scene(number).tobytes() for number in range(10)}


@pytest.mark.parametrize(
    ("input_name", "target", "settings"),
    [
        ("smoke/{}.png", "air/{}.png", {"input": "smoke"}),
        ("train/rain/rain-{}.png", "train/no_rain/no_rain-{}.png", {"task": "restoration"}),
        ("night/{}.png", "gt/{}.png", {"task": "restoration"}),
        ("{}_before.png", "{}_after.png", {"input": "before", "label": "after"}),
    ],
)
def test_pairs_under_unknown_names_need_to_be_told_which_is_the_input(input_name, target, settings):
    paired(input_name, target)
    with pytest.raises(Ambiguous, match="pairs of images") as question:
        converted("data")
    read_as = [surveyed(**answers(reading)).scan for reading in question.value.readings]
    inputs = [{item.source for item in scan.items} for scan in read_as if scan.annotation == "image"]
    assert sorted(map(sorted, inputs)) == sorted(numbered(name, 10) for name in (input_name, target))
    assert [scan.annotation for scan in read_as[2:]] == (["class"] if "/" in target else [])
    assert_paired(input_name, **settings)


@pytest.mark.parametrize("settings", [{}, {"input": "smoke"}])
def test_restoration_from_a_single_folder_asks_which_images_are_the_inputs(settings):
    photos(numbered("smoke/{}.png", 4))
    with pytest.raises(InputError, match=r"Which images.*data.input"):
        converted("data", task="restoration", **settings)


def test_pairs_whose_direction_is_unknown_are_not_guessed_at():
    paired("smoke/{}.png", "air/{}.png")
    with pytest.raises(InputError, match=r"Which images.*air, smoke.*data.input"):
        converted("data", task="restoration")
    assert converted("data", task="classification")[0]["classes"] == ["air", "smoke"]


@pytest.mark.parametrize(
    ("input_name", "target"),
    [
        ("img_{}_SRF_2_LR.png", "img_{}_SRF_2_HR.png"),
        ("scene{}/NOISY_SRGB_010.PNG", "scene{}/GT_SRGB_010.PNG"),
        ("noisy_{}.png", "clean_{}.png"),
        ("{}.png", "{}-target.png"),
    ],
)
def test_input_and_target_may_share_a_folder(input_name, target):
    paired(input_name, target)
    assert_paired(input_name)


@pytest.mark.parametrize("header", ["input,target", "clean,noisy"])
def test_a_table_may_list_the_pairs(header):
    paired("a/{}.png", "b/x{}.png")
    rows = zip(numbered("a/{}.png", 10), numbered("b/x{}.png", 10), strict=True)
    table("pairs.csv", header, (row[:: 1 if header[0] == "i" else -1] for row in rows))
    assert_paired("a/{}.png")


EDGES = "<xmin>1</xmin><ymin>1</ymin><xmax>5</xmax><ymax>5</ymax>"


def voc(kind):
    return f"<annotation><object><name>{kind}</name><pose/><bndbox>{EDGES}</bndbox></object></annotation>"


def coco(names, **more):
    images = [{"id": at, "file_name": Path(name).name} for at, name in enumerate(names)]
    annotations = [{"image_id": at, "category_id": at % 2, **more} for at in range(len(names))]
    return json.dumps(
        {"images": images, "annotations": annotations, "categories": [{"id": 0, "name": "a"}, {"id": 1, "name": "b"}]}
    )


def cvat(names):
    images = "".join(f'<image name="{name}"><box label="a" xtl="1" ytl="2" xbr="3" ybr="4"/></image>' for name in names)
    return f"<annotations>{images}</annotations>"


RECTANGLE = {"label": "a", "shape_type": "rectangle", "points": [[1, 2], [3, 4]]}
BOXES = {
    "yolo": lambda names: [put(f"data/{name[:-4]}.txt", "0 0.5 0.5 0.1 0.1\n1 0.2 0.2 0.1 0.1\n") for name in names],
    "voc": lambda names: [put(f"data/Annotations/{Path(name).stem}.xml", voc("car")) for name in names],
    "cvat": lambda names: put("data/all.xml", cvat(names)),
    "labelme": lambda names: [put(f"data/{name[:-4]}.json", json.dumps({"shapes": [RECTANGLE]})) for name in names],
    "coco": lambda names: put("data/annotations/instances.json", coco(names, bbox=[1, 2, 3, 4])),
    "create-ml": lambda names: put(
        "data/a.json",
        json.dumps(
            [
                {
                    "image": n,
                    "annotations": [{"label": "a", "coordinates": dict.fromkeys(("x", "y", "width", "height"), 4)}] * 2,
                }
                for n in names
            ]
        ),
    ),
    "csv": lambda names: table("a.csv", "filename,class,xmin,ymin,xmax,ymax", ((n, "car", 1, 2, 3, 4) for n in names)),
    "headerless": lambda names: table("a.csv", "", ((name, 1, 2, 3, k, "car") for name in names for k in (4, 5))),
    "jsonl": lambda names: table(
        "metadata.jsonl", "", ([json.dumps({"file_name": n, "objects": {"bbox": [[1, 2, 3, 4]]}})] for n in names)
    ),
}


@pytest.mark.parametrize("kind", BOXES)
def test_boxes_are_read_for_detection(kind):
    BOXES[kind](photos([*numbered("cam1/a{}.jpg", 6), *numbered("cam2/b{}.jpg", 6)]))
    assert surveyed().plan.task == "detection"


def test_boxes_that_only_repeat_the_class_folders_are_left_out():
    for name in photos([*numbered("pug/a{}.jpg", 6), *numbered("husky/b{}.jpg", 6)]):
        put(f"data/{name[:-4]}.xml", voc(Path(name).parent.name))
    summary, _ = converted("data")
    assert summary["classes"] == ["husky", "pug"]
    assert sum(left_out(summary).values()) == 12


def test_coco_without_boxes_is_a_table_of_labels():
    names = photos(numbered("img/{}.jpg", 4))
    put("data/train.json", coco(names))
    assert read()[1] == dict(zip(names, "abab", strict=True))


def task_of(values, title="label"):
    try:
        return task_for(label_types.annotation_of(list(map(str, values)), title, "The column"), Data(), "data")
    except Ambiguous as error:
        return "either" if "regression" in str(error) else "no classes"


RANDOM = np.random.default_rng(0)
CROPS = [
    f"{crop} {state}" for crop in ("tomato", "potato", "apple") for state in ("healthy", "early blight", "late blight")
]


@pytest.mark.parametrize(
    ("values", "title", "task"),
    [
        (["cat", "dog", "cat dog"] * 9, "label", "tagging"),
        (["a|b", "b|c", "c|d", "a"] * 9, "label", "tagging"),
        (["rust, scab", "rust", "scab"] * 9, "class", "tagging"),
        (["['sea', 'sky']", "['sky', 'tree']"] * 9, "label", "tagging"),
        ([" ".join(tags) for tags in itertools.combinations("abcde", 2)], "label", "tagging"),
        (["0 3", "3", "0", "1 3", "1"] * 9, "Target", "tagging"),
        (["sea lion", "lion", "polar bear", "brown bear", "bear"] * 9, "label", "classification"),
        (["3+3", "3+4", "4+3", "4+4"] * 9, "score", "classification"),
        ([f"{n}%" for n in range(41)] * 9, "coverage", "regression"),
        (["16 0", "7 1 2 0", "5", "1"] * 9, "Target", "tagging"),
        (CROPS * 9, "label", "classification"),
        (["tench, Tinca tinca", "goldfish, Carassius auratus"] * 9, "label", "classification"),
        (["T-shirt/top", "Ankle boot", "Coat"] * 9, "label", "classification"),
        (["animal|cat", "animal|dog", "plant|oak"] * 9, "label", "classification"),
        (RANDOM.uniform(1, 90, 30).round(2), "label", "regression"),
        ([f"{n},5" for n in range(30)], "y", "regression"),
        ([f"{n}.2 kg" for n in range(30)], "", "regression"),
        (RANDOM.integers(1, 90, 900), "age", "regression"),
        (RANDOM.integers(100, 5000, 200), "target", "either"),
        (RANDOM.integers(150, 200, 900), "Gewicht", "either"),
        (list(range(200)) * 2, "label", "classification"),
        (list(range(1, 38)) * 9, "breed", "classification"),
        ([0.5, 1.5, 2.5] * 9, "grade", "classification"),
        (list(range(10_000, 90_000, 2000)) * 12, "article", "either"),
        (list(range(1, 101)) * 4, "appeal", "either"),
        (list(range(1, 101)) * 4, "", "classification"),
        ([*range(1, 100), 105, 110] * 4, "", "either"),
        ([n / 2 for n in range(2, 11)] * 9, "stars", "either"),
        ([f"plate{n}x" for n in range(30)], "label", "no classes"),
        ([" ".join(words) for words in itertools.permutations("abcd")], "caption", "no classes"),
        ([" ".join(words) for words in itertools.permutations("abcd")], "labels", "tagging"),
        (RANDOM.integers(100, 5000, 200), "class_id", "classification"),
        ([f"a photo of thing{n}" for n in range(30)], "text", "no classes"),
    ],
)
def test_a_columns_values_tell_its_task(values, title, task):
    assert task_of(values, title) == task


@pytest.mark.parametrize(
    ("header", "cells", "task"),
    [
        ("image,weight", lambda n: [n * 1.37], "regression"),
        ("image,labels", lambda n: [("a", "b", "a b")[n % 3]], "tagging"),
        ("image,a,b,c", lambda n: [n % 2, n // 2 % 2, 1], "tagging"),
    ],
)
def test_a_table_for_another_task_is_read_so_unless_the_recipe_overrules_that(header, cells, task):
    table("labels.csv", header, ((name, *cells(at)) for at, name in enumerate(photos(numbered("img/{}.png", 24)))))
    assert converted("data")[0]["task"] == task
    assert converted("data", task="classification", eval_share=0.001)[0]["task"] == "classification"


@pytest.mark.parametrize("header", ["filename,label", "filename,fold,category", ""])
def test_what_looks_like_audio_classes_may_be_transcribed(header):
    names = numbered("audio/{}.wav")
    for name in names:
        put(f"data/{name}", sound(np.zeros(8000)))
    fold = [1] if "fold" in header else []
    table("meta.csv", header, ((name, *fold, ("dog_bark", "siren")[at % 2]) for at, name in enumerate(names)))
    assert set(read(task="transcription")[1].values()) == {"dog_bark", "siren"}


@pytest.mark.parametrize(
    ("task", "message"),
    [
        ("segmentation", "Which images .* are the masks"),
        ("regression", "holds data for classification"),
        ("anomaly", "Which of a, b are those"),
        ("detection", "holds data for classification"),
        ("clasification", "Did you mean classification"),
        ("transcription", "holds data for classification"),
    ],
)
def test_a_task_that_cannot_be_had_is_refused(task, message):
    photos(["a/1.png", "b/2.png"])
    with pytest.raises(InputError, match=message):
        converted("data", task=task)
