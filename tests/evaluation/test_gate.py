"""The gate in whole runs. Its single rules are in test_rules.py."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from sklearn import metrics as reference

import tfmill
from tests import making
from tests.making import FAST, FAST_FLAGS, cached, class_folders, put, snapshot
from tfmill.data.record_spec import RecordSpec
from tfmill.modalities.image.image_spec import ImageSpec
from tfmill.tasks.classification.metrics import ClassificationMetrics
from tfmill.tasks.classification.target import ClassificationTarget

SPEC = RecordSpec("classification", ImageSpec((1, 1, 1), "stretch"), ClassificationTarget(("a", "b", "c")))
METRICS = ClassificationMetrics(SPEC)


def test_a_missed_bound_is_refused_with_both_numbers_and_again_without_training(pushed, cli):
    shutil.copytree(pushed.workdir, "work")
    shutil.rmtree("work/serving")
    arguments = ("run", pushed.data, "--workdir", "work", *FAST_FLAGS, "--set", "gate.min.accuracy=1.01")
    result = cli(*arguments)
    assert result.status == 3
    assert f"accuracy {pushed.summary['metrics']['accuracy']:.2f} is below gate.min.accuracy = 1.01" in result.out
    again = cli(*arguments, "--json")
    assert (again.status, again.json["status"], again.json["model"]) == (3, "refused", None)
    assert "Trainer" in cached(again.json)
    assert not Path("work/serving").exists()


def test_a_worse_model_is_refused_until_the_baseline_is_reset(pushed):
    data = Path(shutil.copytree(pushed.data, "data"))
    before = snapshot(pushed.workdir / "serving")
    shutil.copytree(pushed.workdir, "work")
    for file in list(data.glob("train/dots/*"))[1:]:
        file.rename(data / "train/bars" / file.name)
    settings = FAST | {"train.balance": "none"}
    summary = tfmill.run(data, workdir="work", settings=settings)
    verdicts = {check["name"]: check["passed"] for check in summary["checks"]}
    assert verdicts == {"trivial": True, "baseline": False, "collapse": False}
    assert (summary["status"], snapshot("work/serving")) == ("refused", before)
    settings |= {"gate.baseline": "none", "gate.min.recall.dots": 0}  # it never finds them
    assert tfmill.run(data, workdir="work", settings=settings)["status"] == "pushed"


@pytest.mark.slow
def test_a_new_class_is_appended_and_the_old_ones_are_compared(pushed):
    class_folders(shutil.copytree(pushed.data, "data"), ["ring"])
    shutil.copytree(pushed.workdir, "work")
    summary = tfmill.run("data", workdir="work", settings=FAST | {"gate.tolerance": 0.2})
    assert (summary["status"], summary["classes"]) == ("pushed", [*making.CLASSES, "ring"])
    assert "on 36 shared examples" in summary["checks"][-1]["text"]


def columns_of_light():
    """Each bright column is a kind of example that the model gets right only if it trained on it."""
    random = np.random.default_rng(0)
    for kind in range(20):
        for number in range(11):
            pixels = random.integers(0, 10, (1, 20, 1), np.uint8)
            pixels[0, kind] = 255
            put(f"data/{'train' if number else 'test'}/{kind % 2}/{kind}-{number}.png", pixels.repeat(8, 0))


def run_with_mislabelled(*kinds):
    for kind in kinds:
        for file in Path(f"data/train/{kind % 2}").glob(f"{kind}-*"):
            file.rename(f"data/train/{1 - kind % 2}/{file.name}")
    settings = {"train.model": "linear", "train.epochs": 60, "gate.tolerance": 0.12}
    return tfmill.run("data", workdir="work", settings=settings)


@pytest.mark.slow
def test_small_losses_do_not_add_up():
    columns_of_light()
    runs = [run_with_mislabelled(*kinds) for kinds in ((), (0, 1), (2, 3))]
    assert [(run["metrics"]["accuracy"], run["status"]) for run in runs] == [
        (1, "pushed"),
        (0.9, "pushed"),
        (0.8, "refused"),
    ]
    assert making.card("work/serving/2")["champion"] == 1
    assert "worse than version 1's 1.00" in making.failed(runs[2])["baseline"]


def test_metrics_equal_scikit_learns():
    random = np.random.default_rng(0)
    labels = random.choice(3, 300, p=[0.7, 0.2, 0.1])
    probabilities = random.dirichlet(np.ones(3), 300) + 0.3 * np.eye(3)[labels]
    predicted = probabilities.argmax(1)
    columns = {"label": labels, "predicted": predicted, "probabilities": probabilities}
    assert {name: metric.measure(columns) for name, metric in METRICS.definitions().items()} == pytest.approx(
        {
            "accuracy": reference.accuracy_score(labels, predicted),
            "balanced_accuracy": reference.balanced_accuracy_score(labels, predicted),
            "macro_f1": reference.f1_score(labels, predicted, average="macro"),
            "pr_auc": reference.average_precision_score(np.eye(3)[labels], probabilities),
        }
    )
    assert METRICS.per_class(columns)["precision.c"] == reference.precision_score(labels, predicted, average=None)[2]


@pytest.mark.parametrize(
    ("labels", "predicted", "passed"),
    [
        ([0] * 97 + [1] * 3, [0] * 100, False),
        ([0, 1] * 2, [0, 1] * 2, False),
        ([0, 1] * 10, [0, 1] * 10, True),
        ([0, 1] * 50, [0, 1] * 28 + [1, 0] * 22, False),
    ],
    ids=["always-the-majority", "too-few-to-tell", "perfect", "not-significant"],
)
def test_chance_must_be_beaten_significantly(labels, predicted, passed):
    assert METRICS.beats_baseline({"label": np.array(labels), "predicted": np.array(predicted)}).passed is passed


def test_a_loss_that_turns_nan_is_never_pushed(pushed, cli):
    shutil.copytree(pushed.workdir, "work")
    result = cli("run", pushed.data, "--workdir", "work", *FAST_FLAGS, "--set", "train.learning_rate=1e38")
    assert result.status == 1
    assert "The loss became" in result.err
    assert [folder.name for folder in Path("work/serving").iterdir()] == ["1"]
