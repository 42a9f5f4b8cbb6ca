"""Scores a model in the quickest way that is true of its SavedModel: from kept features, on the engine, or as it is."""

import dataclasses
import functools
import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from tfmill import tasks
from tfmill.base import events
from tfmill.data.record_spec import AnySpec
from tfmill.evaluation import engine_session, scoring
from tfmill.evaluation.distributed_scoring import ScoringRunner
from tfmill.evaluation.engine_session import EngineSession, Sample
from tfmill.io.savedmodel.feeds import Outputs
from tfmill.io.savedmodel.session import Feed, SavedModelSession
from tfmill.modalities.constants import Constants
from tfmill.models.engine import backbone_graph
from tfmill.models.engine.contract import FeatureArrays, no_maps
from tfmill.models.extraction import Extraction, Method
from tfmill.models.feature_cache import StoredFeatures
from tfmill.models.workers import Workers
from tfmill.store.records import Examples
from tfmill.store.results import BackboneView
from tfmill.store.versions import ModelCard
from tfmill.tasks.metrics import AnyMetrics, Columns

_MOST_MAP_VALUES = 2**29  # that are kept for held-out examples, of two bytes each


@dataclasses.dataclass(frozen=True)
class ScoredModel:
    """A model to be scored.

    Attributes:
        session: Its SavedModel and its task.
        spec: That it was trained with, with its classes under their present names.
        view: How its backbone looks at an image.
        has_own_preprocessing: Whether a function of the user's comes before the backbone, or that is unknown.
    """

    session: EngineSession
    spec: AnySpec
    view: BackboneView | None = None
    has_own_preprocessing: bool = False

    @classmethod
    def of_version(cls, saved: SavedModelSession, card: ModelCard, spec: AnySpec, is_exact: bool) -> "ScoredModel":
        session = EngineSession(saved, tasks.restore(card).model, is_exact)
        has_own_preprocessing = not card.recipe or bool(card.recipe.get("transform.preprocessing"))
        return cls(session, spec, card.view, has_own_preprocessing)


@dataclasses.dataclass(frozen=True)
class Scorer:
    """Scores models on the examples of one data set.

    Attributes:
        runner: Runs a model over records.
        features: The work folder's folder of features, if there is one.
        workers: Who shares the extraction of those that it lacks.
    """

    runner: ScoringRunner
    features: Path | None = None
    workers: Workers = dataclasses.field(default_factory=Workers)

    def score(self, model: ScoredModel, metrics: AnyMetrics, examples: Examples, label: str = "Scoring") -> Columns:
        """Takes and returns the same as `scoring.score`."""
        session = model.session
        if len(examples) < engine_session.FEWEST_INPUTS or not session.has_engine:
            return self.runner.score(session.saved, model.spec, metrics, examples, label)
        is_exact = session.is_exact or not _has_same_boundaries(model.spec, metrics)
        session = dataclasses.replace(session, is_exact=is_exact, sample=Sample.of(examples))
        stored = self._stored_features(model, session, metrics, examples)
        if stored:
            assert session.sample
            sampled_rows = np.arange(len(session.sample.feed["examples"]))
            reach = session.reach(session.sample, stored.replay(sampled_rows * len(examples) // len(sampled_rows)))
            if reach is not None:
                predictions = _predict(session, stored, reach, examples.with_partners(), label)
                return scoring.score_predictions(predictions, model.spec, metrics)
        return self.runner.score(session, model.spec, metrics, examples, label)

    def _stored_features(
        self, model: ScoredModel, session: EngineSession, metrics: AnyMetrics, examples: Examples
    ) -> "_Stored | None":
        """None where the backbone gets other values than the records hold, or its maps would take too much room."""
        if not self.features or model.has_own_preprocessing or model.spec.input != metrics.spec.input:
            return None
        if session.model.HAS_BACKBONE_VIEWS or session.modality.HAS_WINDOWS:
            return None
        graph = session.graph()
        needs_maps = not model.view or model.view.spots
        map_shape = backbone_graph.map_shape(session.saved.meta_graph) if needs_maps else None
        if map_shape and len(examples) * math.prod(map_shape) > _MOST_MAP_VALUES:
            return None
        method = Method(session.modality, Constants(), bool(map_shape), session.engine_choices()[0])
        return _Stored(Extraction(graph, method, self.features, self.workers).features(examples), map_shape)


@dataclasses.dataclass(frozen=True)
class _Stored:
    features: StoredFeatures
    map_shape: tuple[int, ...] | None

    def replay(self, rows: np.ndarray) -> "_Replay":
        maps = self.features.maps[rows].reshape(-1, *self.map_shape) if self.map_shape else no_maps(len(rows))
        return _Replay(FeatureArrays(self.features.pooled[rows], maps))


class _Replay:
    """Stands in for the backbone during one request, whose inputs reach it in order."""

    def __init__(self, features: FeatureArrays) -> None:
        self._features = features
        self._done = 0

    def __call__(self, values: np.ndarray) -> FeatureArrays:
        rows = slice(self._done, self._done + len(values))
        self._done = rows.stop
        return FeatureArrays(*(array[rows].astype(np.float32) for array in self._features))


def _predict(
    session: EngineSession, stored: _Stored, reach: np.ndarray, examples: Examples, label: str
) -> Iterator[tuple[Examples, Outputs]]:
    def run(start: int, signature: str, feed: Feed) -> Outputs:
        return session.run(stored.replay(start + np.arange(len(feed["examples"]))), reach, signature, feed)

    start = 0
    with events.listener().progress(label, len(examples)) as advance:
        for batch in examples.batches(scoring.BATCH_SIZE):
            yield batch, scoring.predict_batch(functools.partial(run, start), batch)
            start += len(batch)
            advance(len(batch))


def _has_same_boundaries(model_spec: AnySpec, metrics: AnyMetrics) -> bool:
    """Where some of a model's classes are ruled out, the decision lies between others than its margins tell of."""
    return metrics.among is None and set(model_spec.class_names or ()) <= set(metrics.spec.class_names or ())
