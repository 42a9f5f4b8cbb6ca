"""data.split_by and data.holdout hold out a fold, a site or a day."""

from pathlib import Path

import pytest

import tfmill
from tests import making
from tests.making import LINEAR, numbered, photos, put, table
from tfmill.base.questions import Ambiguous

SITES = ("north", "south", "NA")


def held_out(**settings):
    """The numbers in the names of the held-out files."""
    splits = making.read(**settings)[2]
    return sorted(int(Path(source).stem.rpartition("_")[2]) for source, split in splits.items() if split != "train")


def by_site(title="site", folder="", start=0, sites=SITES):
    numbers = range(start, start + 12)
    photos([f"{folder}img/{at}.png" for at in numbers])
    rows = ((f"img/{at}.png", "ab"[at % 2], sites[at % len(sites)]) for at in numbers)
    table(f"{folder}labels.csv", f"path,label,{title}", rows)


@pytest.mark.parametrize("title", ["site", "Site Name", "dataset"])
def test_a_column_holds_out_its_values(title):
    by_site(title)
    assert held_out(split_by=title.lower(), holdout="south") == [1, 4, 7, 10]
    assert held_out(split_by=title, holdout="south,NA") == [1, 2, 4, 5, 7, 8, 10, 11]


def test_the_column_may_lie_in_a_table_beside_class_folders():
    names = photos(f"{'ab'[at % 2]}/{at}.png" for at in range(12))
    table("folds.csv", "file,fold", ((name, f"{at // 4}.0") for at, name in enumerate(names)))
    assert held_out(split_by="fold", holdout=2) == [8, 9, 10, 11]
    assert making.read(split_by="fold", holdout=2)[0]["left_out"] == []


def test_a_folder_is_named_by_any_part_of_its_path_and_a_pattern_looks_in_the_name():
    photos(f"{'ab'[at % 2]}/cam{1 + 10 * (at // 8)}/day{at // 4}_{at}.png" for at in range(12))
    assert held_out(split_by="folder", holdout="cam1") == list(range(8))
    assert held_out(split_by="folder", holdout="a/cam11/") == [8, 10]
    assert held_out(split_by=r"^day(\d)", holdout=1) == [4, 5, 6, 7]


def test_the_setting_replaces_the_datas_own_splits_and_says_so():
    photos(f"{'train' if at < 8 else 'test'}/{'ab'[at % 2]}/day{at % 3}_{at}.png" for at in range(12))
    assert held_out(split_by=r"^day(\d)", holdout=0) == [0, 3, 6, 9]
    warnings = making.read(split_by=r"^day(\d)", holdout=0)[0]["warnings"]
    assert warnings == [
        "data.split_by replaces the data's own splits, so 3 examples of its held-out splits are trained on."
    ]


def test_a_span_can_be_held_out_and_a_value_need_not_be_in_every_span():
    by_site(folder="2026-01-01/", sites=["north"])
    by_site(folder="2026-01-02/", start=12)
    assert held_out(split_by="folder", holdout="2026-01-02", settle_seconds=0) == list(range(12, 24))
    assert held_out(split_by="site", holdout="south", settle_seconds=0) == [13, 16, 19, 22]
    with pytest.raises(tfmill.InputError, match=r"west, which no example has.*NA \(4\), north \(16\), south \(4\)"):
        held_out(split_by="site", holdout="west", settle_seconds=0)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"split_by": "site", "holdout": "north,west"}, r"names west, which no example has.*north \(4\), south \(4\)"),
        ({"split_by": "site", "holdout": list(SITES)}, "leaves none to train on"),
        ({"split_by": "cite", "holdout": "north"}, "is no column of a table.*The columns are: .*site"),
        ({"split_by": "(", "holdout": "north"}, "not a valid regular expression"),
    ],
)
def test_a_setting_that_does_not_fit_is_refused_with_what_exists(settings, message):
    by_site()
    with pytest.raises(tfmill.InputError, match=message):
        making.read(**settings)


@pytest.mark.parametrize(("settings", "count"), [({"split_by": "site"}, 3), ({"holdout": "south"}, 1)])
def test_one_key_alone_gets_the_other_offered(settings, count):
    by_site()
    with pytest.raises(Ambiguous) as asked:
        making.read(**settings)
    assert len(asked.value.readings) == count
    for reading in asked.value.readings:
        answer = {key.removeprefix("data."): value for key, value in reading.settings.items()}
        assert len(held_out(**settings, **answer)) == 4


def test_a_divided_group_is_named():
    rows = ((name, "ab"[at % 2], at // 4, at // 6) for at, name in enumerate(photos(numbered("img/{}.png"))))
    table("labels.csv", "path,label,patient,day", rows)
    (warning,) = making.read(split_by="day", holdout=1)[0]["warnings"]
    assert "divides 1 group (1), so no score counts 2 held-out examples" in warning


@pytest.mark.parametrize(
    ("folds", "settings", "follows"),
    [(("1", "2", "3"), {}, True), (("1", "2", "3"), {"split_by": "none"}, False), (("no", "yes", "yes"), {}, False)],
)
def test_a_column_called_fold_gives_the_split_only_if_it_holds_folds(folds, settings, follows):
    by_site("fold", sites=folds)
    assert (held_out(label="label", **settings) == [0, 3, 6, 9]) is follows


def test_a_fold_called_train_is_trained_on():
    by_site("fold", sites=("train", "train", "val"))
    assert held_out() == [2, 5, 8, 11]


@pytest.mark.slow
def test_another_holdout_makes_a_new_split_on_which_the_served_model_is_not_scored():
    for at in range(90):
        put(f"data/{'ab'[at % 2]}/{at % 3}_{at}.png", making.tinted(at))
    settings = LINEAR | {"data.split_by": r"^(\d)_", "data.holdout": 0}
    assert tfmill.run("data", workdir="work", settings=settings)["status"] == "pushed"
    summary = tfmill.run("data", workdir="work", settings=settings | {"data.holdout": [0, 1]})
    assert summary["examples"] == {"train": 30, "eval": 60}
    assert any("on 30 shared examples" in check["text"] for check in summary["checks"])
