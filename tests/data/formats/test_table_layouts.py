"""Tables in every format, and beside folders and other tables."""

import io
import json
import shutil
import zipfile
from pathlib import Path

import pandas as pd
import pytest

from tests.making import converted, left_out, numbered, photos, put, read, table
from tfmill import InputError

NAMES = [*numbered("cam1/a{}.png", 4), *numbered("cam2/b{}.png", 4)]
LABELS = dict(zip(NAMES, ["good", "bad"] * 4, strict=True))
FRAME = pd.DataFrame({"file_name": NAMES, "label": LABELS.values()})


def workbook(sheets):
    """The least that a spreadsheet program opens."""
    schemas = "http://schemas.openxmlformats.org"
    stream = io.BytesIO()
    main = f'xmlns="{schemas}/spreadsheetml/2006/main"'
    kinds = f"{schemas}/officeDocument/2006/relationships"

    def cell(value):
        return f'<c t="inlineStr"><is><t>{value}</t></is></c>' if isinstance(value, str) else f"<c><v>{value}</v></c>"

    def links(kind, targets):
        each = (
            f'<Relationship Id="id{at}" Type="{kinds}/{kind}" Target="{target}"/>' for at, target in enumerate(targets)
        )
        return f'<Relationships xmlns="{schemas}/package/2006/relationships">{"".join(each)}</Relationships>'

    with zipfile.ZipFile(stream, "w") as book:
        listed = "".join(f'<sheet name="{name}" sheetId="{at + 1}" r:id="id{at}"/>' for at, name in enumerate(sheets))
        book.writestr("_rels/.rels", links("officeDocument", ["xl/workbook.xml"]))
        book.writestr("xl/workbook.xml", f'<workbook {main} xmlns:r="{kinds}"><sheets>{listed}</sheets></workbook>')
        book.writestr("xl/_rels/workbook.xml.rels", links("worksheet", [f"worksheets/{name}.xml" for name in sheets]))
        for name, rows in sheets.items():
            grid = "".join(f"<row>{''.join(map(cell, row))}</row>" for row in rows)
            book.writestr(f"xl/worksheets/{name}.xml", f"<worksheet {main}><sheetData>{grid}</sheetData></worksheet>")
    return stream.getvalue()


FORMATS = {
    "metadata.jsonl": FRAME.to_json(orient="records", lines=True),
    "lines.json": FRAME.to_json(orient="records", lines=True).encode("utf-16"),
    **{f"{orient}.json": FRAME.to_json(orient=orient) for orient in ("records", "columns", "split", "values", "table")},
    "array.jsonl": FRAME.to_json(orient="records"),
    "coloured.jsonl": FRAME.replace("good", "\x1b[32mgood\x1b[0m").to_json(orient="records", lines=True),
    "lists.json": json.dumps(FRAME.to_dict("list")),
    "by-file.json": json.dumps(LABELS, indent=1),
    "by-file-objects.json": json.dumps({name: {"label": [label], "width": 16} for name, label in LABELS.items()}),
    "by-class.json": json.dumps({"good": NAMES[::2], "bad": NAMES[1::2]}),
    "wrapped.json": json.dumps({"version": 2, "labels": list(LABELS.items())}),
    "labels.xlsx": workbook({"Notes": [["none"]], "Data": [["Batch 7"], [], ["Photo", "Label"], *LABELS.items()]}),
    "metadata.parquet": FRAME.to_parquet(),
    "docs/2026/labels.csv": FRAME.to_csv(),
    "one-hot.csv": pd.get_dummies(FRAME, columns=["label"], prefix="", prefix_sep="", dtype=float).to_csv(),
    "old-suffix.csv": FRAME.to_csv().replace(".png", ".jpg"),
}


@pytest.mark.parametrize("name", FORMATS)
def test_a_table_of_any_format_labels_the_images_and_the_cameras_do_not(name):
    photos(NAMES)
    put(f"data/{name}", FORMATS[name])
    summary, found, _ = read()
    assert found == LABELS
    assert summary["left_out"] == []


def test_a_workbooks_sheets_are_splits_and_its_numbers_are_whole():
    photos(numbered("img/{}.png", 4))
    put(
        "data/a.xlsx", workbook({"train": [["id", "label"], [0, 7], [1, 8], [2, 7]], "test": [["id", "label"], [3, 8]]})
    )
    _, found, splits = read()
    assert found == {f"img/{n}.png": "78"[n % 2] for n in range(4)}
    assert splits["img/3.png"] == "eval"


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("labels.xlsx", FORMATS["labels.xlsx"][:200], "Cannot read.*labels.xlsx"),
        ("a.csv", FORMATS["one-hot.csv"].replace("1.0", "?", 1), "line 2 has neither 0 nor 1 under good"),
        ("a.parquet", b"PAR1", "Cannot read.*a.parquet"),
        ("metadata.jsonl", FORMATS["metadata.jsonl"][:-9], "not valid JSON.*line 8"),
        ("labels.csv", "path,label\nIMG_1.jpg,good\n", r"labels.csv labels images that are not here.*IMG_1.jpg"),
        ("labels.csv", 'path,label\ncam1/a0.png,"good\ncam1/a1.png,bad"\n', "line 2.*quotation"),
        ("a.json", json.dumps([{"file": n, "grade": "a", "line": "b"} for n in NAMES]), "(?s)label=grade.*label=line"),
    ],
    ids=["xlsx", "flag", "parquet", "jsonl", "elsewhere", "quotes", "columns"],
)
def test_a_table_that_cannot_be_used_never_leaves_the_cameras_as_classes(name, content, message):
    photos(NAMES)
    put(f"data/{name}", content)
    with pytest.raises(InputError, match=message) as refusal:
        converted("data")
    assert "--set data.format=folders" in str(refusal.value)
    assert left_out(converted("data", format="folders")[0]) == {name: 1}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("class_map.json", '{"0": "cat", "1": "dog"}'),
        ("history.csv", "epoch,loss\n1,0.5\n2,0.4\n3,0.3\n"),
        ("sizes.json", json.dumps([{"file": f"cat/{n}.png", "width": 16, "height": 16} for n in range(6)])),
        ("sums.json", json.dumps({f"{kind}/{n}.png": f"f{n}{kind}" for n in range(6) for kind in ("cat", "dog")})),
        ("settings.json", "// not JSON"),
        ("empty.csv", "path,label\n"),
    ],
)
def test_a_table_without_labels_is_named_and_the_folders_count(name, content):
    photos([*numbered("cat/{}.png", 6), *numbered("dog/{}.png", 6)])
    put(f"data/{name}", content)
    summary, _ = converted("data")
    assert summary["classes"] == ["cat", "dog"]
    assert left_out(summary) == {name: 1}
    assert name in summary["warnings"][0]


@pytest.mark.parametrize("stated", ["labelled/", "/home/someone/labelled/", "C:\\set\\labelled\\"])
@pytest.mark.parametrize("other", ["unlabelled/", "backup/labelled/", ""])
@pytest.mark.parametrize("gone", [1, 4])
def test_a_row_whose_image_is_gone_takes_no_other_file_of_the_same_name(stated, other, gone):
    kept = numbered("labelled/p{}.png", 6)[gone:]
    photos([*kept, *numbered(other + "p{}.png", 6)])
    table("labels.csv", "path,label", ((f"{stated}p{n}.png", "ab"[n % 2]) for n in range(6)))
    summary, found, _ = read(max_skipped=1)
    assert sorted(found) == kept
    assert len(summary["skipped"]) == gone


def test_a_folder_that_is_gone_takes_no_files_of_the_same_names_either():
    photos([*numbered("may/a{}.png", 3), *numbered("old/june/b{}.png", 3), *numbered("july/c{}.png", 3)])
    table(
        "labels.csv",
        "path,label",
        ((n, "a") for f in ("may/a", "june/b", "2025/july/c") for n in numbered(f + "{}.png", 3)),
    )
    assert sorted(read(max_skipped=1)[1]) == numbered("may/a{}.png", 3)


def test_a_bare_name_stays_in_its_split():
    photos([*numbered("train/{}.png", 5)[1:], *numbered("test/{}.png", 5)])
    table("train.csv", "file,label", ((name, "a") for name in numbered("{}.png", 5)))
    assert sorted(read(max_skipped=1)[1]) == numbered("train/{}.png", 5)[1:]


def test_an_image_that_is_gone_is_not_replaced_by_one_of_another_suffix():
    photos([*numbered("img/{}.jpg", 5)[1:], "img/0.png"])
    table("labels.csv", "path,label", ((name, "a") for name in numbered("img/{}.jpg", 5)))
    assert "img/0.png" not in read(max_skipped=1)[1]


def test_a_table_whose_folder_was_renamed_is_followed_with_a_warning():
    photos(numbered("images/{}.png", 4))
    table("labels.csv", "path,label", ((name, "a") for name in numbered("/old/export/{}.png", 4)))
    summary, found, _ = read()
    assert len(found) == 4
    assert "/old/export/0.png is taken for images/0.png" in summary["warnings"][0]
    Path("data/emptied").mkdir()
    table("labels.csv", "path,label", ((name, "a") for name in numbered("emptied/{}.png", 4)))
    with pytest.raises(InputError, match="images that are not here"):
        converted("data")


@pytest.mark.parametrize(("title", "settings"), [("photo", {}), ("specimen", {"input": "specimen"})])
def test_a_row_number_is_not_taken_for_the_files_name(title, settings):
    photos(numbered("img/{}.png", 10))
    table("labels.csv", f"id,{title},label", ((n, (n + 3) % 10, "ab"[(n + 3) % 2]) for n in range(10)))
    if settings:
        with pytest.raises(InputError, match=r"(?s)id or specimen.*data.input"):
            converted("data")
    assert read(**settings)[1] == {f"img/{n}.png": "ab"[n % 2] for n in range(10)}


@pytest.mark.parametrize(
    ("folders", "held_out"),
    [
        (("test_rig", "line_b"), None),
        (("train_station", "test_tube"), None),
        (("dev_board", "validation_lab"), None),
        (("train", "test_rig"), None),
        (("line_b", "test"), "test"),
        (("train_images", "test_images"), "test_images"),
        (("Final_Training", "Final_Test"), "Final_Test"),
        (("rig_train", "rig_val"), "rig_val"),
    ],
)
def test_only_a_whole_name_is_a_split(folders, held_out):
    names = photos(name for folder in folders for name in numbered(f"{folder}/{folder}{{}}.png", 6))
    table("labels.csv", "path,label", ((name, "a") for name in names))
    splits = read(eval_share=0.001)[2]
    assert {name.split("/")[0] for name in splits if splits[name] == "eval"} == {held_out} - {None}


def test_class_folders_train_and_a_table_with_boxes_validates():
    photos([*numbered("train/n01/images/a{}.png", 3), *numbered("train/n02/images/b{}.png", 3), "test/images/t.png"])
    rows = (
        (Path(name).name, f"n0{1 + at % 2}", 0, 1, 9, 9)
        for at, name in enumerate(photos(numbered("val/images/v{}.png", 4)))
    )
    table("val/val_annotations.txt", "", rows, "\t")
    table("train/n01/n01_boxes.txt", "", [("a0.png", 0, 1, 9, 9)], "\t")
    summary, found, _ = read()
    assert summary["examples"] == {"train": 6, "eval": 4}
    assert found["val/images/v1.png"] == "n02"
    assert set(left_out(summary)) == {"test/images/t.png", "train/n01/n01_boxes.txt"}


def test_a_table_trains_and_class_folders_test():
    table("train.csv", "path,label", zip(photos(numbered("train/{}.png", 4)), "abab", strict=True))
    photos(["test/a/x.png", "test/b/y.png"])
    assert read()[0]["examples"] == {"train": 4, "eval": 2}


FOOD = [*numbered("pie/1{}", 4), *numbered("ramen/2{}", 4)]
LISTS = {
    "text": lambda: [table("meta/train.txt", "", zip(FOOD[2:])), table("meta/test.txt", "", zip(FOOD[:2]))],
    "held-out-only": lambda: table("validation_list.txt", "", ([f"images/{name}.png"] for name in FOOD[:2])),
    "column": lambda: table("splits.csv", "image,split", ((n, "val" if n in FOOD[:2] else "train") for n in FOOD)),
    "json": lambda: put("data/splits.json", json.dumps({"train": FOOD[2:], "test": FOOD[:2]})),
}


@pytest.mark.parametrize("kind", LISTS)
@pytest.mark.parametrize("has_table", [False, True])
def test_lists_give_the_split_and_folders_or_a_table_the_label(kind, has_table):
    names = photos(f"images/{name}.png" for name in FOOD)
    LISTS[kind]()
    if has_table:
        table("labels.csv", "path,label", ((name, "xy"[at % 2]) for at, name in enumerate(names)))
    summary, _, splits = read()
    assert summary["classes"] == ["x", "y"] if has_table else ["pie", "ramen"]
    assert summary["left_out"] == []
    assert sorted(name for name in splits if splits[name] == "eval") == names[:2]


def test_what_the_lists_omit_is_left_out_and_what_they_share_is_refused():
    photos(f"images/{name}.png" for name in [*FOOD, "pie/99"])
    LISTS["text"]()
    assert left_out(converted("data")[0]) == {"images/pie/99.png": 1}
    table("meta/val.txt", "", zip(FOOD[-1:]))
    with pytest.raises(InputError, match=r"ramen/23 is listed twice.*train.txt.*val.txt"):
        converted("data")


@pytest.mark.parametrize(("encoding", "classes"), [("cp1251", ["кошка", "собака"]), ("shift_jis", ["いぬ", "ねこ"])])
def test_a_table_in_another_code_page_is_read_once_that_is_named(encoding, classes):
    names = photos(numbered("img/{}.png", 4))
    put("data/labels.csv", pd.DataFrame({"path": names, "label": classes * 2}).to_csv().encode(encoding))
    with pytest.raises(InputError, match=r"data.encoding"):
        converted("data")
    summary, _ = converted("data", encoding=encoding)
    assert summary["classes"] == classes
    assert summary["warnings"] == []


def test_the_label_may_be_found_in_the_name_or_the_path():
    photos(["train/cat.1.jpg", "train/dog.2.jpg", "test/7.jpg"])
    summary, found, _ = read(label_from=r"^([a-z]+)\.")
    assert found == {"train/cat.1.jpg": "cat", "train/dog.2.jpg": "dog"}
    assert left_out(summary) == {"test/7.jpg": 1}
    shutil.rmtree("data")
    photos(f"{split}/{kind}/1.png" for split in ("train", "test") for kind in ("animals/cat", "plants/oak"))
    assert "animals/cat, plants/oak" in converted("data")[0]["warnings"][0]
    assert converted("data", label_from="([^/]+)/[^/]+$")[0]["classes"] == ["cat", "oak"]
    for expression, message in (("cat", "with a group"), ("(", "with a group"), ("(zebra)", "finds nothing")):
        with pytest.raises(InputError, match=message):
            converted("data", label_from=expression)


def test_a_bare_name_found_apart_from_the_others_is_skipped_and_named():
    photos([*numbered("train/{}.png", 30)[2:], "test/0.png", "rejected/1.png"])
    table("train.csv", "file,label", ((name, "a") for name in numbered("{}.png", 30)))
    summary, _ = converted("data", max_skipped=0.1)
    assert [entry["path"] for entry in summary["skipped"]] == ["0.png", "1.png"]
    assert "rejected/1.png lies apart" in summary["skipped"][1]["reason"]


def test_a_table_beside_the_masks_does_not_label_them():
    photos([*numbered("images/t{}.jpg", 4), *numbered("annotations/trimaps/t{}.png", 4)])
    table("annotations/labels.csv", "id,label", zip(numbered("t{}", 4), "abab", strict=True))
    with pytest.raises(InputError, match="t0 could be any of"):
        converted("data")


@pytest.mark.parametrize(("title", "held_out", "kept"), [("is_valid", "True", "False"), ("is_training_img", 0, 1)])
def test_a_flag_gives_the_split_and_is_no_label(title, held_out, kept):
    table("info.csv", f"file,{title}", zip(photos(NAMES), [held_out, *[kept] * 7], strict=True))
    summary, _, splits = read()
    assert summary["classes"] == ["cam1", "cam2"]
    assert summary["examples"]["eval"] == 1
    assert splits[NAMES[0]] == "eval"


def test_a_side_table_does_not_replace_class_folders_in_silence():
    names = photos([*numbered("cat/a{}.png", 4), *numbered("dog/b{}.png", 4)])
    table("a.csv", "file,patient_id", zip(names, "pq" * 4, strict=True))
    assert converted("data")[0]["classes"] == ["cat", "dog"]
    for count in (8, 2):
        table("a.csv", "file,quality", zip(names[:count], "pq" * 4, strict=False))
        with pytest.raises(InputError, match=r"(?s)data.label=quality.*data.format=folders"):
            converted("data")


def test_labels_whose_ids_fit_no_name_are_refused():
    photos(NAMES)
    table("labels.csv", "id,label", zip(range(8), "ab" * 4, strict=True))
    with pytest.raises(InputError, match=r"labels.csv labels images that are not here"):
        converted("data")


def test_columns_of_numbers_may_be_parted_by_spaces():
    names = photos(numbered("img/{}.png", 4))
    table("attributes.txt", "4\nBald Smiling", zip(names, [1, 1, -1, -1], [1, -1, 1, -1], strict=True), " ")
    assert read(label="Smiling")[1] == dict(zip(names, ["1", "-1"] * 2, strict=True))


def test_a_split_column_tells_files_of_the_same_name_apart():
    photos([*numbered("train/{}.png", 4), *numbered("test/{}.png", 4)])
    rows = [(f"{n}.png", "ab"[(n + len(split)) % 2], split) for split in ("train", "test") for n in range(4)]
    table("labels.csv", "file,label,split", rows)
    assert read()[1] == {f"{split}/{file}": label for file, label, split in rows}


def test_of_several_label_columns_the_one_that_the_folders_have_counts():
    table("noisy.csv", "path,noisy_labels_5,noisy_labels_0", ((name, "cam1", name[:4]) for name in photos(NAMES)))
    assert read()[1] == {name: name[:4] for name in NAMES}


def test_a_folder_of_images_beside_labels_that_cannot_be_read_is_no_class():
    photos(numbered("images/{}.png", 4))
    put("data/labels.mat", "other")
    with pytest.raises(InputError, match=r"No labels for them could be read from labels.mat"):
        converted("data")
