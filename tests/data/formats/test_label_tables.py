"""Images with one CSV file of labels."""

import pytest

from tests.making import by_source, converted, noise, put
from tfmill import InputError

EXPECTED = {"images/1.png": "cat", "images/2.png": "chien, gâté", "images/3.png": "cat"}
CLEAN = 'file,label\n1.png,cat\n2.png,"chien, gâté"\n3.png,cat\n'


def labels(table, name="labels.csv", **settings):
    for number in (1, 2, 3):
        put(f"data/images/{number}.png", noise(number))
    put(f"data/{name}", table)
    summary, found = converted("data", **settings)
    return summary, {source: record["class_name"] for source, record in by_source(found).items()}


@pytest.mark.parametrize(
    "table",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("utf-16-le"),
        CLEAN.encode("utf-16-be"),
        CLEAN.encode("utf-32"),
        "sep=;\nLabel;File Name\ncat;1.png\nchien, gâté;2.png\n;\ncat;3.png",
        "Export of 3 May\n\nid\tbreed\n1\tcat\n2\tchien, ga\u0302te\u0301\n3\t cat \n",
        'images\\1.PNG,cat\n./images/2.png,"chien, gâté"\nC:\\photos\\images\\3.png,cat\n',
        ',path,class,width\n3,1.png,cat,6\n1,2.png,"chien, gâté",6\n2,3.png,cat,6\n3,1.png,cat,6\n',
        "```csv\n" + CLEAN.replace("cat\n2", "\x1b[32mcat\x1b[0m\0\n2") + "```\n",
    ],
    ids=[
        "clean",
        "excel",
        "utf-16",
        "unmarked-le",
        "unmarked-be",
        "utf-32",
        "semicolons",
        "titled-tabs",
        "headerless",
        "pandas",
        "debris",
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(table):
    assert labels(table)[1] == EXPECTED


def test_a_split_column_is_followed():
    summary, _ = labels("path,label,split\n1.png,a,train\n2.png,b,train\n3.png,a,valid\n")
    assert summary["examples"] == {"train": 2, "eval": 1}


def test_tables_named_after_splits_find_their_own_folders():
    for split, label in (("train", "a"), ("test", "a")):
        put(f"data/{split}/1.png", noise(len(split)))
        put(f"data/{split}.csv", f"id,label\n1,{label}\n")
    found = converted("data")[1]
    assert [found[split][0]["source"] for split in ("train", "eval")] == ["train/1.png", "test/1.png"]


def test_missing_images_and_labels_are_named():
    summary, found = labels("path,label\n9.png,a\n1.png,a\n2.png,\n", max_skipped=1)
    assert found == {"images/1.png": "a"}
    assert summary["skipped"] == [
        {"path": "2.png", "reason": "no label (labels.csv line 4)"},
        {"path": "9.png", "reason": "no such image (labels.csv line 2)"},
    ]
    assert "images/3.png" in summary["warnings"][0]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("path,colour,kind\n1.png,red,cat\n", r"(?s)Which column.*label=colour.*label=kind"),
        ("path,split\n1.png,train\n", "no label column"),
        ("path,label\n1.png,cat\n1.png,dog\n", "listed twice.*line 2.*line 3"),
        ("path,label\n1.png,cat\n2.png,dog, small\n", "line 3 has 3 cells"),
        ('path,label\n1.png,cat\n2.png,"dog\n3.png,cat\n', "line 3.*quotes"),
    ],
)
def test_an_ambiguous_table_is_refused(table, message):
    with pytest.raises(InputError, match=message):
        labels(table)


def test_the_label_column_can_be_chosen():
    assert labels("path,colour,kind\n1.png,red,cat\n", label="Kind")[1] == {"images/1.png": "cat"}


def test_a_table_that_contradicts_the_folders_needs_a_choice():
    put("data/cat/1.png", noise(1))
    put("data/dog/2.png", noise(2))
    put("data/labels.csv", "path,label\n1.png,dog\n2.png,cat\n")
    with pytest.raises(InputError, match=r"(?s)data.format=csv.*data.format=folders"):
        converted("data")
    assert by_source(converted("data", format="folders")[1])["cat/1.png"]["class_name"] == "cat"
    assert by_source(converted("data", format="csv")[1])["cat/1.png"]["class_name"] == "dog"
