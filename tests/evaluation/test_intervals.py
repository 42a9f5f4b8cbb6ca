"""Confidence intervals, and how scores are shown."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy import stats

import tfmill
from tests.making import LINEAR, card, class_folders, encoded, put, shot, tinted
from tfmill.base import number_format
from tfmill.data.record_spec import RecordSpec
from tfmill.evaluation import statistics
from tfmill.modalities.image.image_spec import ImageSpec
from tfmill.tasks.classification.metrics import ClassificationMetrics
from tfmill.tasks.classification.target import ClassificationTarget
from tfmill.tasks.metrics import Metric

SPEC = RecordSpec("classification", ImageSpec((1, 1, 1), "stretch"), ClassificationTarget(("a", "b")))
METRICS = ClassificationMetrics(SPEC).definitions()


def interval(name, columns, groups, metrics=METRICS):
    return statistics.measure_with_intervals({name: metrics[name]}, columns, groups).intervals[name]


@pytest.mark.parametrize("right", [0, 31, 40])
def test_accuracy_has_wilsons_interval(right):
    columns = {"label": np.ones(40, int), "predicted": (np.arange(40) < right).astype(int)}
    expected = stats.binomtest(right, 40).proportion_ci(method="wilson")
    assert interval("accuracy", columns, np.arange(40)) == pytest.approx(list(expected), abs=1e-4)


@pytest.mark.parametrize(
    ("name", "truth", "copies"), [("accuracy", 0.86, 6), ("balanced_accuracy", 0.8, 1), ("mean", 3, 6)]
)
def test_intervals_cover_the_true_value_with_near_duplicates_and_rare_classes(name, truth, copies):
    random = np.random.default_rng(0)
    covered = []
    metrics = METRICS | {"mean": Metric(lambda columns: columns["level"].mean(), 0)}
    for _ in range(150):
        labels = (np.arange(60) < 12).astype(int)
        predicted = np.where(random.random(60) < np.where(labels, 0.7, 0.9), labels, 1 - labels)
        columns = {"label": labels, "predicted": predicted, "level": random.normal(3, 0.5, 60)}
        columns = {key: values.repeat(copies) for key, values in columns.items()}
        low, high = interval(name, columns, np.arange(60).repeat(copies), metrics)
        covered.append(low <= truth <= high and high - low < 0.4)
    assert np.mean(covered) >= 0.9


@pytest.mark.parametrize(
    ("value", "bounds", "shown"),
    [
        (0.93464, (0.884, 0.964), "0.93 (0.88 to 0.97)"),
        (0.85823, (0.8512, 0.8649), "0.858 (0.851 to 0.865)"),
        (28.9412, (28.31, 29.57), "28.9 (28.3 to 29.6)"),
        (1.0, (0.51, 1.0), "1.00 (0.51 to 1.00)"),
    ],
)
def test_a_score_has_no_more_digits_than_its_interval_allows(value, bounds, shown):
    assert number_format.with_interval(value, bounds) == shown


@pytest.mark.slow
def test_every_task_gives_intervals_and_a_count_in_the_summary_the_card_and_the_report(pushed, restorer, transcriber):
    for summary in (pushed.summary, restorer.summary, transcriber.summary):
        set_aside = summary["examples"]["eval"] - summary["scored_examples"]
        assert f"Not counted: {set_aside} held-out" in summary["caveats"][0] if set_aside else not summary["with_leaks"]
        for name, value in summary["metrics"].items():
            low, high = summary["intervals"][name]
            assert low <= value <= high and low < high
        page = Path(summary["report"]).read_text()
        assert f"On {summary['scored_examples']} held-out examples" in page
        assert number_format.with_interval(value, [low, high]).partition(" ")[2] in page


@pytest.mark.slow
def test_leaks_count_in_no_score_card_or_bound(cli):
    for thing in range(80):
        pixels = tinted(thing)
        put(f"data/{'train' if thing < 50 else 'test'}/{thing % 2}/{thing}.png", pixels)
        if thing < 10:
            put(f"data/test/{1 - thing % 2}/again{thing}.png", shot(pixels, thing))
    settings = LINEAR | {"gate.min.accuracy": 0.9, "export.formats": ["keras"]}
    summary = tfmill.run("data", workdir="work", settings=settings)
    for scores in (summary, card(summary["model"])):
        assert (scores["scored_examples"], scores["metrics"]["accuracy"]) == (30, 1)
    assert (summary["with_leaks"]["accuracy"], "with_leaks" in card(summary["model"])) == (0.75, False)
    flags = ["--set=train.model=linear", "--set=gate.min.accuracy=0.9", "--set=export.formats=[keras]"]
    again = cli("run", "data", "--workdir", "work", *flags).out
    assert "Scored    30 held-out examples" in again and "accuracy           1.00 (0.88 to 1.00)" in again
    assert f"Caveat    {summary['caveats'][-1]}\nUnchanged" in again
    from_records = tfmill.export("work", "keras", out="first")
    from_data = tfmill.export("work", "keras", out="second", data="data")
    for result in (summary, from_records, from_data):
        assert (result["exports"]["keras"]["examples"], result["exports"]["keras"]["metrics"]["accuracy"]) == (30, 1)
    on_training_data = tfmill.export("work", "keras", out="third", data="data/train")
    assert on_training_data["exports"]["keras"]["examples"] == 50
    assert "flatters" in on_training_data["warnings"][0]


@pytest.mark.slow
def test_held_out_splits_are_checked_against_the_schema_and_validation_says_its_size(cli):
    class_folders("data", counts=[("train", 40), ("val", 8), ("test", 12)])
    for file in list(Path("data/test").glob("*/*.png")):
        put(file.with_suffix(".jpg"), encoded(Image.open(file), "JPEG"))
        file.unlink()
    result = cli("run", "data", "--set", "train.model=linear", "--json")
    (caveat,) = result.json["caveats"]
    assert caveat.startswith("The test split does not fit the training split's schema in format") and "JPEG" in caveat
    header, first = (line.split() for line in result.err[result.err.index("   epoch") :].splitlines()[:2])
    assert first[header.index("val_examples")] == "24"
