"""The scores of an anomaly detector, and the gate's rules."""

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from tfmill.data.record_spec import RecordSpec
from tfmill.evaluation import statistics
from tfmill.modalities.image.grid_spec import GridImageSpec
from tfmill.tasks.anomaly import roc
from tfmill.tasks.anomaly.metrics import AnomalyMetrics
from tfmill.tasks.anomaly.target import AnomalyTarget
from tfmill.tasks.metrics import RivalScores, measure, restricted_to


def scorer(*kinds):
    return AnomalyMetrics(RecordSpec("anomaly", GridImageSpec((16, 16, 1), "stretch"), AnomalyTarget(("good", *kinds))))


def columns(*by_class, false_alarms=0.05):
    labels = np.repeat(range(len(by_class)), list(map(len, by_class)))
    return {"score": np.concatenate(by_class), "label": labels, "false_alarms": np.full(len(labels), false_alarms)}


def test_the_areas_are_those_of_scikit_learn():
    random = np.random.default_rng(0)
    is_defect = random.random(5000) < 0.1
    scores = random.lognormal(is_defect * 0.5, 0.5)
    tied = scores.round(1)
    assert roc.area(tied[~is_defect], tied[is_defect]) == pytest.approx(roc_auc_score(is_defect, tied))
    of_histograms = roc.area_of_histograms(roc.histograms(scores, is_defect))
    assert of_histograms == pytest.approx(roc_auc_score(is_defect, scores), abs=2e-4)


def test_each_kind_is_scored_against_the_good_images():
    scores = columns([0.5, 0.7, 0.9, 1.1], [2, 3], [0.8, 1.2])
    assert measure(scorer("hole", "dent"), scores) == {"auroc": 14 / 16, "recall": 0.75, "false_alarm_rate": 0.25}
    by_kind = {"auroc.hole": 1, "recall.hole": 1, "auroc.dent": 0.75, "recall.dent": 0.5}
    assert scorer("hole", "dent").per_class(scores) == by_kind


def test_the_verdict_says_when_it_rests_on_synthetic_defects():
    good = np.linspace(0.4, 0.9, 12)
    scores = columns(good) | {"synthetic": good + 1}
    assert measure(scorer(), scores) == {"synthetic_auroc": 1, "synthetic_recall": 1, "false_alarm_rate": 0}
    check = scorer().beats_baseline(scores)
    assert (check.passed, "synthetic defects alone" in check.text) == (True, True)
    assert not scorer().beats_baseline(scores | {"synthetic": good + 0.01}).passed
    assert "only 0 of 12 synthetic" in next(scorer().defects(scores | {"synthetic": good})).text


def test_too_many_false_alarms_and_a_kind_that_is_never_found_make_a_model_unusable():
    good = [0.5] * 28 + [1.5] * 12
    found = [defect.text for defect in scorer("hole", "dent").defects(columns(good, [2] * 20, [0.9] * 20))]
    assert [text.split(",")[0].split(" (")[0] for text in found] == [
        "it flags 12 of 40 good images",
        "it never finds class dent",
    ]
    assert not list(scorer("hole").defects(columns(good, [2] * 20, false_alarms=0.25)))


def test_a_threshold_that_goes_wrong_is_noticed_although_the_auroc_stays():
    good, defects = np.linspace(0.5, 0.9, 40), np.linspace(1.1, 2, 20)
    served = RivalScores("version 1", columns(good, defects), ())

    def collapses(factor, **options):
        return "".join(scorer("hole").collapses(columns(good * factor, defects * factor, **options), served, 0))

    assert "Have bad parts got among the good ones?" in collapses(0.5)
    assert "and version 1 does not" in collapses(1.5)
    assert collapses(0.95) == collapses(0.5, false_alarms=0.001) == ""


@pytest.mark.parametrize("scores", [columns([0.5, 0.6, 1.2]), columns([], [0.5, 2, 3])])
def test_a_slice_of_one_kind_scores_its_right_verdicts(scores):
    measured = statistics.measure_task(scorer("hole"), scores, np.arange(3))
    assert measured.metrics["auroc"] == pytest.approx(2 / 3)
    assert not scorer("hole").beats_baseline(scores).passed


def test_a_perfect_score_on_few_images_is_not_certain():
    measured = statistics.measure_task(scorer("hole"), columns([0.5] * 5, [2] * 30), np.arange(35))
    assert measured.intervals["auroc"][0] < 0.7 < measured.intervals["recall.hole"][0] < 0.95


def test_a_new_kind_of_defect_does_not_keep_two_models_from_being_compared():
    metrics = scorer("hole", "dent")
    assert restricted_to(metrics, scorer("hole").spec) is metrics
