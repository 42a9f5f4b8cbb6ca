"""The linear probe: a head on a frozen backbone, whose resolution and pooling are chosen by cross-validation."""

import dataclasses
import math
from collections.abc import Callable

import numpy as np

from tfmill.base import events, number_format
from tfmill.models import linear_head, multiple_instance
from tfmill.models.backbones.backbone import Backbone
from tfmill.models.estimator import AnyData, FittedModel
from tfmill.models.feature_extractor import FeatureExtractor, load_backbone, quantization_params
from tfmill.models.network_runner import LabelledOutputs
from tfmill.models.probe_labels import LocalLabels, ProbeLabels
from tfmill.models.transfer import BackboneBody, TransferNetwork
from tfmill.store.records import Examples
from tfmill.store.results import BackboneView

GOOD_SCORE = 0.9  # from which no costlier way is tried
_OVERVIEW_SIDES = (154, 196, 252)  # by preset: the side of a square with as many pixels as the first view
_OVERVIEW_ENLARGEMENTS = (3, 4, 5)  # by preset: how many times a small image is enlarged at most
_SMALLEST_FOR_CELLS = 96  # pixels that an image's longer side must have for multiple-instance pooling
_CELL_COUNTS = (400, 1024)  # at most, in the views for that; `standard` tries the first, and `best` both
_CELL_ENLARGEMENT = 3  # at most, in those views: a defect that fills more of its cell stands out more
_TIME_FOR_HEADS = 0.25  # the fraction of train.minutes that feature extraction leaves


@dataclasses.dataclass(frozen=True)
class Probe:
    """A fitted head, with the features that it was fitted on."""

    extractor: FeatureExtractor
    view: BackboneView
    examples: Examples  # the first of the training examples, and mostly all
    labels: ProbeLabels
    features: np.ndarray  # pooled
    head: linear_head.CrossValidatedHead

    @property
    def score(self) -> float:
        return self.labels.score(self.head.out_of_fold_logits)

    def describe(self) -> str:
        height, width = self.view.size
        pooling = " with multiple-instance pooling" if self.view.spots else ""
        score = number_format.fraction(self.score, len(self.examples))
        return f"At {width}x{height}, a linear probe{pooling} scores {score} in cross-validation."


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
    """

    labels: Callable[[AnyData], ProbeLabels]
    tries_cells: bool = True

    def fit(self, data: AnyData) -> TransferModel:
        labels = self.labels(data)
        backbone = load_backbone(data)
        reserve = _TIME_FOR_HEADS * data.runtime.seconds_left()

        def has_time() -> bool:
            return data.runtime.seconds_left() >= reserve

        def fit_view(view: BackboneView) -> Probe:
            return _fit_view(data, backbone, view, labels, has_time)

        best = fit_view(data.resolved.view or _overview(backbone, data))
        may_look_closer = self.tries_cells and isinstance(labels, LocalLabels) and not data.resolved.view
        for view in _cell_views(backbone, data) if may_look_closer else ():
            if best.score >= GOOD_SCORE or not has_time():
                break
            best = _better(best, fit_view(view))
        return _as_model(best, data)


def _fit_view(
    data: AnyData, backbone: Backbone, view: BackboneView, labels: ProbeLabels, has_time: Callable[[], bool]
) -> Probe:
    extractor = FeatureExtractor(backbone, data.modality.values_shape, view.size)
    most = min(extractor.most_maps(), len(data.train)) if view.spots else len(data.train)
    features = extractor.extract(data, data.train.take(range(most)), view.spots, has_time)
    count = len(features.pooled)
    labels = labels.first(count)
    with events.listener().progress("Fitting the head", multiple_instance.STEPS if view.spots else None) as advance:
        if view.spots:
            assert isinstance(labels, LocalLabels)
            head = multiple_instance.fit(features.maps, labels, advance)
        else:
            head = linear_head.fit(features.pooled, labels)
    return Probe(extractor, view, data.train.take(range(count)), labels, features.pooled, head)


def _better(best: Probe, challenger: Probe) -> Probe:
    """By the loss on the examples that both saw. It tells of the other."""
    count = min(len(best.examples), len(challenger.examples))
    labels = challenger.labels.first(count)
    best_loss, challenger_loss = (labels.loss(probe.head.out_of_fold_logits[:count]) for probe in (best, challenger))
    winner, loser = (challenger, best) if challenger_loss < best_loss else (best, challenger)
    events.listener().add(f"{loser.describe()} Another candidate has a lower loss, and is taken instead.")
    return winner


def _as_model(probe: Probe, data: AnyData) -> TransferModel:
    data.runtime.note(probe.describe())
    if len(probe.examples) < len(data.train):
        cause = "train.minutes" if data.settings.minutes else "memory"
        data.runtime.note(f"For lack of {cause}, the head saw only {len(probe.examples):,} {data.spec.input.NOUN}.")
    return TransferModel(
        f"{data.settings.model}, pretrained",
        TransferNetwork(BackboneBody(probe.extractor, data.constants), probe.head.final, probe.view.spots),
        data.constants,
        quantization_params(probe.extractor.backbone),
        view=probe.view,
        probe=probe,
        is_frozen=True,
        held_out=LabelledOutputs(probe.labels.labels, probe.head.out_of_fold_logits, probe.features),
        trained_on=data.train,
    )


def _overview(backbone: Backbone, data: AnyData) -> BackboneView:
    if not backbone.works_at_any_size:
        return BackboneView(size=backbone.size, spots=False)
    pixels = data.by_preset(*_OVERVIEW_SIDES) ** 2
    return BackboneView(size=_size(data, pixels, data.by_preset(*_OVERVIEW_ENLARGEMENTS), backbone.stride), spots=False)


def _cell_views(backbone: Backbone, data: AnyData) -> list[BackboneView]:
    stride = backbone.stride
    if not stride or max(data.modality.network_shape[:2]) < _SMALLEST_FOR_CELLS:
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
