"""What a table's cells mean: missing labels, tags in their many spellings, splits, and the files that they name."""

import json
import shutil
from pathlib import Path

import pytest

import tfmill
from tests.data.formats.helpers import surveyed
from tests.making import numbered, photos, put, sound, table
from tfmill import InputError
from tfmill.config.settings import Data
from tfmill.data.formats import fetch, tag_lists

TAGS = [["rust"], ["leaf spot", "rust"], ["leaf spot"]] * 4
NAMES = numbered("img/{:02}.png")


def items(**settings):
    return sorted(surveyed(**settings).scan.items)


def tags(**settings):
    return [tag_lists.unpacked(item.label) for item in items(**settings)]


@pytest.mark.parametrize("cell", ["NA", "N/A", "<NA>", "#N/A", "#VALUE!", "NaN"])
def test_na_is_a_missing_label(cell):
    table("a.csv", "file,label", zip(photos(NAMES), [cell, "Na", "None"] * 4, strict=True))
    survey = surveyed()
    assert survey.spec.class_names == ["Na", "None"]
    assert len(survey.scan.skipped) == 4


def test_bytes_that_do_not_decode_matter_only_in_a_cell_that_is_used():
    rows = b"".join(f"{name},łuska,".encode() + b"caf\xe9\n" for name in photos(NAMES))
    put("data/a.csv", b"file,label,note\n" + rows)
    assert surveyed().spec.class_names == ["łuska"]


def test_a_transcript_that_does_not_decode_names_the_key():
    put("data/1.wav", sound([0.1, -0.1] * 4000))
    put("data/1.txt", "привет".encode("cp1251"))
    with pytest.raises(InputError, match=r"1.txt.*data.encoding"):
        surveyed()
    assert items(encoding="cp1251")[0].label == "привет"


def quoted(cell):
    return '"' + cell.replace('"', '""') + '"'


WRITERS = {
    "wrapped": lambda: table(
        "a.csv",
        "file,choice",
        ((n, quoted(json.dumps({"choices": t})) if t[1:] else t[0]) for n, t in zip(NAMES, TAGS, strict=True)),
    ),
    "objects": lambda: put(
        "data/a.json",
        json.dumps([{"file": n, "found": [{"name": tag} for tag in t]} for n, t in zip(NAMES, TAGS, strict=True)]),
    ),
    "signs": lambda: table(
        "a.csv",
        "file,leaf spot,rust",
        ((n, *(1 if tag in t else -1 for tag in TAGS[1])) for n, t in zip(NAMES, TAGS, strict=True)),
    ),
    "confidence": lambda: table(
        "a.csv",
        "ImageID,LabelName,Confidence",
        ((n, tag, int(tag in t)) for n, t in zip(NAMES, TAGS, strict=True) for tag in TAGS[1]),
    ),
}


@pytest.mark.parametrize("writer", WRITERS)
def test_tags_are_read_from_lists_signs_and_rows(writer):
    photos(NAMES)
    WRITERS[writer]()
    assert tags() == TAGS
    assert not any(tag_lists.unknown(item.label) for item in items())


@pytest.mark.parametrize("header", ["", "file,tags"])
def test_a_cell_for_each_tag_is_offered_and_read(header):
    table("a.csv", header, ((name, *row) for name, row in zip(photos(NAMES), TAGS, strict=True)))
    with pytest.raises(InputError, match=r"data.task=tagging"):
        surveyed()
    assert tags(task="tagging") == TAGS


def test_uncertain_and_empty_cells_are_unknown_where_absence_has_a_mark():
    table("a.csv", "file,edema,normal", zip(photos(NAMES), ["1.0", "0.0", "-1.0", ""] * 3, ["1", ""] * 6, strict=True))
    assert [tag_lists.unknown(item.label) for item in items()[:4]] == [[], [], ["edema"], ["edema"]]
    assert tags()[:4] == [["edema", "normal"], [], ["normal"], []]


def test_a_list_of_zeros_and_ones_is_a_multi_hot_row():
    assert tag_lists.read(["[0, 1, 1]", "[1, 0, 0]"]) == ['["1", "2"]', '["0"]']


@pytest.mark.parametrize("cell", [lambda n: [n + 0.5, 2.25], lambda n: [3 * n, 500 - n]])
def test_several_measurements_in_a_cell_are_no_tags(cell):
    put("data/a.json", json.dumps([{"file": name, "label": cell(at)} for at, name in enumerate(photos(NAMES))]))
    with pytest.raises(InputError, match="several numbers"):
        surveyed()


@pytest.mark.parametrize(
    ("title", "cells"), [("meta.ml_use", ["training", "validation", "test"]), ("partition", ["0", "1", "2"])]
)
def test_a_column_gives_the_splits_by_its_values(title, cells):
    column = [cells[0]] * 9 + [cells[1]] * 2 + [cells[2]]
    table("a.csv", f"file,label,{title}", zip(photos(NAMES), "ab" * 6, column, strict=True))
    assert [item.split for item in items()] == ["train"] * 9 + ["eval"] * 2 + ["test"]


def test_marked_times_beside_clips_are_no_transcripts():
    for name in [*numbered("crackle/{}", 2), *numbered("wheeze/w{}", 2)]:
        put(f"data/{name}.wav", sound([0.1, -0.1] * 4000))
        put(f"data/{name}.txt", "0.05\t0.579\t0\n")
    assert surveyed().spec.class_names == ["crackle", "wheeze"]


def test_a_broken_table_beside_folders_of_clips_can_be_ignored():
    for name in ("bark/1.wav", "siren/2.wav"):
        put(f"data/{name}", sound([0.1, -0.1] * 4000))
    put("data/a.xlsx", "broken")
    with pytest.raises(InputError, match=r"data.format=folders"):
        surveyed()
    assert surveyed(format="folders").spec.class_names == ["bark", "siren"]


@pytest.mark.parametrize(
    ("folders", "unlisted", "label", "taken"),
    [
        (("images", "holiday"), 6, lambda at: "ab"[at % 2], 8),
        (("monday", "tuesday"), 0, lambda at: "ab"[at % 2], 12),
        (("part_1", "part_2"), 6, lambda at: "ab"[at % 2], 12),
        (("cats", "dogs"), 6, lambda at: int(at < 8), 12),
    ],
)
def test_bare_names_match_only_in_folders_that_the_table_is_about(folders, unlisted, label, taken):
    photos([f"{folders[at >= 8]}/{at}.png" for at in range(12)] + numbered(folders[1] + "/x{}.png", unlisted))
    table("labels.csv", "file,label", ((f"{at}.png", label(at)) for at in range(12)))
    assert len(items()) == taken


def test_a_folder_that_is_gone_is_not_replaced_by_another():
    photos(numbered("unlabelled/{}.png"))
    table("labels.csv", "file,label", ((name, "a") for name in numbered("labelled/{}.png")))
    with pytest.raises(InputError, match="not here"):
        surveyed()


def test_a_name_may_be_escaped_as_in_a_url():
    names = photos(["img/a b.png", "img/c%20d.png"])
    table("a.csv", "file,label", [("/data/local-files/?d=img/a%20b.png", "a"), (names[1], "b")])
    assert [(item.source, item.label) for item in items()] == list(zip(names, "ab", strict=True))


@pytest.mark.parametrize("spell", [lambda path: path.absolute(), lambda path: f"../{path}"])
def test_a_table_may_name_files_outside_its_folder_and_their_changes_count(spell):
    photos(NAMES, root="elsewhere")
    table("a.csv", "file,label", ((spell(Path("elsewhere", name)), "ab"[at % 2]) for at, name in enumerate(NAMES)))
    assert [Path(item.file).resolve() for item in items()] == [Path("elsewhere", name).resolve() for name in NAMES]
    before = fetch.fingerprint(Data("data"))
    photos(NAMES[:1], root="elsewhere", size=(8, 8))
    assert fetch.fingerprint(Data("data")) != before


def test_a_table_in_an_archive_reaches_no_other_file_of_the_machine():
    photos(NAMES, root="elsewhere")
    table("a.csv", "file,label", ((Path("elsewhere", name).absolute(), "a") for name in NAMES))
    with pytest.raises(InputError, match="Unknown layout"):
        tfmill.convert(shutil.make_archive("packed", "zip", "data"), "out")


def test_boxes_after_each_name_are_no_classes():
    table("train.txt", "", ((name, "1,2,30,40,0 5,6,70,80,1") for name in photos(NAMES)), " ")
    with pytest.raises(InputError, match="holds boxes"):
        surveyed()


def test_two_paths_with_a_space_between_them_are_two_columns():
    pairs = zip(photos(NAMES), photos(numbered("other/t{}.png")), strict=True)
    table("train.txt", "", ((f"/old/set/{name}", f"/old/set/{target}") for name, target in pairs), " ")
    assert [item.target.rpartition("data/")[2] for item in items()] == numbered("other/t{}.png")


def test_beside_an_onset_the_offset_is_the_end():
    put("data/1.wav", sound([0.1, -0.1] * 8000))
    table("a.csv", "file,onset,offset,label", [("1.wav", 0.25, 0.75, "dog"), ("1.wav", 0.75, 1, "cat")])
    assert [(item.offset, item.length) for item in items()] == [(250_000, 500_000), (750_000, 250_000)]


def test_images_of_one_lesion_are_one_group():
    table("a.csv", "file,lesion_id,dx", ((name, f"L{at // 2}", "ab"[at // 6]) for at, name in enumerate(photos(NAMES))))
    assert [item.group for item in items()[:3]] == ["L0", "L0", "L1"]
