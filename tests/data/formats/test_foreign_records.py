"""TFRecords as other programs write them."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import tfmill
from tests.estimators import classifier_spec
from tests.making import by_source, contents, converted, encoded, left_out, noise, pairs, put, read, scene
from tfmill import InputError
from tfmill.data.records.convert import Conversion
from tfmill.io import tfrecord


def write(row, name="all.tfrecord", count=6):
    def feature(value):
        values = value if isinstance(value, list) else [value]
        kind = {bytes: "bytes_list", int: "int64_list", float: "float_list"}[type(values[0])]
        return {kind: {"value": values}}

    each = (tf.train.Example(features={"feature": {k: feature(v) for k, v in row(n).items()}}) for n in range(count))
    put(f"data/{name}", b"".join(tfrecord.frame(example.SerializeToString()) for example in each))


def png(n):
    return encoded(scene(n))


def labels(**settings):
    found = read(**settings)[1]
    return [found[source] for source in sorted(found)]


@pytest.mark.parametrize(
    "label",
    [
        lambda n: n,
        lambda n: float(n),
        *(lambda n, dtype=dtype: np.array(n, dtype).tobytes() for dtype in ("u1", "<i4", "<i8", ">i4", "<f4", "<f8")),
        *(lambda n, dtype=dtype: np.eye(8, dtype=dtype)[n].tobytes() for dtype in ("u1", "<i8", "<f4", "<f8")),
        lambda n: np.eye(100)[n].tobytes(),
        lambda n: np.eye(100)[n].tolist(),
        lambda n: np.eye(3, dtype=int)[n].tolist(),
    ],
)
def test_a_label_may_be_a_number_raw_bytes_or_one_hot(label):
    write(lambda n: {"image": noise(n, (8, 8)).tobytes(), "label": label(n % 3)})
    assert labels(shape=[8, 8]) == list("012012")


def test_features_of_any_name_are_found_or_asked_for():
    write(lambda n: {"train/photo": png(n), "train/kind": n % 2, "train/width": 24})
    assert labels() == list("010101")
    write(lambda n: {"left": png(n), "right": png(9), "kind": n % 2, "site": n % 3})
    for settings, message in (
        ({}, "data.input"),
        ({"input": "lef"}, "Did you mean left"),
        ({"input": "left"}, "data.label"),
    ):
        with pytest.raises(InputError, match=message):
            converted("data", **settings)
    assert labels(input="left", label="site") == list("012012")


def test_records_without_a_label_are_left_out():
    write(lambda n: {"image": png(n), "label": n % 3 - 1}, "set-train.tfrecord-00000-of-00001")
    write(lambda n: {"image": png(n)}, "set-test.tfrecord-00000-of-00001")
    summary, _ = converted("data", eval_share=0.001, minus_one="unknown")
    assert summary["classes"] == ["0", "1"]
    assert summary["examples"] == {"train": 4}
    assert left_out(summary) == {"set-train.tfrecord-00000-of-00001": 0, "set-test.tfrecord-00000-of-00001": 1}
    assert "2 records have no label" in summary["warnings"][0]


@pytest.mark.parametrize(
    ("name", "content", "first"),
    [
        ("labels.txt", "rose\ndaisy\n", 0),
        ("labels.txt", "1:daisy\n0:rose\n", 0),
        ("label.labels.txt", "rose\ndaisy", 1),
    ],
)
def test_a_file_beside_the_shards_names_the_classes(name, content, first):
    write(lambda n: {"image": png(n), "label": first + n % 2})
    put(f"data/{name}", content)
    summary, found, _ = read()
    assert summary["classes"] == ["rose", "daisy"]
    assert found["all.tfrecord#1"] == "daisy"
    assert summary["left_out"] == []
    write(lambda n: {"image": png(n), "label": n})
    with pytest.raises(InputError, match="none for id 2"):
        converted("data")


def test_two_ids_that_share_a_name_stay_two_classes():
    write(
        lambda n: {
            "image/encoded": png(n),
            "image/class/label": n % 3,
            "image/class/text": (b"crane", b"crane", b"heron")[n % 3],
        }
    )
    assert labels()[:3] == ["crane (0)", "crane (1)", "heron"]


@pytest.mark.parametrize("index", ["all.tfrecord.idx", "all.idx", "all.tfrecord.index"])
def test_an_index_beside_the_shard_is_no_shard(index):
    write(lambda n: {"image": png(n), "label": n % 2})
    put(f"data/{index}", "0 900\n900 900\n")
    assert left_out(converted("data")[0]) == {index: 1}


@pytest.mark.parametrize(
    ("row", "settings"),
    [
        (lambda n: {"image": noise(n, (24, 24, 3)).tobytes(), "label": scene(n).tobytes()}, {"shape": [24, 24, 3]}),
        (
            lambda n: {
                "image": noise(n, (12, 12, 3)).tobytes(),
                "label": scene(n).tobytes(),
                "height": 12,
                "width": 12,
            },
            {"dtype": "uint8"},
        ),
        (lambda n: {"input": png(n + 9), "target": png(n)}, {}),
    ],
    ids=["raw", "enlarged", "encoded"],
)
def test_two_images_in_a_record_are_a_pair(row, settings):
    write(row)
    summary, found = converted("data", **settings)
    assert summary["task"] == "restoration"
    assert by_source(found)["all.tfrecord#4"]["label"] == scene(4).tobytes()


def test_our_own_pairs_can_be_read_again():
    first = converted(pairs("pairs", counts=(("train", 4), ("test", 2))), "first")[1]
    shutil.rmtree("pairs")
    summary, second = converted("first", "second")
    assert contents(second) == contents(first)
    assert summary["left_out"] == []


@pytest.mark.parametrize(
    ("others", "task"),
    [
        (lambda n: {"mask": encoded(scene(n)[..., 0] > 128)}, "segmentation"),
        (lambda n: {"label": encoded(np.eye(24, k=n, dtype=np.uint8))}, "segmentation"),
        (lambda n: {"label": [1, n % 2, 0]}, "tagging"),
        (lambda n: {"label": n / 7}, "regression"),
    ],
)
def test_records_may_hold_other_targets(others, task):
    write(lambda n: {"image": png(n), **others(n)}, count=24)
    summary, found = converted("data")
    assert summary["task"] == task
    assert len(by_source(found)) == 24
    assert task != "regression" or by_source(found)["all.tfrecord#1"]["label"] == np.float32(1 / 7)


def test_records_with_boxes_in_an_unknown_layout_are_refused():
    write(lambda n: {"image": png(n), "bboxes": [0.1, 0.1, 0.2, 0.2], "kinds": [1]})
    with pytest.raises(InputError, match="detection"):
        converted("data")


def test_a_model_that_knows_the_classes_by_id_goes_on_when_they_get_names():
    write(lambda n: {"image": png(n), "label": n % 2})
    put("data/labels.txt", "rose\ndaisy\n")
    served = classifier_spec((24, 24, 3), ("0", "1"))
    survey = Conversion(tfmill.load_recipe("data").data, serving=served).make_plan(Path("scratch").absolute())
    assert (survey.spec, "such as 0 for rose" in survey.scan.notes[0]) == (served, True)


def test_recorded_clips_are_held_to_the_limits():
    def clip(n):
        samples = np.random.default_rng(n).integers(-999, 999, 1000 * (301 if n == 0 else 1), np.int16)
        return {"audio": samples.tobytes(), "sample_rate": 999 if n == 1 else 1000, "transcript": b"word %d" % n}

    write(clip, count=12)
    long, slow = (entry["reason"] for entry in converted("data", max_skipped=0.5)[0]["skipped"])
    assert "limit of 300 seconds" in long
    assert slow == "its sample_rate is 999"


@pytest.mark.parametrize("key", ["centre_y", "label_id"])
def test_a_feature_that_only_has_a_usual_word_is_one_candidate_among_others(key):
    write(lambda n: {"image": png(n), key: n % 3, "kind": n % 2})
    with pytest.raises(InputError, match=rf"(?s)Which feature is the label.*data.label={key}"):
        converted("data")
