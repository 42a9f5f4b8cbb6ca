from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from PIL import Image
from scipy import stats

import tfmill
from tests.making import LINEAR, class_folders, encoded, put, shot, tinted
from tfmill.core.base import figures
from tfmill.core.evaluation import intervals
from tfmill.core.formats.records import Examples
from tfmill.core.tasks.classification.layout import Classes
from tfmill.core.tasks.classification.scorer import Scores
from tfmill.core.tasks.scorer import Metric

METRICS = Scores(Classes(("a", "b"), (1, 1, 1), "stretch")).metrics()


def interval(name, columns, folds, metrics=METRICS):
    return intervals.measured({name: metrics[name]}, columns, Examples([], pa.table({"fold": folds}))).intervals[name]


@pytest.mark.parametrize("right", [0, 31, 40])
def test_accuracy_has_wilsons_interval(right):
    columns = {"label": np.ones(40, int), "predicted": (np.arange(40) < right).astype(int)}
    expected = stats.binomtest(right, 40).proportion_ci(method="wilson")
    assert interval("accuracy", columns, np.arange(40)) == pytest.approx(list(expected), abs=1e-4)


@pytest.mark.parametrize(
    ("name", "truth", "shots"), [("accuracy", 0.86, 6), ("balanced_accuracy", 0.8, 1), ("mean", 3, 6)]
)
def test_intervals_hold_the_truth_with_related_shots_and_rare_classes(name, truth, shots):
    random, held = np.random.default_rng(0), []
    metrics = METRICS | {"mean": Metric(lambda columns: columns["level"].mean(), 0)}
    for _ in range(150):
        labels = (np.arange(60) < 12).astype(int)
        predicted = np.where(random.random(60) < np.where(labels, 0.7, 0.9), labels, 1 - labels)
        columns = {"label": labels, "predicted": predicted, "level": random.normal(3, 0.5, 60)}
        columns = {key: values.repeat(shots) for key, values in columns.items()}
        low, high = interval(name, columns, np.arange(60).repeat(shots), metrics)
        held.append(low <= truth <= high and high - low < 0.4)
    assert np.mean(held) >= 0.9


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
    assert figures.with_interval(value, bounds) == shown


@pytest.mark.slow
def test_every_task_gives_intervals_and_a_count_in_the_summary_the_card_and_the_report(pushed, restorer, transcriber):
    for summary in (pushed.summary, restorer.summary, transcriber.summary):
        assert summary["scored_examples"] == summary["examples"]["eval"]
        for name, value in summary["metrics"].items():
            low, high = summary["intervals"][name]
            assert low <= value <= high and low < high
        page = Path(summary["report"]).read_text()
        assert f"On {summary['scored_examples']} held-out examples" in page
        assert figures.with_interval(value, [low, high]).partition(" ")[2] in page


@pytest.mark.slow
def test_with_the_users_own_splits_the_score_without_leaks_stands_beside_the_full_one(cli):
    for thing in range(80):
        put(f"data/{'train' if thing < 50 else 'test'}/{thing % 2}/{thing}.png", pixels := tinted(thing))
        if thing < 10:
            put(f"data/test/{thing % 2}/again{thing}.png", shot(pixels, thing))
    summary = tfmill.run("data", workdir="work", settings=LINEAR)
    assert (summary["scored_examples"], summary["without_leaks"]["scored_examples"]) == (40, 30)
    assert "without them accuracy is 1.00 (0.88 to 1.00). Remove them" in summary["caveats"][-1]
    again = cli("run", "data", "--workdir", "work", "--set", "train.model=linear").out
    assert "Scored    40 held-out examples" in again and "accuracy           1.00 (0.91 to 1.00)" in again
    assert f"Caveat    {summary['caveats'][-1]}\nUnchanged" in again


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
