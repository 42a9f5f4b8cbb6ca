"""Images in one folder per class."""

import os
import shutil
import tempfile
import unicodedata
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tfmill
from tests.making import by_source, class_folders, contents, converted, encoded, noise, put, snapshot
from tfmill import InputError


def tree(*names):
    for number, name in enumerate(names):
        put(f"data/{name}", noise(number))
    return "data"


def splits_of(found):
    return {record["source"]: split for split, records in found.items() for record in records}


def test_records_hold_the_pixels_the_label_and_the_source():
    summary, found = converted(tree("train/cat/a.png", "train/dog/b.png", "test/dog/c.png"))
    assert summary["classes"] == ["cat", "dog"]
    assert summary["examples"] == {"train": 2, "eval": 1}
    (record,) = found["eval"]
    assert record["source"] == "test/dog/c.png"
    assert record["label"] == 1
    assert record["class_name"] == "dog"
    assert (record["pixels"] == noise(2)).all()


@pytest.mark.parametrize(
    ("folders", "expected"),
    [
        (["Train", "VAL"], {"train": 1, "eval": 1}),
        (["training_set", "dev", "test_set"], {"train": 1, "eval": 1, "test": 1}),
        (["seg_train/seg_train", "seg_test/seg_test"], {"train": 1, "eval": 1}),
        (["wrap/train2017", "wrap/validation"], {"train": 1, "eval": 1}),
    ],
)
def test_split_folders_are_known_by_their_usual_names(folders, expected):
    summary, _ = converted(tree(*(f"{folder}/cat/a.png" for folder in folders)))
    assert summary["examples"] == expected
    assert summary["classes"] == ["cat"]


def test_a_folder_of_trains_is_a_class():
    assert converted(tree("train/a.png", "car/b.png"))[0]["classes"] == ["car", "train"]


def test_splits_may_lie_inside_the_classes():
    _, found = converted(tree("cat/train/a.png", "cat/test/b.png", "dog/train/c.png"))
    assert splits_of(found) == {"cat/train/a.png": "train", "cat/test/b.png": "eval", "dog/train/c.png": "train"}


def test_a_split_beside_classes_is_ambiguous():
    with pytest.raises(InputError, match="looks like a split"):
        converted(tree("train/steam/a.png", "car/b.png"))


def test_content_decides_the_format_not_the_name():
    for name, format in (("a.jpg", "PNG"), ("b.JPG", "BMP"), ("no-suffix", "PNG"), ("c.dat", "TIFF")):
        put(f"data/x/{name}", encoded(noise(0), format))
    put("data/y/d.png", noise(0))
    assert [r["image"] for r in by_source(converted("data")[1]).values()] == [noise(0).tobytes()] * 5


def test_ignored_files_change_nothing():
    data = class_folders("data", counts=[("", 5)])
    clean = converted(data)
    for name in (".ipynb_checkpoints/a.png", "__MACOSX/bars/._a.png", "bars/._a.jpg", "bars/.ipynb_checkpoints/b.png"):
        put(data / name, noise(1))
    for name in (".DS_Store", "bars/Thumbs.db", "README", "dots/README.txt", "dots/desktop.ini"):
        put(data / name, b"ignored")
    (data / "empty").mkdir()
    (data / "bars/loop").symlink_to(data.resolve())
    os.mkfifo(data / "bars/pipe.png")
    summary, found = converted(data)
    assert summary == clean[0]
    assert contents(found) == contents(clean[1])


def test_one_natural_order_serves_all_splits():
    summary, found = converted(tree("train/1/a.png", "train/10/a.png", "train/2/a.png", "val/1/a.png", "val/10/a.png"))
    assert summary["classes"] == ["1", "2", "10"]
    assert by_source(found)["val/10/a.png"]["label"] == 2


def test_a_class_only_in_val_is_an_error():
    with pytest.raises(InputError, match=r"class dogs is not in the training split.*Did you mean dog"):
        converted(tree("train/cat/a.png", "train/dog/a.png", "val/dogs/a.png"))


def test_letter_case_and_accents_do_not_make_a_new_class():
    decomposed = unicodedata.normalize("NFD", "café")
    summary, found = converted(tree("train/café/a.png", "train/猫 x/b.png", f"test/{decomposed.upper()}/c.png"))
    assert summary["classes"] == ["café", "猫 x"]
    assert found["eval"][0]["label"] == 0


def test_names_that_are_not_utf8_are_read():
    tree(os.fsdecode(b"caf\xe9/\xff.png"), "b/[a]*?.png")
    assert len(by_source(converted("data")[1])) == 2


def test_unreadable_files_are_counted_and_named_up_to_the_limit():
    data = class_folders("data", counts=[("", 10)])
    put(data / "bars/empty.jpg", b"")
    put(data / "dots/cut.jpg", encoded(noise(0, (64, 64, 3)), "JPEG")[:1900])
    (data / "dots/gone.png").symlink_to("nowhere")
    summary, _ = converted(data, max_skipped=0.1)
    assert [entry["path"] for entry in summary["skipped"]] == ["bars/empty.jpg", "dots/cut.jpg", "dots/gone.png"]
    assert sum(summary["examples"].values()) == 30
    before = snapshot("out")
    with pytest.raises(InputError, match=r"(?s)3 of 33 items.*bars/empty.jpg: the file is empty"):
        converted(data)
    assert snapshot("out") == before


def test_mixed_sizes_and_modes_come_to_one_shape():
    for name, size in (("a/1.png", (20, 30, 3)), ("a/2.png", (20, 30)), ("b/3.png", (200, 90, 4))):
        put(f"data/{name}", noise(0, size))
    assert {r["pixels"].shape for r in by_source(converted("data")[1]).values()} == {(20, 30, 3)}
    assert {r["pixels"].shape for r in by_source(converted("data", image_size=8, channels=1)[1]).values()} == {
        (8, 8, 1)
    }


def test_large_photos_shrink_and_keep_their_proportions():
    put("data/a/1.png", noise(0, (480, 640, 3)))
    put("data/b/1.png", noise(1, (480, 640, 3)))
    assert {r["pixels"].shape for r in by_source(converted("data")[1]).values()} == {(168, 224, 3)}


def test_shards_mix_the_classes():
    tree(*(f"train/{label}/{number}.png" for label in range(10) for number in range(100)), "test/0/a.png")
    labels = [record["label"] for record in converted("data")[1]["train"]]
    assert len(list(Path("out/train").iterdir())) > 1
    assert min(len(set(labels[at : at + 200])) for at in range(800)) == 10


@settings(max_examples=8)
@given(st.integers(0, 10**6), st.integers(1, 30))
def test_duplicates_stay_in_one_split_and_new_files_move_no_others(seed, added):
    with tempfile.TemporaryDirectory() as home:
        for number in range(40):
            put(f"{home}/d/{number % 2}/{number}.png", noise(seed + number))
        for number in range(10):
            put(f"{home}/d/{number % 2}/copy{number}.bmp", encoded(noise(seed + number), "BMP"))
        before = splits_of(converted(f"{home}/d", f"{home}/o", eval_share=0.5)[1])
        assert set(before.values()) == {"train", "eval"}
        assert all(before[f"{n % 2}/{n}.png"] == before[f"{n % 2}/copy{n}.bmp"] for n in range(10))
        for number in range(added):
            put(f"{home}/d/new/{number}.png", noise(seed + 100 + number))
        assert splits_of(converted(f"{home}/d", f"{home}/o", eval_share=0.5, image_size=4)[1]).items() >= before.items()


def test_too_many_classes_are_refused(monkeypatch):
    monkeypatch.setattr("tfmill.base.limits.CLASSES", 2)
    with pytest.raises(InputError, match="3 classes, and the limit is 2"):
        converted(tree("a/1.png", "b/1.png", "c/1.png"))


def test_convert_leaves_other_peoples_folders_alone():
    put("out/thesis.txt", "years of work")
    with pytest.raises(InputError, match="holds other files"):
        converted(tree("a/1.png", "b/1.png"))
    assert snapshot("out") == {"thesis.txt": b"years of work"}


def test_converting_again_replaces_the_records_even_inside_the_data():
    data = class_folders("data", counts=[("train", 2), ("val", 1), ("test", 1)])
    converted(data, "data/records")
    shutil.rmtree("data/val")
    assert {split: len(found) for split, found in converted(data, "data/records")[1].items()} == {"train": 6, "eval": 3}


def test_dataset_gives_every_example_once_in_a_new_order_each_epoch():
    _, found = converted(class_folders("data"))
    dataset = tfmill.dataset("out", "train", batch_size=50, seed=1)
    first, second = (
        [(p.tobytes(), n) for b in dataset.as_numpy_iterator() for p, n in zip(*b, strict=True)] for _ in "12"
    )
    assert len(dataset) == 3
    assert sorted(first) == sorted(second) == contents(found)["train"]
    assert first != second
    with pytest.raises(InputError, match="It has: train, eval"):
        tfmill.dataset("out", "holiday")
