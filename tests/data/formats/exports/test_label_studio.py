"""Label Studio's exports."""

import base64
import csv
import io
import json
from pathlib import Path

import numpy as np
import pytest

from tests.data.formats.exports.helpers import labels, pixels_of, planned, put_json, readings, reasons
from tests.making import photos, put, sound, spoken
from tfmill.base import InputError
from tfmill.config.settings import Data
from tfmill.data.formats import boxes, fetch, tag_lists
from tfmill.data.formats.exports import label_studio_brush
from tfmill.data.formats.exports.label_studio import LabelStudio

FORMS = ["json", "min", "csv", "tsv"]
SIZE = {"original_width": 16, "original_height": 8}
# What label-studio-sdk's mask2rle makes of rows 2 to 4 and columns 3 to 8 of such an image.
BRUSH = list(bytes.fromhex("00000200391bfe8b00c2fff89c030bffe2700c2fffb6c000"))


def result(control="choice", **value):
    size = SIZE if value.keys() & {"x", "points", "rle"} else {}
    return {"from_name": control, "to_name": "image", "value": value, **size}


def annotation(*results, by=1, day=1, **more):
    return {"id": 7, "completed_by": by, "result": list(results), "updated_at": f"2024-05-0{day}T10:00:00Z", **more}


def chose(*choices, **more):
    return annotation(result(choices=list(choices)), **more)


def task(path, *annotations, key="image", **data):
    return {"id": 1, "annotations": list(annotations), "predictions": [], "data": {key: path, **data}, "inner_id": 1}


def flat_cell(results):
    values = [one["value"] | {key: one[key] for key in SIZE if key in one} for one in results]
    for key in ("choices", "text"):
        if list(values[0]) == [key]:
            return values[0][key][0] if len(values[0][key]) == 1 else values[0]
    return values


def flat_rows(tasks):
    for one in tasks:
        for made in one["annotations"] or [{"result": []}]:
            if made.get("was_cancelled"):
                continue
            controls = dict.fromkeys(found["from_name"] for found in made["result"])
            cells = {name: flat_cell([r for r in made["result"] if r["from_name"] == name]) for name in controls}
            signature = {"annotator": made.get("completed_by"), "annotation_id": made.get("id")}
            yield {**one["data"], "id": one["id"], **cells, **signature, "updated_at": made.get("updated_at")}


def export(form, tasks):
    """Writes the tasks as Label Studio's converter does."""
    if form in ("json", "min"):
        return put_json("export.json", tasks if form == "json" else list(flat_rows(tasks)))
    rows = list(flat_rows(tasks))
    stream = io.StringIO()
    titles = sorted({title for row in rows for title in row})
    writer = csv.DictWriter(stream, titles, quoting=csv.QUOTE_NONNUMERIC, delimiter="," if form == "csv" else "\t")
    writer.writeheader()
    for row in rows:
        writer.writerow({key: json.dumps(cell) if isinstance(cell, list | dict) else cell for key, cell in row.items()})
    return put(f"data/export.{form}", stream.getvalue())


def uploads(form, *annotations_by_task):
    """Writes 0.png, 1.png and so on, and a task for each with its annotations."""
    names = photos((f"{number}.png" for number in range(len(annotations_by_task))), size=(8, 16))
    paths = [f"/data/upload/3/0a1b2c3d-{name}" for name in names]
    return export(form, [task(path, *made) for path, made in zip(paths, annotations_by_task, strict=True)])


@pytest.mark.parametrize("form", FORMS)
def test_single_choices_are_classes_and_unlabelled_tasks_are_left_out(form):
    file = uploads(form, [chose("rust, old")], [chose("NA")], [], [chose("NA", was_cancelled=True)], [annotation()])
    plan, scan = planned()
    assert (plan.source, plan.task) == ("label_studio", "classification")
    assert labels() == labels(str(file)) == {"0.png": "rust, old", "1.png": "NA"}
    assert list(reasons(plan)) == ["2.png", "3.png", "4.png"]
    assert not scan.skipped


@pytest.mark.parametrize("form", FORMS)
def test_several_choices_are_tags_and_an_empty_annotation_has_none(form):
    uploads(form, [chose("leaf spot")], [chose("rust", "leaf spot")], [annotation()], [])
    assert labels() == {"0.png": '["leaf spot"]', "1.png": '["leaf spot", "rust"]', "2.png": "[]"}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([{"number": -1}, {"number": 2.5}], ["-1.0", "2.5"]),
        ([{"rating": 0}, {"rating": 5}], ["0.0", "5.0"]),
        ([{"taxonomy": [["Cat", "Other"]]}, {"taxonomy": [["Dog", "Other"]]}], ["Cat / Other", "Dog / Other"]),
    ],
)
def test_numbers_ratings_and_taxonomies(form, values, expected):
    uploads(form, *([annotation(result("answer", **value))] for value in values))
    assert list(labels().values()) == expected


@pytest.mark.parametrize("form", FORMS)
def test_a_text_area_about_a_clip_is_its_transcript(form):
    tasks = []
    for name, words in {"a.wav": "[noise] go  on", "b.wav": 'say "no"'}.items():
        put(f"data/{name}", sound(spoken("az")))
        tasks.append(task(f"s3://clips/{name}", annotation(result("transcription", text=[words])), key="audio"))
    export(form, tasks)
    assert planned()[0].task == "transcription"
    assert labels() == {"a.wav": "[noise] go on", "b.wav": 'say "no"'}


def test_a_flat_export_that_does_not_tell_choices_from_speech_is_asked_about():
    for name in "ab":
        put(f"data/{name}.wav", sound(spoken("az")))
    export("csv", [task(f"{name}.wav", annotation(result("heard", choices=[name])), key="audio") for name in "ab"])
    assert [planned(answer=answer)[0].task for answer in readings()] == ["classification", "transcription"]


def test_a_flat_export_that_a_spreadsheet_saved():
    photos(["a.png"])
    put("data/export.csv", "\ufeffParts;;;\r\nAnnotation_id;Annotator;Choice;Image\r\n1;1;gâté;a.png\r\n;;;\r\n")
    assert labels() == {"a.png": "gâté"}


def test_predictions_are_never_labels():
    photos(["a.png", "b.png"])
    predicted = task("a.png") | {"predictions": [chose("cat")]}
    export("json", [predicted, task("b.png", chose("dog"))])
    assert labels() == {"b.png": "dog"}
    export("json", [predicted])
    with pytest.raises(InputError, match=r"has no labels.*only a prediction"):
        planned()


@pytest.mark.parametrize("form", FORMS)
def test_the_majority_of_annotators_counts_each_by_their_last_word(form):
    outvoted = [chose("cat"), chose("dog", by=2), chose("dog", by=3)]
    corrected = [chose("cat", day=3), chose("dog", day=2), chose("dog")]
    uploads(form, outvoted, corrected, [chose("cat"), chose("dog", by=2)])
    plan, scan = planned()
    assert labels() == {"0.png": "dog", "1.png": "cat"}
    assert "disagree" in reasons(plan)["2.png"]
    assert "the majority counts" in scan.notes[0]


def test_ground_truth_overrules_the_majority():
    uploads("json", [chose("cat", ground_truth=True), chose("dog", by=2), chose("dog", by=3)])
    assert labels() == {"0.png": "cat"}


def test_a_tag_on_which_annotators_are_tied_is_unknown():
    uploads("json", [chose("rust", "scab"), chose("rust", by=2)])
    assert labels() == {"0.png": tag_lists.packed(["rust"], unknown=["scab"])}


@pytest.mark.parametrize("form", FORMS)
def test_several_controls_are_asked_about_and_each_answer_works(form):
    box = result("where", x=0, y=0, width=50, height=50, rectanglelabels=["dent"])
    uploads(form, [annotation(result(choices=["bad"]), result("stars", rating=2), box)])
    answers = {labels(answer=answer)["0.png"] for answer in readings()}
    assert answers == {"bad", "2.0", boxes.packed([boxes.Box("dent", 0.0, 0.0, 0.5, 0.5)])}
    assert labels(task="regression") == {"0.png": "2.0"}
    with pytest.raises(InputError, match=r"no control stats. Did you mean stars"):
        planned(label="stats")


@pytest.mark.parametrize("form", ["json", "min"])
def test_the_tasks_data_gives_splits_and_groups_but_no_labels(form):
    photos(["a.png", "b.png"])
    export(form, [task(f"{n}.png", chose(n), split=split, site=n * 2) for n, split in [("a", "train"), ("b", "val")]])
    _, scan = planned(group_by="site")
    assert [(item.label, item.split, item.group) for item in scan.items] == [("a", "train", "aa"), ("b", "eval", "bb")]


@pytest.mark.parametrize(
    ("form", "settings"),
    [
        ("csv", {"label": "choice", "input": "image"}),
        ("json", {"label": "annotations.result.value.choices", "input": "data.image"}),
    ],
)
def test_the_settings_of_a_plain_table_apply(form, settings):
    uploads(form, [chose("a")], [chose("a"), chose("a", by=2)])
    assert labels(**settings) == {"0.png": "a", "1.png": "a"}


def test_a_task_of_two_images_is_asked_about():
    photos(["a.png", "b.png"])
    export("json", [task("a.png", chose("x"), key="left", right="b.png")])
    assert [list(labels(answer=answer)) for answer in readings()] == [["a.png"], ["b.png"]]


@pytest.mark.parametrize(
    ("written", "name"),
    [
        ("/data/upload/1/0a1b2c3d-lid_1.png", "parts/lid (1).png"),
        ("/data/upload/1/0a1b2c3d-lid.png", "media/0a1b2c3d-lid.png"),
        ("/data/upload/1/0a1b2c3d-lid.png", "images/ffffffff__0a1b2c3d-lid.png"),
        ("/data/upload/1/0a1b2c3d-20240101-lid.png", "20240101-lid.png"),
        ("http://localhost:8080/data/upload/1/0a1b2c3d-%C3%A9.png", "é.png"),
        ("/storage-data/uploaded/?filepath=upload/1/0a1b2c3d-lid.png", "lid.png"),
        ("/data/local-files/?d=home%5Cme%5Cparts%5Clid%201+2.png", "parts/lid 1+2.png"),
        ("https://example.invalid/parts/lid%201.png?signature=a.b", "parts/lid 1.png"),
        ("https://example.invalid/photos/17", "17"),
        ("gs://bucket/parts/100%25.png", "parts/100%25.png"),
        ("/tasks/1/presign/?fileuri=" + base64.urlsafe_b64encode(b"s3://b/parts/lid.png").decode(), "lid.png"),
    ],
)
def test_urls_are_matched_to_local_files(written, name):
    photos([name, "other/x.png"])
    export("json", [task(written, chose("a"))])
    assert labels() == {name: "a"}


def test_uploads_of_one_name_never_take_each_others_labels():
    photos(["1.png", "2.png"])
    paths = [f"/data/upload/1/{name}.png" for name in ("aaaaaaaa-1", "bbbbbbbb-1", "cccccccc-2")]
    export("json", [task(path, chose(label)) for path, label in zip(paths, "abc", strict=True)])
    assert labels() == {"2.png": "c"}
    photos(["more/2.png"])
    with pytest.raises(InputError, match=r"could be any of 2.png, more/2.png"):
        planned()


def test_two_exports_that_disagree_are_refused():
    first = uploads("json", [chose("cat")])
    uploads("csv", [chose("dog")])
    with pytest.raises(InputError, match="listed twice, differently"):
        planned()
    assert labels(str(first)) == {"0.png": "cat"}


def test_a_target_storage_has_a_file_for_each_annotation():
    photos(["a.png"])
    for by, label in enumerate(["cat", "dog", "dog"]):
        stored = chose(label, by=by, was_cancelled=False) | {"task": {"data": {"image": "s3://b/a.png"}}}
        put_json(f"out/{by}.json", stored)
    assert labels() == {"a.png": "dog"}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    "value",
    [
        {"points": [[18.75, 25], [56.25, 25], [56.25, 62.5], [18.75, 62.5]], "polygonlabels": ["dent"]},
        {"format": "rle", "rle": BRUSH, "brushlabels": ["dent"]},
    ],
)
def test_polygons_and_brushes_become_masks(form, value):
    uploads(form, [annotation(result("tag", **value))], [annotation()])
    _, scan = planned()
    expected = np.zeros((8, 16), bool)
    expected[2:5, 3:9] = True
    assert scan.classes == ["background", "dent"]
    assert (pixels_of(scan, "dent") == expected).all()
    assert pixels_of(scan, "background", 1).all()


def test_an_ellipse_is_turned_about_its_centre_in_pixels():
    uploads("json", [annotation(result(x=50, y=50, radiusX=25, radiusY=25, rotation=90, ellipselabels=["dent"]))])
    rows, columns = np.nonzero(pixels_of(planned()[1], "dent"))
    assert (rows.min(), rows.max(), columns.min(), columns.max()) == (0, 7, 6, 9)


def test_a_rectangle_is_turned_about_its_corner():
    uploads("json", [annotation(result(x=50, y=25, width=25, height=50, rotation=90, rectanglelabels=["dent"]))])
    data = Data("data")
    scan = LabelStudio().scan(fetch.tree(data, Path("scratch")), data, Path("scratch"))
    assert boxes.unpacked(scan.items[0].label) == [boxes.Box("dent", 0.25, 0.25, 0.5, 0.75)]
    assert planned()[0].task == "detection"


def test_a_choice_about_a_region_is_not_the_images_class():
    region = {"points": [[0, 0], [50, 0], [50, 50]]}
    results = [result("outline", **region), result("label", **region, labels=["dent"])]
    uploads("json", [annotation(*results, result("depth", **region, choices=["deep"]))])
    assert planned()[1].classes == ["background", "dent"]


def test_regions_of_two_controls_can_be_drawn_into_one_mask():
    polygon = result("outline", points=[[0, 0], [50, 0], [50, 50]], polygonlabels=["dent"])
    uploads("json", [annotation(polygon)], [annotation(result("paint", rle=BRUSH, brushlabels=["rust"]))])
    assert planned(answer=readings()[0])[1].classes == ["background", "dent", "rust"]


def test_key_points_are_refused_by_name():
    uploads("json", [annotation(result("nose", x=5, y=5, width=0.3, keypointlabels=["tip"]))])
    with pytest.raises(InputError, match=r"control nose .* does not read"):
        planned()


def test_a_brush_in_colour_has_its_opacity_in_every_fourth_value():
    values = [9, 9, 9, 0, 255, 0, 0, 150, 255, 0, 0, 100, 255, 0, 0, 20]
    bits = f"{16:032b}{7:05b}" + f"{3:04b}" * 4 + f"000{15:04b}" + "".join(f"{value:08b}" for value in values)
    rle = int(bits.ljust(192, "0"), 2).to_bytes(24)
    assert label_studio_brush.painted_runs(rle, 4, 1) == [1, 2, 1]


def test_a_damaged_brush_skips_its_image():
    uploads("json", *([annotation(result(rle=rle, brushlabels=["dent"]))] for rle in (BRUSH, BRUSH[:9])))
    ((name, reason),) = planned()[1].skipped
    assert (name, reason) == ("1.png", "a brush's run lengths are cut short (export.json entry 2)")


def test_a_damaged_export_is_refused_with_its_place():
    file = uploads("json", [chose("a")], [annotation(result(points="many"))])
    with pytest.raises(InputError, match=r"export.json entry 2 is not as Label Studio writes it"):
        planned()
    file.write_text(file.read_text()[:-9])
    with pytest.raises(InputError, match=r"export.json is not valid JSON"):
        planned()
