"""The linear probe: a head on a frozen backbone. Cross-validation chooses its sample, resolution and pooling."""

import dataclasses
import functools
import math
import time
from collections.abc import Callable

import numpy as np

from tfmill.base import events, number_format
from tfmill.models import linear_head, multiple_instance, probe_sample, window_pooling
from tfmill.models.backbones.backbone import Backbone
from tfmill.models.candidates import TRIAL_EXAMPLES, Trial, gain_from_data, with_fewer_errors
from tfmill.models.estimator import AnyData, FittedModel, Runtime
from tfmill.models.feature_cache import StoredFeatures
from tfmill.models.feature_extractor import FeatureExtractor, load_backbone, quantization_params
from tfmill.models.model_selection import LARGE_SIDE
from tfmill.models.network_runner import LabelledOutputs
from tfmill.models.probe_labels import LocalLabels, ProbeLabels
from tfmill.models.rows import Rows
from tfmill.models.transfer import BackboneBody, TransferNetwork
from tfmill.store.records import Examples
from tfmill.store.results import BackboneView, Selection

_NEEDS_NO_CLOSER_LOOK = 0.9  # a score
_CLOSER_TRIAL_EXAMPLES = 1000
_MOST_OUTPUTS_FOR_CELLS = 100  # with more, that head costs many times what the features do
_SMALL_IMAGES_PER_OUTPUT = (200, 400, 0)  # by preset: the sample's budget; 0 for none
_MOST_GAIN = 2.5  # from data, after a trial: a linear head soon learns all that frozen features hold
_WARM_UP = 32  # examples that are not timed, as the first wait for the engine to be compiled
_SCORING_COST = 1.3  # of an example, in extractions: those near a boundary also go through the SavedModel
_FIXED_COST = 700  # in extractions: fitting the head, saving and loading the model, and the report
_OVERVIEW_SIDES = (154, 196, 252)  # by preset: the side of a square with as many pixels as the first view
_OVERVIEW_ENLARGEMENTS = (3, 4, 5)  # by preset: how many times a small image is enlarged at most
_CELL_COUNTS = (400, 1024)  # at most, in the views for that; `standard` tries the first, and `best` both
_CELL_ENLARGEMENT = 3  # at most, in those views: a defect that fills more of its cell stands out more
_TIME_FOR_HEADS = 0.25  # the fraction of train.minutes that feature extraction leaves


@dataclasses.dataclass(frozen=True)
class Probe:
    """A fitted head, with the features that it was fitted on."""

    extractor: FeatureExtractor
    view: BackboneView
    rows: np.ndarray  # of the training examples that it was fitted on
    examples: Examples  # in those rows
    labels: ProbeLabels
    features: Rows  # pooled
    head: linear_head.CrossValidatedHead

    @property
    def logits(self) -> Rows:
        """Out of fold."""
        return self.head.out_of_fold_logits

    @functools.cached_property
    def score(self) -> float:
        return self.labels.score(self.logits)

    def describe(self) -> str:
        height, width = self.view.size
        pooling = " with multiple-instance pooling" if self.view.spots else ""
        score = number_format.fraction(self.score, len(self.examples))
        subject = f"At {width}x{height}, a linear probe" if self.extractor.backbone.TAKES_IMAGES else "A linear probe"
        return f"{subject}{pooling} scores {score} in cross-validation."


@dataclasses.dataclass(frozen=True, kw_only=True)
class TransferModel(FittedModel):
    """A model on a pretrained backbone.

    Attributes:
        probe: The linear probe that it is, or that its fine-tuning began with.
        is_frozen: Whether the backbone is as it came.
        held_out: Its outputs for examples that did not shape its weights.
        trained_on: The examples that took part in training steps, or all if none were taken.
    """

    probe: Probe
    is_frozen: bool
    held_out: LabelledOutputs
    trained_on: Examples


@dataclasses.dataclass(frozen=True)
class LinearProbe:
    """An estimator that takes no gradient steps through the backbone.

    Attributes:
        labels: Gives the training labels with their folds.
        tries_cells: Whether multiple-instance pooling is tried where the probe on the whole image does poorly.
        may_sample: Whether it may do with a part of the examples.
        pooling: Of the features of an example's windows, if it has those.
    """

    labels: Callable[[AnyData], ProbeLabels]
    tries_cells: bool = True
    may_sample: bool = False
    pooling: window_pooling.Pooling = window_pooling.peaks

    def fit(self, data: AnyData) -> TransferModel:
        search = _Search(data, self.labels(data), self.may_sample, self.pooling)
        search.forecast()
        probe = search.grow()
        return search.as_model(search.look_closer(probe) if self.tries_cells else probe)

    def try_briefly(self, data: AnyData, runtime: Runtime) -> Trial:
        """The features that it extracts are cached, and the full training starts with them."""
        search = _Search(data, self.labels(data), self.may_sample, self.pooling)
        search.forecast()
        probe = search.fit(search.view, probe_sample.at_least(TRIAL_EXAMPLES, search.labels), is_rough=True)
        ceiling = with_fewer_errors(probe.score, min(gain_from_data(len(probe.examples), search.most), _MOST_GAIN))
        if self.tries_cells and search.closer_views():  # too costly for a trial, and they may mend any poor score
            ceiling = max(ceiling, _NEEDS_NO_CLOSER_LOOK)
        return Trial(probe.score, len(probe.examples), ceiling)


class _Search:
    """Fits probes on one backbone, each on the first of the training examples in the sample's order.

    Attributes:
        labels: Of all the training examples, in that order.
        view: The first to be tried.
        most: The size of the largest sample.
    """

    def __init__(self, data: AnyData, labels: ProbeLabels, may_sample: bool, pooling: window_pooling.Pooling) -> None:
        self._data = data
        self._pooling = pooling
        self._constants = data.modality.backbone_constants(data.constants)
        self._rows = probe_sample.order(labels, data.train.column("digest"))
        self._backbone = load_backbone(data)
        self._extractors: dict[tuple[int, int], FeatureExtractor] = {}
        self._reserve = _TIME_FOR_HEADS * data.runtime.seconds_left()
        self._ran_out_of_time = False
        self.labels = labels.take(self._rows)
        self.view = data.resolved.view or _overview(self._backbone, data)
        self.most = _largest_sample(data, labels) if may_sample else len(data.train)
        self._may_stop_early = may_sample and not data.resolved.selection and not self.view.spots

    def forecast(self) -> None:
        """Shows the score of a small sample, and from its pace how long the rest will take."""
        data = self._data
        count = probe_sample.at_least(min(TRIAL_EXAMPLES, self.most // 6), self.labels)
        if not _WARM_UP < count <= self.most / 2 or self.view.spots or data.resolved.selection:
            return
        self._extract(self.view, _WARM_UP)
        started = time.monotonic()
        count = len(self._extract(self.view, count).pooled)
        pace = (time.monotonic() - started) / max(1, count - _WARM_UP)
        seconds = min(pace * (self.most - count), data.runtime.seconds_left())
        seconds += pace * (_SCORING_COST * data.scored_examples + _FIXED_COST)
        probe = self.fit(self.view, count, is_rough=True)
        score = number_format.fraction(probe.score, count)
        data.runtime.forecast(f"On {count:,} {data.spec.input.NOUN}, a linear probe scores {score}.", seconds)

    def grow(self) -> Probe:
        """Doubles the sample until the score levels off, or the examples, the budget or the time run out."""
        smaller = None
        for count in probe_sample.doublings(self.labels, self.most) if self._may_stop_early else ():
            larger = self.fit(self.view, count, is_rough=True)
            if self._ran_out_of_time:
                break
            if smaller and probe_sample.has_levelled_off(smaller.labels, smaller.logits, larger.logits):
                return self.fit(self.view, count)
            smaller = larger
        return self.fit(self.view, self.most)

    def closer_views(self) -> list[BackboneView]:
        """Those for multiple-instance pooling. There are none if the served model's view is to stay."""
        might_be_local = isinstance(self.labels, LocalLabels) and self.labels.outputs <= _MOST_OUTPUTS_FOR_CELLS
        return _cell_views(self._backbone, self._data) if might_be_local and not self._data.resolved.view else []

    def look_closer(self, best: Probe) -> Probe:
        """Tries multiple-instance pooling while the score is poor: on a sample, and in full if it wins there."""
        whole = len(best.examples)
        count = min(whole, probe_sample.at_least(_CLOSER_TRIAL_EXAMPLES, self.labels))
        for view in self.closer_views():
            if best.score >= _NEEDS_NO_CLOSER_LOOK or not self._has_time():
                break
            challenger = self.fit(view, count)
            if count < whole and _has_lower_loss(challenger, self.fit(best.view, count)):
                challenger = self.fit(view, whole)
            winner, loser = (challenger, best) if _has_lower_loss(challenger, best) else (best, challenger)
            events.listener().add(f"{loser.describe()} Another candidate has a lower loss, and is taken instead.")
            best = winner
        return best

    def fit(self, view: BackboneView, count: int, is_rough: bool = False) -> Probe:
        """On so many examples, or as many as time and memory allow. A rough head does not choose its penalty."""
        features = self._extract(view, count)
        rows = self._rows[: len(features.pooled)]
        labels = self.labels.first(len(rows))
        penalties = linear_head.INVERSE_PENALTIES[:1] if is_rough else linear_head.INVERSE_PENALTIES
        with events.listener().progress("Fitting the head", multiple_instance.STEPS if view.spots else None) as advance:
            if view.spots:
                assert isinstance(labels, LocalLabels)
                head = multiple_instance.fit(features.maps, labels, advance)
            else:
                head = linear_head.fit(features.pooled, labels, penalties)
        return Probe(self._extractor(view), view, rows, self._data.train.take(rows), labels, features.pooled, head)

    def as_model(self, probe: Probe) -> TransferModel:
        data = self._data
        data.runtime.note(probe.describe())
        if len(probe.examples) < len(data.train):
            seen = f"{len(probe.examples):,} of the {len(data.train):,} {data.spec.input.NOUN}"
            data.runtime.note(f"The head saw {seen}, {self._why_no_more(probe)}.")
        selection = data.resolved.selection or Selection(examples=len(data.train), sample=len(probe.examples))
        return TransferModel(
            f"{data.settings.model}, pretrained",
            TransferNetwork(BackboneBody(probe.extractor, self._constants), probe.head.final, probe.view.spots),
            self._constants,
            quantization_params(probe.extractor.backbone),
            view=probe.view,
            selection=None if self._ran_out_of_time else selection,
            pooling=self._pooling,
            probe=probe,
            is_frozen=True,
            held_out=probe.head.held_out(probe.labels, probe.features),
            trained_on=data.train,
        )

    def _why_no_more(self, probe: Probe) -> str:
        if self._ran_out_of_time:
            return "for lack of train.minutes"
        if probe.view.spots and len(probe.examples) == probe.extractor.most_maps():
            return "for lack of memory"
        if self._data.resolved.selection:
            return "like the served model's"
        if len(probe.examples) < self.most:
            return "as its score had stopped growing"
        return "which is the preset's budget; train.preset=best has none"

    def _extract(self, view: BackboneView, count: int) -> StoredFeatures:
        extractor = self._extractor(view)
        count = min(count, extractor.most_maps()) if view.spots else count
        examples = self._data.train.take(self._rows[:count])
        features = extractor.extract(self._data, examples, view.spots, self._has_time, self._pooling)
        self._ran_out_of_time |= len(features.pooled) < count
        return features

    def _extractor(self, view: BackboneView) -> FeatureExtractor:
        if view.size not in self._extractors:
            self._extractors[view.size] = FeatureExtractor(self._backbone, self._data.modality.values_shape, view.size)
        return self._extractors[view.size]

    def _has_time(self) -> bool:
        return self._data.runtime.seconds_left() >= self._reserve


def _has_lower_loss(challenger: Probe, best: Probe) -> bool:
    """On the examples that both saw."""
    count = min(len(best.examples), len(challenger.examples))
    labels = challenger.labels.first(count)
    challenger_loss = labels.loss(probe_sample.first(challenger.logits, count))
    return challenger_loss < labels.loss(probe_sample.first(best.logits, count))


def _largest_sample(data: AnyData, labels: ProbeLabels) -> int:
    """Only small images have a budget: enlarged for the backbone, they cost many times what their number suggests."""
    settled = data.resolved.selection
    if settled:
        return min(settled.sample, len(data.train)) if settled.sample < settled.examples else len(data.train)
    per_output = data.by_preset(*_SMALL_IMAGES_PER_OUTPUT)
    if per_output and data.modality.CAN_RESIZE and max(data.modality.network_shape[:2]) < LARGE_SIDE:
        return probe_sample.budget(labels, per_output)
    return len(data.train)


def _overview(backbone: Backbone, data: AnyData) -> BackboneView:
    if not backbone.works_at_any_size:
        return BackboneView(size=backbone.size, spots=False)
    pixels = data.by_preset(*_OVERVIEW_SIDES) ** 2
    return BackboneView(size=_size(data, pixels, data.by_preset(*_OVERVIEW_ENLARGEMENTS), backbone.stride), spots=False)


def _cell_views(backbone: Backbone, data: AnyData) -> list[BackboneView]:
    stride = backbone.stride
    if not stride or max(data.modality.network_shape[:2]) < LARGE_SIDE:
        return []
    cell_counts = _CELL_COUNTS[: data.by_preset(0, 1, 2)]
    sizes = {_size(data, cells * stride**2, _CELL_ENLARGEMENT, stride) for cells in cell_counts}
    return [BackboneView(size=size, spots=True) for size in sorted(sizes)]


def _size(data: AnyData, pixels: int, most_enlarged: float, stride: int) -> tuple[int, int]:
    """A size of about so many pixels, in whole cells, with the stored input's aspect ratio."""
    stored_size = data.modality.network_shape[:2]
    scale = min(most_enlarged, math.sqrt(pixels / math.prod(stored_size)))
    height, width = (max(1, round(side * scale / stride)) * stride for side in stored_size)
    return height, width
