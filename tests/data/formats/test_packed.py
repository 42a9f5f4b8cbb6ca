"""Parquet with embedded files, and WebDataset's shards."""

import io
import json
import tarfile
from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
import tifffile
from PIL import Image
from pyarrow import parquet

from tests.data.formats.helpers import blob
from tests.making import encoded, noise, photos, put, scene, sound
from tfmill import InputError
from tfmill.base.questions import Ambiguous
from tfmill.config.settings import Data
from tfmill.data.formats import boxes, detect, fetch
from tfmill.data.formats.packed import fields
from tfmill.data.formats.packed.parquet import Parquet
from tfmill.io import files

NAMES = {"names": ["zebra", "ant", "moth"], "_type": "ClassLabel"}


def planned(path="data", **settings):
    data = Data(str(path), **settings)
    scratch = Path("scratch").absolute()
    files.remove(scratch)
    return detect.plan(fetch.tree(data, scratch), data, scratch)


def labels(**settings):
    return [item.label for item in planned(**settings)[1].items]


def answers(**settings):
    """The plan and the scan of each reading that is offered."""
    with pytest.raises(Ambiguous) as asked:
        planned(**settings)
    chosen = ({key.removeprefix("data."): value for key, value in r.settings.items()} for r in asked.value.readings)
    return [planned(**settings | answer) for answer in chosen]


def decoded(scan, number):
    with files.Slices() as slices:
        return scan.reader(scan.items[number], slices)


def image(number):
    return {"bytes": encoded(noise(number)), "path": None}


def clip(number):
    return sound(np.full(800, number / 100))


def write(name, features=None, count=6, **columns):
    """Writes columns of values, or of functions of the row's number. Without audio, each row has an image."""
    columns = ({} if "audio" in columns else {"image": image}) | columns
    table = pa.table({key: list(map(row, range(count))) if callable(row) else row for key, row in columns.items()})
    if features:
        table = table.replace_schema_metadata({"huggingface": json.dumps({"info": {"features": features}})})
    parquet.write_table(table, put(f"data/{name}", b""), row_group_size=4)


def shard(name, members, mode="w"):
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode=mode) as archive:
        for member_name, value in members:
            content = value if isinstance(value, bytes) else str(value).encode()
            member = tarfile.TarInfo(member_name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return put(name, stream.getvalue())


def samples(count=6, prefix="s", **members):
    members = {"png": lambda number: encoded(noise(number))} | members
    return [(f"{prefix}{n}.{suffix}", make(n)) for n in range(count) for suffix, make in members.items() if make]


def test_parquet_gives_its_class_names_in_their_order_and_its_splits_without_the_unlabelled():
    features = {"image": {"_type": "Image"}, "label": NAMES, "site": NAMES}
    write("train-00000-of-00001-6a491abb.parquet", features, label=[0, 1, 2, -1, 1, 2], site=[1] * 6)
    write("validation-00000-of-00001-e63b5e0a.parquet", features, 2, label=[2, 0], site=[1, 2])
    write("test-00000-of-00001-dcccae87.parquet", features, 3, label=[-1] * 3, site=[1] * 3)
    write("extra-00000-of-00001.parquet", features, 1, label=[0], site=[1])
    plan, scan = planned()
    assert (plan.task, plan.source, scan.classes) == ("classification", "parquet", ["zebra", "ant", "moth"])
    assert [item.label for item in scan.items] == ["zebra", "ant", "moth", "ant", "moth", "moth", "zebra"]
    assert Counter(item.split for item in scan.items) == {"train": 5, "eval": 2}
    assert {entry["path"][:5]: entry["files"] for entry in plan.left_out} == {"extra": 1, "test-": 1, "train": 0}
    assert (scan.items[0].columns, scan.notes) == ((("site", "ant"),), [])
    assert np.array_equal(decoded(scan, 4).values, noise(5))


def test_each_shard_has_its_own_class_ids_and_two_ids_of_one_name_stay_two_classes():
    write("train/0000.parquet", {"label": NAMES | {"names": ["crane", "ant", "crane"]}}, 3, label=[0, 1, 2])
    write("test/0000.parquet", {"label": NAMES | {"names": ["ant"]}}, 1, label=[0])
    assert labels() == ["ant", "crane (0)", "ant", "crane (2)"]
    write("test/0000.parquet", {"label": NAMES}, 1, label=[3])
    with pytest.raises(InputError, match=r"is 3 for test/0000\.parquet#0, and only 3 classes"):
        planned()


@pytest.mark.parametrize("kind", ["Sequence", "List", "LargeList", None])
def test_lists_of_labels_are_tags_in_every_form_of_the_schema(kind):
    write("a.parquet", {"kinds": {"feature": NAMES, "_type": kind} if kind else [NAMES]}, 3, kinds=[[0, 2], [], [1]])
    assert labels() == ['["moth", "zebra"]', "[]", '["ant"]']


@pytest.mark.parametrize(
    ("values", "task", "expected"),
    [
        ([[0, 1, 1], [1, 0, 0]], "tagging", ['["1", "2"]', '["0"]']),
        ([[0.0, 1.0], [1.0, 0.0]], "classification", ["1", "0"]),
        ([["a, b"], ["c", "d"]], "tagging", ['["a, b"]', '["c", "d"]']),
        ([0.5, 1.25, 2.5, 3.75], "regression", ["0.5", "1.25", "2.5", "3.75"]),
        (["a", None, "NA", "b"], "classification", ["a", "b"]),
    ],
)
def test_undeclared_labels_are_read_by_their_values(values, task, expected):
    write("a.parquet", count=len(values), image=lambda number: encoded(noise(number)), label=values)
    plan, scan = planned()
    assert (plan.task, [item.label for item in scan.items]) == (task, expected)


def test_several_label_columns_are_asked_about_and_each_answer_works():
    write("a.parquet", count=4, id=[1, 2, 3, 4], old=[1, 0, 1, None], male=[True, True, False, False])
    assert [[item.label for item in scan.items] for _, scan in answers()] == [
        ["1", "0", "1"],
        ["True", "True", "False", "False"],
        ['["male", "old"]', '["male"]', '["old"]', '{"tags": [], "unknown": ["old"]}'],
    ]


def test_several_configs_are_asked_about():
    for config in ("en", "fr"):
        write(f"{config}/train-00000-of-00001.parquet", count=2, label=["a", config])
        write(f"{config}/test-00000-of-00001.parquet", count=1, label=["a"])
    assert [{item.label for item in scan.items} for _, scan in answers()] == [
        {"a", "en"},
        {"a", "fr"},
        {"a", "en", "fr"},
    ]


def test_a_column_or_a_partition_gives_the_split():
    write("split=train/label=a%20b/part-0.parquet", count=1)
    write("split=test/label=c/part-0.parquet", count=1)
    assert [(item.split, item.label) for item in planned()[1].items] == [("eval", "c"), ("train", "a b")]
    files.remove(Path("data"))
    write("train.parquet", count=2, label=["a", "b"], split=["val", "train"])
    assert [item.split for item in planned()[1].items] == ["eval", "train"]


@pytest.mark.parametrize(
    "audio",
    [lambda n: {"bytes": clip(n), "path": None}, lambda n: {"array": [n / 100] * 800, "sampling_rate": 8000}],
    ids=["file", "samples"],
)
def test_audio_has_transcripts_and_speakers(audio):
    write("a.parquet", audio=audio, text=lambda number: f"go  {number}", speaker_id=lambda number: number // 2)
    plan, scan = planned()
    assert (plan.task, scan.items[3].label, scan.items[3].group) == ("transcription", "go 3", "1")
    assert decoded(scan, 3).values == pytest.approx(np.full(800, 0.03), abs=1e-4)


def test_a_second_image_is_a_mask_or_a_target():
    write("a.parquet", image=lambda n: encoded(scene(n, (48, 48))), label=lambda n: encoded(np.uint8(blob(n))))
    plan, scan = planned()
    assert plan.task == "segmentation"
    assert np.array_equal(decoded(scan, 2).mask, blob(2))
    write("a.parquet", image=lambda n: encoded(scene(n, (24, 24)) // 2), clean=lambda n: encoded(scene(n, (24, 24))))
    plan, scan = planned()
    assert plan.task == "restoration"
    assert np.array_equal(decoded(scan, 2).target, scene(2, (24, 24)))


@pytest.mark.parametrize(
    "objects",
    [{"bbox": [[30, 5, 10, 10]], "category": [1]}, [{"bbox": [30, 5, 40, 15], "category": 1}]],
    ids=["sizes", "corners"],
)
def test_objects_are_boxes_and_a_split_without_any_is_withheld(objects):
    features = {"objects": {"feature": {"category": NAMES}, "_type": "Sequence"}}
    wide = [encoded(Image.new("L", (40, 20)))]
    write("train.parquet", features, image=wide, objects=[objects])
    write("test.parquet", image=wide)
    data = Data("data")
    scan = Parquet().scan(fetch.tree(data, Path("scratch")), data, Path("scratch"))
    assert [boxes.unpacked(item.label) for item in scan.items] == [[boxes.Box("ant", 0.75, 0.25, 1, 0.75)]]
    assert planned()[0].task == "detection"


def test_parquet_that_names_files_stays_a_table_whatever_previews_it_holds():
    names = photos(f"images/{number}.png" for number in range(6))
    write("labels.parquet", file=names, label=list("ababab"))
    assert planned("data/labels.parquet")[0].source == "csv"
    write("labels.parquet", image=lambda n: {"bytes": None, "path": f"/old/data/{names[n]}"}, label=list("ababab"))
    plan, scan = planned()
    assert (plan.source, plan.left_out, decoded(scan, 0).values.shape) == ("parquet", [], (16, 16, 3))


def test_images_that_were_not_embedded_are_found_by_their_absolute_paths():
    paths = [str(put(f"elsewhere/{number}.png", noise(number)).absolute()) for number in range(6)]
    write("a.parquet", image=lambda number: {"bytes": None, "path": paths[number]}, label=list("ababab"))
    assert np.array_equal(decoded(planned()[1], 3).values, noise(3))


def test_a_damaged_parquet_shard_is_named():
    write("train.parquet", label=list("ababab"))
    put("data/test.parquet", "version https://git-lfs.github.com/spec/v1\n")
    with pytest.raises(InputError, match=r"Cannot read .*test\.parquet.*git lfs"):
        planned()


@pytest.mark.parametrize(("suffix", "mode"), [("tar", "w"), ("tar.gz", "w:gz")])
def test_shards_give_classes_splits_and_columns(suffix, mode):
    members = samples(cls=lambda n: n % 2, json=lambda n: json.dumps({"label": n % 2, "site": {"name": "x"}}))
    members[3] = ("s1.JPG", encoded(noise(1), "JPEG"))
    shard(f"data/set-train-000000.{suffix}", [("__meta__/a.json", "{}"), ("._s0.png", "x"), *members], mode)
    shard(f"data/set-val-000000.{suffix}", samples(2, cls=lambda n: n, json=lambda n: json.dumps({"label": n})), mode)
    put("data/classnames.txt", "zebra\nant\n")
    plan, scan = planned()
    assert (plan.source, plan.left_out, scan.skipped, scan.classes) == ("webdataset", [], [], ["zebra", "ant"])
    assert Counter(item.split for item in scan.items) == {"train": 6, "eval": 2}
    assert (scan.items[3].source, scan.items[3].label) == (f"set-train-000000.{suffix}/s3", "ant")
    assert ("site.name", "x") in scan.items[3].columns
    assert np.array_equal(decoded(scan, 3).values, noise(3))


def test_a_single_shard_is_read_and_any_other_archive_is_unpacked():
    scattered = sorted(samples(cls=lambda number: number % 2), key=lambda member: member[0][-1])
    plan, scan = planned(shard("test.tar", scattered))
    assert (plan.source, [(item.split, item.label) for item in scan.items]) == (
        "webdataset",
        [("", "0"), ("", "1")] * 3,
    )
    dogs = samples(prefix="dog/d", png=lambda number: encoded(noise(number + 9)), json=lambda number: "{}")
    members = [*samples(prefix="cat/c", json=lambda number: "{}"), *dogs]
    assert planned(shard("photos-001.tar", members))[0].source == "folders"


def test_a_shard_beside_class_folders_is_left_out():
    photos(f"{name}/{number}.png" for name in "ab" for number in range(3))
    shard("data/export.tar", samples(cls=lambda number: number % 2))
    assert planned()[0].source == "folders"


def test_shards_hold_masks_and_transcripts():
    shard("data/0.tar", samples(png=lambda n: encoded(scene(n, (48, 48))), **{"seg.png": lambda n: encoded(blob(n))}))
    plan, scan = planned()
    assert plan.task == "segmentation"
    assert np.array_equal(decoded(scan, 1).mask > 0, blob(1))
    shard("data/0.tar", samples(2, png=None, wav=clip, txt=lambda number: ["go\n", "sí"][number]))
    assert labels() == ["go", "sí"]


def test_captions_are_not_taken_for_classes():
    shard("data/0.tar", samples(txt=lambda number: f"a photo of {number} cats"))
    with pytest.raises(InputError, match="no field of labels"):
        planned()


def test_a_broken_sample_is_skipped_and_a_broken_shard_is_refused():
    members = samples(json=lambda number: "{" if number == 1 else '{"label": "a"}')
    file = shard("data/0.tar", members[1:])
    assert [(source, reason[:21]) for source, reason in planned()[1].skipped] == [
        ("0.tar/s1", "its .json is not JSON"),
        ("0.tar/s0", "it has no png"),
    ]
    put("data/1.tar", file.read_bytes()[:2048])
    with pytest.raises(InputError, match=r"1\.tar is damaged or cut short"):
        planned()
    shard("data/1.tar", [*members, members[-1]])
    with pytest.raises(InputError, match=r"holds s5\.json twice"):
        planned()


def test_boxes_in_pixels_fit_an_image_of_many_bands():
    stream = io.BytesIO()
    tifffile.imwrite(stream, np.zeros((20, 40, 13), np.uint8), photometric="minisblack", planarconfig="contig")
    objects = {"bbox": [[30, 5, 10, 10]], "category": ["ant"]}
    write("train.parquet", image=[{"bytes": stream.getvalue(), "path": "a.tif"}], objects=[objects])
    data = Data("data")
    scan = Parquet().scan(fetch.tree(data, Path("scratch")), data, Path("scratch"))
    assert boxes.unpacked(scan.items[0].label) == [boxes.Box("ant", 0.75, 0.25, 1, 0.75)]


def test_each_of_many_columns_is_compared_with_the_others_in_a_few_passes(monkeypatch):
    write("train.parquet", count=12, **{f"flag{n}": [n >> row & 1 for row in range(12)] for n in range(1, 41)})
    converted = []
    monkeypatch.setattr(fields, "as_cell", lambda value: converted.append(value) or str(value))
    with pytest.raises(Ambiguous) as asked:
        planned()
    assert len(asked.value.readings) == 41
    assert len(converted) < 5 * 40 * 12
