"""Vertex AI's import files."""

import json
from pathlib import Path

import pytest

from tests.data.formats.exports.helpers import labels, planned, readings, reasons
from tests.making import photos, put, table
from tfmill.base import InputError
from tfmill.config.settings import Data
from tfmill.data.formats import boxes, fetch
from tfmill.data.formats.exports.vertex import VertexImport
from tfmill.io import files


def json_lines(*rows):
    photos(f"{number}.png" for number in range(len(rows)))
    lines = (json.dumps({"imageGcsUri": f"gs://b/x/{number}.png", **row}) for number, row in enumerate(rows))
    put("data/import.jsonl", "\n".join(lines))


def rows(*lines, count=3):
    photos(f"{number}.png" for number in range(count))
    put("data/import.csv", "\r\n".join(lines))


def named(label, annotation_set=None):
    resource_labels = {"aiplatform.googleapis.com/annotation_set_name": annotation_set} if annotation_set else {}
    return {"displayName": label, "annotationResourceLabels": resource_labels}


def use(name):
    return {"dataItemResourceLabels": {"aiplatform.googleapis.com/ml_use": name}}


def boxes_by_image():
    data = Data("data")
    scan = VertexImport().scan(fetch.tree(data, Path("scratch")), data, Path("scratch"))
    return {item.source: [box[:5] for box in boxes.unpacked(item.label)] for item in scan.items}


def test_single_labels_with_their_ml_use():
    uses = ["training", "validation", "test"]
    json_lines(*({"classificationAnnotation": named("daisy", "77"), **use(name)} for name in uses), {})
    plan, scan = planned()
    assert (plan.source, plan.task) == ("vertex", "classification")
    assert [(item.label, item.split) for item in scan.items] == [("daisy", s) for s in ("train", "eval", "test")]
    assert reasons(plan) == {"3.png": "it has not been labelled"}
    assert labels(label="classificationAnnotation.displayName", input="imageGcsUri") == labels()


def test_several_labels_are_tags():
    json_lines({"classificationAnnotations": [named("a"), named("b")]}, {"classificationAnnotations": [named("a")]})
    assert labels() == {"0.png": '["a", "b"]', "1.png": '["a"]'}


def test_several_annotation_sets_are_asked_about():
    json_lines({"classificationAnnotations": [named("rose", "kind"), named("near", "shot")]})
    assert [labels(answer=answer)["0.png"] for answer in readings()] == ["rose", "near"]


def test_a_row_of_csv_may_lack_its_ml_use_or_its_label():
    rows("TEST,gs://b/0.png,daisy", "gs://b/1.png,rose", "UNASSIGNED,gs://b/2.png,rose,,", "gs://b/3.png", count=4)
    found = [(item.label, item.split) for item in planned()[1].items]
    assert found == [("daisy", "eval"), ("rose", "train"), ("rose", "train")]


def test_a_row_of_csv_has_a_cell_for_each_tag():
    rows("gs://b/0.png,daisy,near", "gs://b/1.png,rose")
    assert labels() == {"0.png": '["daisy", "near"]', "1.png": '["rose"]'}


def test_rows_that_label_one_image_differently_are_asked_about():
    rows("gs://b/0.png,a", "gs://b/0.png,b", "gs://b/1.png,a")
    as_tags, as_classes = readings()
    assert labels(answer=as_tags) == {"0.png": '["a", "b"]', "1.png": '["a"]'}
    assert labels(answer=as_classes) == {"1.png": "a"}


def test_a_table_of_numbers_is_not_an_import_file():
    rows("gs://b/0.png,1.5", "gs://b/1.png,2.5")
    assert not VertexImport().claims(fetch.tree(Data("data"), Path("scratch")), Data("data"))


def test_boxes_of_two_or_four_corners():
    rows("gs://b/0.png,a,0.1,0.2,,,0.5,1,,", "gs://b/0.png,b,0,0,1,0,1,1,0,1", "gs://b/0.png", "gs://b/1.png")
    assert boxes_by_image() == {"0.png": [("a", 0.1, 0.2, 0.5, 1), ("b", 0, 0, 1, 1)]}
    assert labels(task="tagging") == {"0.png": '["a", "b"]'}
    assert planned()[0].task == "detection"


def test_a_box_may_have_text_for_numbers_and_omit_zeros():
    json_lines({"boundingBoxAnnotations": [{"displayName": "a", "yMin": "0.25", "xMax": 0.5, "yMax": 1}]})
    assert boxes_by_image() == {"0.png": [("a", 0, 0.25, 0.5, 1)]}


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        ("holdout,gs://b/1.png,a", "line 2: the ML use is 'holdout'"),
        ("test,gs://b/0.png,a", "in two splits"),
        ("gs://b/1.png,a,0.1,0.2,0.3", "line 2 is not as Vertex AI writes it"),
    ],
)
def test_a_bad_row_is_refused(line, problem):
    rows("training,gs://b/0.png,a", line)
    with pytest.raises(InputError, match=problem):
        planned()


@pytest.mark.parametrize(
    ("here", "listed", "found"),
    [
        (["cat/1.png", "dog/1.png"], ["cat/1.png", "dog/1.png"], ["cat/1.png", "dog/1.png"]),
        (["cat/1.png", "dog/2.png"], ["cat/1.png", "dog/1.png"], ["cat/1.png"]),
        (["cat/1.png", "spare/2.png"], ["cat/1.png", "cat/2.png"], ["cat/1.png"]),
        (["a/img/1.png", "c/img/2.png"], ["a/img/1.png", "b/img/2.png"], ["a/img/1.png"]),
        (["train/1.png", "test/2.png"], ["train/x/1.png", "train/x/2.png"], ["train/1.png"]),
        (["copy/1.png", "copy/2.png"], ["cat/1.png", "dog/2.png"], ["copy/1.png", "copy/2.png"]),
    ],
)
def test_a_uri_never_takes_a_file_of_its_name_from_another_folder(here, listed, found):
    photos(here)
    table("import.csv", "", [(f"gs://b/pets/{name}", f"c{row}") for row, name in enumerate(listed)])
    assert labels() == {name: f"c{row}" for row, name in enumerate(found)}
    assert len(planned()[1].skipped) == len(listed) - len(found)


def test_images_that_are_not_here_are_not_downloaded():
    rows("gs://b/0.png,a", count=0)
    with pytest.raises(InputError, match=r"not here, such as gs://b/0.png.*does not download"):
        planned()


@pytest.mark.servers
@pytest.mark.parametrize("path", ["imports", "imports/parts.jsonl"])
def test_images_elsewhere_in_the_datas_own_bucket_are_read_and_hashed(bucket, path):
    photos(["photos/cat/1.png", "photos/dog/1.png", "photos/unlisted.png"])
    uris = [f"{bucket}/photos/{name}/1.png" for name in ("cat", "dog", "gone")]
    lines = ({"imageGcsUri": uri, "classificationAnnotation": named(uri.split("/")[-2])} for uri in uris)
    put("data/imports/parts.jsonl", "\n".join(map(json.dumps, lines)))
    files.copy(Path("data"), files.path(bucket))
    plan, scan = planned(f"{bucket}/{path}")
    assert [(item.file, item.label) for item in scan.items] == [(uris[0], "cat"), (uris[1], "dog")]
    assert (len(scan.skipped), plan.left_out) == (1, [])
    before = fetch.fingerprint(Data(f"{bucket}/{path}"))
    files.path(uris[0]).write_bytes(b"changed")
    assert fetch.fingerprint(Data(f"{bucket}/{path}")) != before
