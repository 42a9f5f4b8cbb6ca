"""Where a table fits several readings, tfmill asks, and each answer that it offers works."""

import io
import pickle
import shlex
import tomllib
from pathlib import Path

import pytest

import tfmill
from tests import making
from tests.data.formats.helpers import surveyed
from tests.estimators import classifier_spec
from tests.making import numbered, photos, put, sound, table
from tfmill import InputError
from tfmill.base.questions import Ambiguous, Reading, command_for
from tfmill.cli import asking
from tfmill.config.settings import Data
from tfmill.data.formats import fetch, missing_labels
from tfmill.data.records.planning import Planner
from tfmill.pipelines.recipe_files import parse_overrides

NAMES = numbered("img/{}.png")


def labelled(header, cells):
    table("a.csv", header, ((name, *cells(at)) for at, name in enumerate(photos(NAMES))))


def question():
    with pytest.raises(Ambiguous) as asked:
        surveyed()
    return asked.value


def answered(reading):
    return surveyed(**{key.removeprefix("data."): value for key, value in reading.settings.items()})


def classes_by_answer():
    return [answered(reading).spec.class_names for reading in question().readings]


def test_a_title_that_only_ends_in_a_usual_word_is_no_label():
    labelled("Image Index,Finding,Spacing[x,y]", lambda n: ["ab"[n % 2], 0.1, (0.1, 0.2)[n % 2]])
    assert question().seen == ["Finding    a, b", "Spacing[x  0.1", "y]         0.1, 0.2"]
    assert classes_by_answer()[0] == ["a", "b"]


def test_two_titles_that_say_label_are_asked_about_unless_they_agree():
    labelled("file,class,target", lambda n: ["ab"[n % 2], n % 2])
    assert surveyed().spec.class_names == ["a", "b"]
    labelled("file,class,target", lambda n: ["ab"[n % 2], n % 3])
    assert classes_by_answer() == [["a", "b"], ["0", "1", "2"]]


def test_groups_folds_and_row_numbers_are_no_candidates():
    labelled("file,id,patient_id,grade", lambda n: [100 + n, f"p{n // 2}", "ab"[n % 2]])
    assert surveyed().spec.class_names == ["a", "b"]


def test_flags_beside_another_column_are_one_reading_of_two():
    labelled("file,eyes,blur,appeal", lambda n: [n % 2, n // 2 % 2, "xyz"[n % 3] + "1"])
    assert classes_by_answer() == [["x1", "y1", "z1"], ["eyes", "blur"]]


def test_minus_one_beside_zero_may_be_a_grade():
    labelled("file,label", lambda n: [n % 3 - 1])
    assert [sorted(classes) for classes in classes_by_answer()] == [["-1", "0", "1"], ["0", "1"]]


@pytest.mark.parametrize(
    ("labels", "roles", "is_left_out"),
    [
        ("-1 1", "train train", False),
        ("-2 -1 0", "train train train", False),
        ("-1 cat dog", "train train train", True),
        ("-1 1 2", "train train train", True),
        ("-1 0 1", "test train train", True),
    ],
)
def test_minus_one_is_not_asked_about_where_it_is_clear(labels, roles, is_left_out):
    assert missing_labels.leaves_out_minus_one(labels.split(), roles.split(), "It", Data()) == is_left_out


def test_one_zero_and_minus_one_under_tags_have_two_readings():
    labelled("file,rust,scab", lambda n: [n % 3 - 1, 1])
    unknown_by_answer = [
        sorted(item.source for item in answered(reading).scan.items if "unknown" in item.label)[0]
        for reading in question().readings
    ]
    assert unknown_by_answer == ["img/0.png", "img/1.png"]


@pytest.mark.parametrize(("encoding", "classes"), [("cp1250", ["pęknięcie", "łuska"]), ("cp1251", ["кот", "пёс"])])
def test_an_encoding_is_offered_with_what_it_makes_of_the_labels(encoding, classes):
    labelled("file,label", lambda n: [classes[n % 2]])
    put("data/a.csv", Path("data/a.csv").read_text().encode(encoding))
    (reading,) = [reading for reading in question().readings if classes[0] in reading.meaning]
    assert answered(reading).spec.class_names == classes
    assert surveyed(classifier_spec((16, 16, 3), tuple(classes))).scan.items[0].label in classes


def test_a_split_column_of_other_values_is_not_passed_over():
    labelled("file,label,split", lambda n: ["ab"[n % 2], "PQ"[n < 4]])
    _, hold_out_q, _ = question().readings
    assert sum(item.split == "eval" for item in answered(hold_out_q).scan.items) == 4


def test_a_transcript_and_a_label_are_asked_about():
    for name in numbered("{}.wav"):
        put(f"data/{name}", sound([0.1, -0.1] * 2000))
    table("a.csv", "path,text,label", ((f"{n}.wav", f"go {n}", "ab"[n % 2]) for n in range(12)))
    assert [answered(reading).plan.task for reading in question().readings] == ["transcription", "classification"]


def test_a_served_model_keeps_its_column_when_another_is_added():
    labelled("file,camera,grade", lambda n: ["ns"[n % 2], "ab"[n // 2 % 2]])
    survey = surveyed(classifier_spec((16, 16, 3), ("a", "b")))
    assert {item.label for item in survey.scan.items} == {"a", "b"}
    assert "data.label=grade" in survey.scan.notes[-1]


def test_of_two_columns_with_the_served_classes_only_its_recipe_can_choose():
    labelled("file,first,second", lambda n: ["ab"[n % 2], "ab"[n // 2 % 2]])
    data = Data("data")
    served = classifier_spec((16, 16, 3), ("a", "b"))
    tree = fetch.tree(data, Path("scratch"))
    with pytest.raises(Ambiguous):
        Planner(data, served, False, "").plan(tree, Path("scratch"))
    planner = Planner(data, served, False, "", earlier_settings=lambda: {"data.label": "second"})
    assert "second" in planner.plan(tree, Path("scratch")).plan.labels_from


@pytest.mark.parametrize("title", ["grade", "2", "true", "it's $(x); y", "1.50", "[a]", "2026-01-01", "a=b"])
def test_a_title_comes_through_the_shell_as_it_is(title):
    _, assignment = shlex.split(command_for(Reading("", {"data.label": title})))
    assert parse_overrides([assignment]) == {"data.label": title}


def test_a_question_survives_the_way_to_another_process():
    asked = Ambiguous("Which?", [Reading("this", {"data.label": "a"})], ["a  1, 2"])
    assert str(pickle.loads(pickle.dumps(asked))) == str(asked)


def test_a_command_offers_itself_with_each_answer(cli):
    labelled("file,colour,kind", lambda n: ["rg"[n % 2], "ab"[n // 2 % 2]])
    offered = cli("convert", "data", "--out", "my records").err.splitlines()[-1]
    assert offered.strip() == "tfmill convert data --out 'my records' --set data.label=kind"


def test_init_asks_on_a_terminal_and_writes_the_answers(cli, monkeypatch):
    labelled("file,colour,grade", lambda n: ["rg"[n % 2], n % 3 - 1])
    monkeypatch.setattr(asking, "has_terminal", lambda: True)
    monkeypatch.setattr("sys.stdin", io.StringIO("7\n2\n1\n"))
    cli("init", "data")
    written = tomllib.loads(Path("data.toml").read_text())["data"]
    assert written.items() >= {"label": "grade", "minus_one": "label"}.items()


@pytest.mark.parametrize("titles", ["left,right", "image,image2"])
def test_two_columns_of_files_are_asked_about(titles):
    photos(numbered("other/r{}.png"))
    labelled(f"{titles},label", lambda n: [f"other/r{n}.png", "ab"[n % 2]])
    assert [min(answered(reading).scan.items).source for reading in question().readings] == [
        "img/0.png",
        "other/r0.png",
    ]


@pytest.mark.parametrize("title", ["rater_id", "user", "x"])
def test_opinions_and_objects_give_no_tags_unasked(title):
    table("a.csv", f"file,label,{title}", ((name, "ab"[who], who) for name in photos(NAMES) for who in (0, 1)))
    assert classes_by_answer() == [["a", "b"]]


def test_tables_that_disagree_give_no_tags():
    labelled("file,label", lambda n: ["a"])
    table("b.csv", "file,label", ((name, "b") for name in NAMES))
    with pytest.raises(InputError, match="listed twice"):
        surveyed()


def test_a_column_of_masks_is_no_second_input():
    photos(numbered("drawn/m{}.png"))
    labelled("file,mask,label", lambda n: [f"drawn/m{n}.png", "ab"[n % 2]])
    assert surveyed().spec.class_names == ["a", "b"]


def test_the_only_candidates_of_two_tables_are_not_mixed():
    labelled("file,diagnosis", lambda n: ["ab"[n % 2]])
    table("b.csv", "file,site", zip(photos(numbered("img/t{}.png")), "xy" * 6, strict=True))
    assert classes_by_answer() == [["a", "b"], ["x", "y"]]


def test_a_flag_of_the_test_table_does_not_stand_in_for_its_withheld_labels():
    labelled("file,male,label", lambda n: [n // 2 % 2, n % 2])
    table("test.csv", "file,male", zip(photos(numbered("test/t{}.png")), "01" * 6, strict=True))
    assert sorted(item.source for item in surveyed().scan.items) == sorted(NAMES)


@pytest.mark.parametrize(("title", "values"), [("test", "1 0 0"), ("phase", "holdout test train")])
def test_a_column_that_speaks_of_splits_is_not_passed_over(title, values):
    labelled(f"file,label,{title}", lambda n: ["ab"[n % 2], values.split()[n % 3]])
    assert question().readings[-1].settings == {"data.split_by": "none"}
    assert all(answered(reading).scan.items for reading in question().readings)


def test_a_table_that_contradicts_the_folders_of_clips_is_asked_about():
    rows = [("bark/1.wav", "siren"), ("bark/2.wav", "bark"), ("siren/3.wav", "siren"), ("siren/4.wav", "siren")]
    for name, _ in rows:
        put(f"data/{name}", sound([0.1, -0.1] * 2000))
    table("a.csv", "path,label", rows)
    assert [min(answered(reading).scan.items).label for reading in question().readings] == ["siren", "bark"]


def test_labels_of_clips_that_do_not_recur_are_never_taken_for_speech_unasked():
    for name in numbered("{}.wav", 3):
        put(f"data/{name}", sound([0.1, -0.1] * 2000))
    table("a.csv", "path,class_name", ((f"{n}.wav", f"Myotis {'abc'[n]}") for n in range(3)))
    assert surveyed().plan.task == "classification"
    table("a.csv", "path,label", ((f"{n}.wav", f"go to slide {n} please") for n in range(3)))
    assert [answered(reading).plan.task for reading in question().readings] == ["classification", "transcription"]


def test_neither_an_empty_column_nor_a_folder_of_figures_is_offered():
    photos(["doc/figure.png"])
    labelled("file,grade,site,survival", lambda n: ["ab"[n % 2], "ns"[n // 6], ""])
    assert [reading.settings for reading in question().readings] == [{"data.label": "grade"}, {"data.label": "site"}]


def test_a_column_without_a_title_is_held_out_by_its_number():
    labelled("", lambda n: ["ab"[n % 2], "ns"[n // 9]])
    assert sum(item.split == "eval" for item in surveyed(label="2", split_by="3", holdout=("s",)).scan.items) == 3


def test_init_says_what_will_be_skipped(cli):
    labelled("file,label", lambda n: [("a", "b", "NA")[n % 3]])
    assert "4 of 12 items will be skipped" in cli("init", "data").err


@pytest.mark.slow
def test_an_answer_lasts_through_later_versions():
    making.by_camera("data", counts=[("train", 60), ("test", 30)])
    rows = [line.split(",") for line in Path("data/labels.csv").read_text().splitlines()[1:]]
    shifted = [row[1] for row in rows[1:] + rows[:1]]
    table(
        "labels.csv", "path,first,second", ((row[0], other, row[1]) for row, other in zip(rows, shifted, strict=True))
    )
    settings = {"train.model": "linear", "gate.tolerance": 1}
    assert tfmill.run("data", settings=settings | {"data.label": "second"})["status"] == "pushed"
    for seed in (1, 2):
        summary = tfmill.run("data", settings=settings | {"train.seed": seed})
        assert Path(summary["model"]).name == str(seed + 1)
        assert "data.label=second" in str(summary["warnings"])
