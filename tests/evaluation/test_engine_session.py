import contextlib
import pickle
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from tests import backbones
from tfmill.config.settings import Beam, Gate
from tfmill.data.record_spec import RecordSpec
from tfmill.evaluation import engine_session, scoring
from tfmill.evaluation.distributed_scoring import ScoringRunner
from tfmill.evaluation.engine_session import EngineSession
from tfmill.evaluation.model_scoring import ScoredModel, Scorer
from tfmill.io.savedmodel import handing_on
from tfmill.io.savedmodel.session import SavedModelSession
from tfmill.models import feature_cache
from tfmill.models.engine import choice
from tfmill.models.engine.backbone_graph import BackboneGraph
from tfmill.models.engine.contract import Engine
from tfmill.store.results import BackboneView
from tfmill.tasks.multilabel.model import MultiLabelModel
from tfmill.tasks.multilabel.target import MultiLabelTarget

PIXELS = backbones.pixels(200)
VIEW = BackboneView(size=(56, 56), spots=False)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    with contextlib.chdir(tmp_path_factory.mktemp("model")):
        records = backbones.records(200)
        folder = Path("model").resolve()
        return SimpleNamespace(records=records, folder=folder, task=backbones.save_classifier(records, folder))


@pytest.fixture
def saved(built):
    with SavedModelSession(built.folder) as session:
        yield session


class Noisy(Engine):
    """Stands for a lower precision, on any CPU."""

    title = "a noisy engine"

    def __init__(self, exact, noise):
        self.exact, self.noise, self.random = exact, noise, np.random.default_rng(0)

    def run(self, values, with_maps):
        features = self.exact.run(values, with_maps)
        return features._replace(
            pooled=features.pooled + self.noise * self.random.normal(size=features.pooled.shape).astype("f4")
        )

    def maps_of_each(self, inputs):
        return self.exact.maps_of_each(inputs)


@pytest.fixture
def with_noise(monkeypatch):
    obtain = choice.obtain

    def patch(noise):
        def noisy(graph, modality, fastest):
            exact = obtain(graph, modality, "float32")
            return exact if fastest == "float32" else Noisy(exact, noise)

        monkeypatch.setattr(choice, "obtain", noisy)

    return patch


def scorer(built):
    return Scorer(ScoringRunner(Beam(), built.records.everything.shards, Path("scratch")), Path("features").resolve())


def test_a_saved_backbone_is_the_one_that_was_trained_with(built, saved):
    extractor = backbones.extractor()
    assert EngineSession(saved, built.task.model).graph().key == BackboneGraph.of_function(extractor.graph).key


def test_a_coarse_engine_changes_probabilities_and_no_label(built, saved, with_noise):
    with_noise(0.03)
    session = EngineSession(saved, built.task.model)
    found, expected = (run("tensor", {"pixels": PIXELS}) for run in (session, saved))
    is_changed = np.abs(found["probabilities"] - expected["probabilities"]).max(1) > 1e-5
    assert found["label"].tolist() == expected["label"].tolist()
    assert 50 < is_changed.sum() < 190
    assert np.abs(expected["probabilities"][is_changed, 0] - 0.5).min() > 0.02

    backbone, reach = session.load().args
    unchecked = session.run(backbone, 0 * reach, "tensor", {"pixels": PIXELS})
    assert unchecked["label"].tolist() != expected["label"].tolist()


def test_an_engine_that_is_too_coarse_gives_way_to_the_exact_one(built, saved, with_noise):
    with_noise(1)
    session = pickle.loads(pickle.dumps(EngineSession(saved, built.task.model)))
    assert session.load() is not saved
    for signature, feed in built.task.modality.requests(built.records.everything.read([0])[0]).items():
        np.testing.assert_allclose(
            session(signature, feed)["probabilities"], saved(signature, feed)["probabilities"], atol=1e-4
        )


def test_scoring_gives_the_saved_models_decisions_and_pays_only_for_new_examples(built, saved, with_noise, monkeypatch):
    with_noise(0.03)
    extracted = []
    write = feature_cache.write
    monkeypatch.setattr(feature_cache, "write", lambda *given: extracted.extend(given[1]) or write(*given))
    task, examples = built.task, built.records.everything
    model = ScoredModel(EngineSession(saved, task.model), task.spec, VIEW)
    scorer(built).score(model, task.metrics, examples.take(range(50, 200)))
    found = scorer(built).score(model, task.metrics, examples)
    expected = scoring.score(saved, task.spec, task.metrics, examples)
    assert found["predicted"].tolist() == expected["predicted"].tolist()
    assert 50 < np.sum(np.abs(found["confidence"] - expected["confidence"]) > 1e-5) < 190
    assert len(extracted) == 200


@pytest.mark.parametrize("case", ["a ranking metric", "some classes only", "maps"])
def test_scoring_is_exact_where_decisions_do_not_tell_all(built, saved, with_noise, case):
    with_noise(0.03)
    task, examples = built.task, built.records.everything
    metrics = type(task.metrics)(task.spec, frozenset("ab")) if case == "some classes only" else task.metrics
    is_exact = metrics.needs_exact_outputs(Gate(min={"accuracy" if case == "some classes only" else "pr_auc": 0.5}))
    model = ScoredModel(EngineSession(saved, task.model, is_exact), task.spec, None if case == "maps" else VIEW)
    found, expected = scorer(built).score(model, metrics, examples), scoring.score(saved, task.spec, metrics, examples)
    np.testing.assert_allclose(found["confidence"], expected["confidence"], atol=5e-3)
    assert np.abs(found["confidence"] - expected["confidence"]).max() > 1e-4  # as the kept features are in float16


def test_kept_features_that_are_not_the_models_are_not_used(built, saved, monkeypatch):
    write = feature_cache.write
    monkeypatch.setattr(
        feature_cache, "write", lambda folder, digests, features: write(folder, digests[::-1], features)
    )
    task, examples = built.task, built.records.everything
    found = scorer(built).score(ScoredModel(EngineSession(saved, task.model), task.spec, VIEW), task.metrics, examples)
    assert found["predicted"].tolist() == scoring.score(saved, task.spec, task.metrics, examples)["predicted"].tolist()


def test_a_class_has_its_margin_against_the_likeliest_other(built):
    margins = built.task.model.margins({"probabilities": np.array([[0.6, 0.3, 0.1], [0.4, 0.2, 0.4]], np.float32)})
    np.testing.assert_allclose(np.exp(margins), [[2, 1 / 2, 1 / 6], [1, 1 / 2, 1]], rtol=1e-5)


def test_the_reach_of_each_tag_follows_its_error_and_passes_over_certainties(built):
    model = MultiLabelModel(RecordSpec("multilabel", built.task.spec.input, MultiLabelTarget(("a", "b"))))
    exact = np.array([[0.5, 0.5], [1, 0.5]])
    moved = 1 / (1 + np.exp(-np.array([[0.3, 0], [5, 0]])))
    reach = engine_session.reach(model, {"probabilities": moved}, {"probabilities": exact})
    np.testing.assert_allclose(reach, [4 * 0.3, 4 * 0.3 / 3**0.5])


def test_a_model_without_margins_must_agree(built):
    model = SimpleNamespace(HAS_MARGINS=False, agree=lambda first, second: first["value"] == second["value"])
    exact = {"value": np.array([1, 2])}
    assert engine_session.reach(model, exact, exact) is not None
    assert engine_session.reach(model, {"value": np.array([1, 3])}, exact) is None


def test_the_steps_of_a_run_share_a_loaded_model_until_it_ends(built):
    feed = {"pixels": PIXELS[:1]}
    with handing_on.within_run():
        with handing_on.opened(built.folder) as first:
            label = first("tensor", feed)["label"]
        with handing_on.opened(built.folder) as second:
            assert (second, second("tensor", feed)["label"]) == (first, label)
    with pytest.raises(RuntimeError, match="closed Session"):
        first("tensor", feed)
