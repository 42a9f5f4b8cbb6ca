"""Multi-label, regression and audio classification targets, however they are written down."""

import dataclasses
import itertools
import json
from pathlib import Path

import numpy as np
import pytest

import tfmill
from tests import making_targets
from tests.data.formats.helpers import surveyed
from tests.estimators import classifier_spec
from tests.making import noise, numbered, photos, put, sound, table
from tfmill import InputError
from tfmill.config.settings import Data
from tfmill.data.formats import numbers, tag_lists, targets
from tfmill.data.formats.base import Scan

TAGS = [["rust"], ["rust", "scab"], [], ["mould", "scab"], ["scab"], ["mould"]] * 4


def labels_of(survey):
    return [item.label for item in sorted(survey.scan.items, key=lambda item: int(Path(item.source).stem))]


def one_cell(write):
    return lambda names: table("a.tsv", "image\tlabels", zip(names, map(write, TAGS), strict=True), "\t")


def flags(yes, no):
    def write(names):
        rows = (
            (n, *(yes if t in tags else no for t in ("mould", "rust", "scab")))
            for n, tags in zip(names, TAGS, strict=True)
        )
        table("a.csv", "image,mould,rust,scab", rows)

    return write


TAG_WRITERS = {
    **{name: one_cell(between.join) for name, between in (("spaces", " "), ("commas", ", "), ("bars", "|"))},
    "line-breaks": one_cell(lambda tags: '"' + "\n".join(tags) + '"'),
    "python": one_cell(repr),
    "nan": one_cell(lambda tags: ";".join(reversed(tags)) or "NaN"),
    "ones": flags(1, 0),
    "crosses": flags("x", ""),
    "rows": lambda names: table(
        "a.csv", "image,label", ((name, tag) for name, tags in zip(names, TAGS, strict=True) for tag in tags or [""])
    ),
    "json": lambda names: put("data/labels.json", json.dumps(dict(zip(names, TAGS, strict=True)))),
    "lines": lambda names: table(
        "metadata.jsonl", "", ([json.dumps({"file_name": n, "tags": t})] for n, t in zip(names, TAGS, strict=True))
    ),
}


@pytest.mark.parametrize("writer", TAG_WRITERS)
def test_multi_label_targets_are_the_same_however_they_are_written(writer):
    TAG_WRITERS[writer](photos(numbered("img/{}.png", 24)))
    survey = surveyed()
    assert survey.plan.task == "tagging"
    assert survey.spec.class_names == ["mould", "rust", "scab"]
    assert survey.scan.skipped == []
    assert list(map(tag_lists.unpacked, labels_of(survey))) == TAGS


def test_a_tag_may_have_spaces_where_commas_part_them():
    assert tag_lists.read(["leaf spot, rust", "leaf spot", ""]) == ['["leaf spot", "rust"]', '["leaf spot"]', "[]"]


def test_tags_that_differ_only_by_case_are_named():
    table(
        "a.csv", "image,tags", zip(photos(numbered("img/{}.png", 24)), ["rust", "Rust scab", "scab"] * 8, strict=True)
    )
    with pytest.raises(InputError, match=r"data\.rename\.Rust=rust"):
        surveyed()


def test_two_words_that_always_come_together_are_named_and_none_is_no_tag():
    cells = ["leaf spot", "rust leaf spot", "rust", "None", "-", "rust scab"] * 4
    table("a.csv", "image,tags", zip(photos(numbered("img/{}.png", 24)), cells, strict=True))
    survey = surveyed()
    assert survey.spec.class_names == ["leaf", "rust", "scab", "spot"]
    assert [note for note in survey.scan.notes if "leaf spot" in note and "for two tags" in note]


def test_a_dropped_tag_leaves_its_images_and_two_tags_may_be_joined():
    TAG_WRITERS["spaces"](photos(numbered("img/{}.png", 24)))
    survey = surveyed(drop=("mould",), rename={"scab": "rust"})
    assert survey.spec.class_names == ["rust"]
    assert labels_of(survey)[1:6:2] == ['["rust"]', '["rust"]', "[]"]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1.5", "-2e-3", "−4", ".5", "n.a."], [1.5, -0.002, -4, 0.5, None]),
        (["1,5", "1,234", "1.234,5"], [1.5, 1.234, 1234.5]),
        (["1,234", "2.5", "1,234,567"], [1234, 2.5, 1234567]),
        (["12 kg", "1 200,5kg", "0"], [12, 1200.5, 0]),
        (["–2.5%", "0", "7−"], [-2.5, 0, None]),
        (["$1,200.50", "$3"], [1200.5, 3]),
        (["1.234", "2.345", "1e999"], [1.234, 2.345, None]),
    ],
)
def test_numbers_are_read_as_people_write_them(cells, values):
    assert [float(value) if value else None for value in numbers.read(cells, "It")] == values


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1,234", "5"], "decimal mark or not"),
        (["1 kg", "900 g"], "mixes units: g, kg"),
        (["cat", "dog"], "numbers"),
        (["1.5k", "900"], "mixes units: k, none"),
        (["0.4 kg", "409"], "mixes units"),
    ],
)
def test_numbers_that_are_unclear_are_refused(cells, message):
    with pytest.raises(InputError, match=message):
        targets.read(cells, "", "It", Data("data", task="regression"), Scan("regression", [], None))


def test_whole_numbers_that_may_be_either_need_the_task_unless_a_model_has_settled_it():
    values = list(map(str, range(100, 3100, 100)))
    table("a.csv", "image,target", zip(photos(numbered("img/{}.png", 30)), values, strict=True))
    with pytest.raises(InputError, match=r"(?s)data.task=regression.*data.task=classification"):
        surveyed()
    assert surveyed(task="regression").spec.target.median == 1550
    assert surveyed(classifier_spec((16, 16, 3), tuple(values))).spec.class_names == values


@pytest.mark.parametrize("may_start_over", [False, True])
def test_ages_that_a_served_model_has_as_classes_stay_so(may_start_over):
    ages = list(map(str, range(20, 50)))
    table("a.csv", "image,age", zip(photos(numbered("img/{}.png", 30)), ages, strict=True))
    kept = surveyed(classifier_spec((16, 16, 3), tuple(ages)), may_start_over)
    assert surveyed().plan.task == "regression"
    assert kept.spec.class_names == ages
    assert "data.task=regression" in kept.scan.notes[-1]


@pytest.mark.parametrize(("later", "named"), [("{} kg", "around 24.5 kg .*around 24.5 g"), ("0.0{}", "around 0.0245")])
def test_a_span_in_another_unit_is_refused(later, named):
    for span, form in (("span-1", "{} g"), ("span-2", later)):
        names = numbered("{}.png", 30)
        photos([f"{span}/{name}" for name in names])
        table(f"{span}/a.csv", "image,weight", ((name, form.format(at + 10)) for at, name in enumerate(names)))
    with pytest.raises(InputError, match=named):
        tfmill.convert("data", "out", settings={"data.settle_seconds": 0})


@pytest.mark.parametrize(("odd", "is_named"), [(-999, True), (99, False)])
def test_a_value_that_may_stand_for_a_missing_one_gets_a_warning(odd, is_named):
    values = [odd if at % 20 == 0 else at + 10.5 for at in range(80)]
    table("a.csv", "image,weight", zip(photos(numbered("img/{}.png", 80)), values, strict=True))
    assert any("stands for a missing value" in warning for warning in tfmill.check("data")["warnings"]) == is_named


def test_regression_targets_in_another_unit_are_other_data():
    making_targets.measured(counts=[("train", 30)])
    spec = surveyed().spec
    assert surveyed(spec).spec == spec
    in_kilograms = dataclasses.replace(spec.target, median=spec.target.median / 1000, spread=spec.target.spread / 1000)
    with pytest.raises(InputError, match="other data"):
        surveyed(dataclasses.replace(spec, target=in_kilograms))


@pytest.mark.parametrize(
    ("y", "task", "names"),
    [
        (np.arange(30) / 7, "regression", None),
        (noise(0, (30, 3)) > 100, "tagging", ["0", "1", "2"]),
        (noise(0, (30, 6, 6)) // 100, "segmentation", ["0", "1", "2"]),
        (np.eye(3)[noise(0, (30, 6, 6)) // 100], "segmentation", ["0", "1", "2"]),
    ],
)
def test_arrays_hold_targets_for_any_task(y, task, names):
    summary = tfmill.convert((noise(0, (30, 6, 6, 3)), y), "out")
    assert summary["task"] == task
    assert summary["classes"] == names
    assert sum(summary["examples"].values()) == 30


def clips(names):
    for at, name in enumerate(names):
        put(f"data/{name}", sound(np.random.default_rng(at).uniform(-0.3, 0.3, 2000)))
    return names


@pytest.mark.parametrize(
    ("header", "cells", "task"),
    [
        ("filename,label", lambda n: [("dog_bark", "siren")[n % 2]], "classification"),
        ("filename,fold,category", lambda n: [1, ("dog", "siren")[n % 2]], "classification"),
        ("", lambda n: [("dog_bark", "siren")[n % 2]], "classification"),
        ("filename,tags", lambda n: [" ".join(TAGS[n])], "tagging"),
        ("filename,dog,siren", lambda n: [n % 2, n // 2 % 2], "tagging"),
        ("filename,rpm", lambda n: [n * 10.37 + 1], "regression"),
    ],
)
def test_a_clip_takes_any_target(header, cells, task):
    table("meta.csv", header, ((name, *cells(at)) for at, name in enumerate(clips(numbered("audio/{}.wav", 24)))))
    survey = surveyed()
    assert survey.plan.task == task
    assert survey.spec.input.seconds == 0.25
    assert len(survey.scan.items) == 24


def test_single_words_under_another_title_may_be_classes_or_speech():
    table("meta.csv", "filename,word", zip(clips(numbered("audio/{}.wav")), itertools.cycle(["yes", "no"])))
    with pytest.raises(InputError, match=r"(?s)data.task=classification.*data.task=transcription"):
        surveyed()
    assert surveyed(task="classification").spec.class_names == ["no", "yes"]


@pytest.mark.parametrize("make", ["tagged", "measured", "masked", "sounded"])
def test_our_own_records_are_read_back_as_what_they_are(make):
    first = tfmill.convert(getattr(making_targets, make)(counts=[("train", 24), ("test", 8)]), "out")
    again = tfmill.convert("out", "again")
    assert [again[key] for key in ("task", "classes", "examples")] == [
        first[key] for key in ("task", "classes", "examples")
    ]
    first_batch, second_batch = (
        next(iter(tfmill.dataset(folder, "train", batch_size=24, shuffle=False))) for folder in ("out", "again")
    )
    assert np.array_equal(*(np.sort(np.reshape(labels, (24, -1)).sum(1)) for _, labels in (first_batch, second_batch)))


def test_a_later_span_may_bring_a_new_tag_or_look_like_classes():
    for span, cells in (("span-1", ["rust scab", "scab", "rust"]), ("span-2", ["mould", "rust", "scab"])):
        names = [name.partition("/")[2] for name in photos(numbered(span + "/img/{}.png"))]
        table(f"{span}/a.csv", "image,label", zip(names, itertools.cycle(cells)))
    summary = tfmill.convert("data", "out", settings={"data.settle_seconds": 0})
    assert summary["task"] == "tagging"
    assert summary["classes"] == ["rust", "scab", "mould"]
    datasets = (tfmill.dataset("out", split, batch_size=24) for split in summary["examples"])
    assert sum(np.sum(multi_hot, 0) for batches in datasets for _, multi_hot in batches).tolist() == [12, 12, 4]
