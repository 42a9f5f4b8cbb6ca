import math
from pathlib import Path

import pytest

import tfmill
from tests import making
from tests.making import LINEAR, cached, put
from tfmill import tasks
from tfmill.config import shipping
from tfmill.config.search_space import Range, decode, encode, parse
from tfmill.config.settings import Train
from tfmill.store.results import Trained
from tfmill.tasks.model import search_space
from tfmill.training.runtime import TrainerRuntime
from tfmill.training.tuning import hyperparameters, search


def recipe(**space_):
    return tfmill.load_recipe(settings={"tune": {"space": space_}})


def curve(tried, study, folder):
    """A training whose score peaks at a rate of 0.01, and that diverges above 1."""
    rate, history = tried.train.learning_rate, []
    while rate <= 1 and len(history) < 8 and not (history and study.should_prune(history, 8)):
        history.append(
            {"epoch": len(history) + 1, "val_accuracy": (len(history) + 1) / 8 / (1 + abs(math.log10(rate / 0.01)))}
        )
    scores = {"accuracy": history[-1]["val_accuracy"], "loss": 1.0} if history else {}
    return Trained.model_construct(history=history, validated=scores, epochs=8, examples={"validation": 100})


def searched(trials, train=curve, folder="search"):
    settings = {"tune": {"trials": trials, "space.learning_rate": {"min": 1e-6, "max": 100}}, "train.learning_rate": 50}
    return search.search(
        tfmill.load_recipe(settings=settings), {}, {"accuracy": True, "loss": False}, train, Path(folder)
    )


def test_a_search_closes_in_and_stops_bad_trials_early():
    found = searched(20)
    assert (found.trials[0].values, found.trials[0].outcome) == ({"learning_rate": 50}, "diverged")
    assert 0.003 < found.trials[found.best].values["learning_rate"] < 0.03
    stopped = [one for one in found.trials if one.outcome == "stopped early"]
    assert stopped and all(one.epochs < 8 for one in stopped)
    assert hyperparameters.read(Path("search", found.FILE)) == found.trials[found.best].values


def test_a_killed_search_repeats_no_trial_and_ends_as_an_unbroken_one():
    tried = []

    def dying(recipe, study, folder):
        tried.append(recipe.train.learning_rate)
        if len(tried) == 6:
            raise KeyboardInterrupt
        return curve(recipe, study, folder)

    with pytest.raises(KeyboardInterrupt):
        searched(8, dying)
    resumed, unbroken = (
        [one.values["learning_rate"] for one in found.trials] for found in (searched(8, dying), searched(8, folder="b"))
    )
    assert (resumed, tried) == (unbroken, unbroken[:6] + unbroken[5:])


@pytest.mark.slow
def test_a_search_mends_a_bad_rate_without_the_gates_examples_and_is_reused(rerun, monkeypatch):
    watched, choose = [], TrainerRuntime._watched_examples

    def watch(self, objective):
        examples = choose(self, objective)
        watched.append((not self.is_final, set(examples.column("split")), len(objective.data.train)))
        return examples

    monkeypatch.setattr(TrainerRuntime, "_watched_examples", watch)
    bad = LINEAR | {
        "train.learning_rate": 1e-12,
        "train.optimizer": "sgd",
        "tune.space.learning_rate": [1e-12, 0.01, 1e38],
    }
    summary = rerun(bad)
    assert (summary["status"], summary["trained"]["hyperparameters"]) == ("pushed", {"learning_rate": 0.01})
    assert sorted(one["outcome"] for one in summary["search"]["trials"]) == ["diverged", "finished", "finished"]
    assert [(splits, count < 120) for is_trial, splits, count in watched if is_trial] == [({"train"}, True)] * 3
    assert watched[-1][::2] == (False, 120)
    assert "learning_rate=1e-12" in Path(summary["report"]).read_text()
    assert {"Tuner", "Trainer"} <= cached(rerun(bad | {"gate.min.accuracy": 0.5}))


@pytest.mark.slow
def test_a_real_trial_is_stopped_early_in_a_process_of_its_own(rerun, monkeypatch):
    from tfmill.training import cluster
    from tfmill.training.tuning.study import Study

    rates = [0.01, 0.003, 1e-12]
    monkeypatch.setattr(Study, "suggest", lambda self, *_: {"learning_rate": rates[len(self.trials)]})
    monkeypatch.setattr(cluster, "needs_fresh_process", lambda settings: settings.learning_rate == 1e-12)
    put("net.py", making.NET)
    put("helper.py", making.NET_HELPER)
    settings = {"tune.trials": 3, "tune.space.learning_rate": rates, "train.epochs": 8, "train.model": "net.py:build"}
    trials = rerun(settings)["search"]["trials"]
    assert [(one["outcome"], one["epochs"]) for one in trials] == [
        ("finished", 8),
        ("finished", 8),
        ("stopped early", 2),
    ]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"learning_rte": [1]}, "no train key. Did you mean learning_rate"),
        ({"epochs": [1, 0]}, "train.epochs must be a whole number"),
        ({"epochs": {"min": 5, "max": 2}}, "min below max"),
        ({"epochs": {"low": 1, "high": 2}}, "a range with min, max"),
        ({"seed": {"min": 0, "max": 2, "log": True}}, "must be above 0"),
        ({"optimizer": ["adam", "adma"]}, "Did you mean adam"),
        ({"epochs": []}, "needs values"),
    ],
)
def test_a_bad_space_is_refused_with_the_recipe(given, message):
    with pytest.raises(tfmill.InputError, match=message):
        recipe(**given)


def test_only_a_recipe_with_tune_searches(cli):
    from tfmill.pipelines import recipe_files

    assert cli("init", making.class_folders("data")).status == 0
    assert tfmill.load_recipe("data.toml").tune.count == 0
    assert (
        tfmill.load_recipe(put("data.toml", Path("data.toml").read_text().replace("# [tune]", "[tune]"))).tune.count
        == 10
    )
    typed = ["tune.space.epochs=1,2", "tune.space.optimizer=[adam,sgd]", "tune.space.batch_size={min=8,max=128}"]
    assert cli("init", "data", "--force", *(f"--set={one}" for one in typed)).status == 0
    for found in (tfmill.load_recipe("data.toml"), tfmill.load_recipe(settings=recipe_files.parse_overrides(typed))):
        assert parse(found.tune) == {
            "epochs": [1, 2],
            "optimizer": ["adam", "sgd"],
            "batch_size": Range(8, 128, True, True),
        }


def test_values_keep_their_meaning_between_a_clusters_steps():
    put("mine/a.py", "def f(): ...")
    packed = shipping.pack(recipe(augment=[[], ["flip", "mine/a.py:f"]]))
    here, there = (shipping.unpack(packed).tune for _ in range(2))
    values = [decode({"augment": encode(one)}, there)["augment"] for one in parse(here)["augment"]]
    assert values == parse(there)["augment"] != parse(here)["augment"]
    with pytest.raises(tfmill.InputError, match="have units, which is no train key"):
        decode({"units": 3}, there)


def test_each_built_in_model_has_a_space_of_values_that_it_takes():
    for task in tasks.every():
        for model in task.choices.models:
            own = search_space(task.model.load(), Train(model="hf://a/b" if " " in model else model))
            given = {
                key: one if isinstance(one, list) else {"min": one.min, "max": one.max} for key, one in own.items()
            }
            assert given
            task.choices.check(recipe(**given))
