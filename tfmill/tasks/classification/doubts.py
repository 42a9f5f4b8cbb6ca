"""Training images that deserve a second look, by the answers of a model that never saw them."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf
from scipy import special

from tfmill.base import limits
from tfmill.models import heads
from tfmill.models.labelled import Labelled
from tfmill.models.probing import Probe
from tfmill.store.results import LabelIssue, LabelIssues
from tfmill.tasks.classification import calibration, familiarity
from tfmill.tasks.classification.layout import OfClasses
from tfmill.tasks.inputs.preprocessing import parse
from tfmill.tasks.learner import Context

_LISTED = 200
_EXAMINED = 1000  # of the mistakes, those with the least likely label
_FAIR = 0.8  # the judge's mean recall on all labels, some of which may be wrong
_GOOD = 0.9  # and on those that it does not accuse. Below either, most suspects are its own mistakes
_NEIGHBOURS = 5
_STANDS_OUT = 1 / 6  # of the judge's mistakes; fewer suspects are what any data's hardest examples would give
_SIDE, _TRIED = 16, 2000
_BY_PIXELS = "Training labels were not checked: for these images that takes a pretrained train.model."


def from_probe(probe: Probe, layout: OfClasses) -> LabelIssues:
    digests = probe.examples.column("digest")
    strays = digests[familiarity.strays(probe.vectors, probe.data.labels, probe.data.families)[:_LISTED]].tolist()
    found = suspects(probe.vectors, probe.head.unseen, probe.data, digests, layout.classes)
    if found is None:
        score = f"{probe.data.score(probe.head.unseen):.0%}"
        note = f"No training label is doubted: a model with a mean recall of {score} would list its own mistakes."
        return LabelIssues(strays=strays, note=note)
    return LabelIssues(suspects=found, strays=strays)


def from_pixels(context: Context[OfClasses]) -> LabelIssues:
    """Without a backbone. Pixels are enough for digits and icons, and not for photos."""
    examples, layout = context.train, context.layout
    if not layout.picture_bits():
        return LabelIssues(note="Training labels were not checked: that is done for images only.")
    if len(examples) > limits.RANKED:
        return too_many()
    sides = [min(side, _SIDE) for side in layout.shape[:2]]
    parts = [tf.image.resize(parse(part.read(), layout), sides, "area") for part in examples.batches()]
    values = np.concatenate(parts).reshape(len(examples), -1)
    data = Labelled.of(examples.column("label"), examples.column("fold"), len(layout.classes), context.settings)
    if data.first(_TRIED).score(heads.pooled(values[:_TRIED], data.first(_TRIED), heads.PENALTIES[:1]).unseen) < _FAIR:
        return LabelIssues(note=_BY_PIXELS)
    unseen = heads.pooled(values, data, heads.PENALTIES[:1]).unseen
    found = suspects(values, unseen, data, examples.column("digest"), layout.classes)
    return LabelIssues(note=_BY_PIXELS) if found is None else LabelIssues(suspects=found)


def too_many() -> LabelIssues:
    return LabelIssues(note=f"Training labels were not checked: there are over {limits.RANKED:,} of them.")


def suspects(
    features: np.ndarray, logits: np.ndarray, data: Labelled, digests: np.ndarray, classes: Sequence[str]
) -> list[LabelIssue] | None:
    """The least likely label first, or None if the model that gave the logits is no judge of them.

    One model's mistakes are mostly hard examples. So it also takes that none of an example's nearest neighbours has its
    label, in a class that is large enough to supply them.
    """
    if data.score(logits) < _FAIR:
        return None
    labels = data.labels
    chances = special.softmax(logits / calibration.temperature(logits, labels), 1)
    own, said = chances[np.arange(len(labels)), labels], chances.argmax(1)
    wrong = np.flatnonzero((said != labels) & (np.bincount(labels)[labels] > _NEIGHBOURS))
    wrong = wrong[np.argsort(own[wrong], kind="stable")][:_EXAMINED]
    agreed = np.where(said == labels, labels, -1)  # wrong labels must not vouch for each other
    around = agreed[_nearest(features, wrong, data.families)]
    accused = wrong[(around != labels[wrong, None]).all(1) & (around == said[wrong, None]).any(1)]
    others = np.setdiff1d(np.arange(len(labels)), accused)
    if data.take(others).score(logits[others]) < _GOOD:
        return None
    if len(accused) < _STANDS_OUT * len(wrong):
        return []
    return [
        LabelIssue(digest=int(digests[at]), label=classes[labels[at]], suggested=classes[said[at]])
        for at in accused[:_LISTED]
    ]


def _nearest(features: np.ndarray, rows: np.ndarray, families: np.ndarray) -> np.ndarray:
    """For each of the rows, its neighbours by cosine, apart from its own copies."""
    unit = features.astype(np.float32)
    unit -= unit.mean(0)
    unit /= np.maximum(np.linalg.norm(unit, axis=1, keepdims=True), 1e-6)
    found = np.zeros((len(rows), _NEIGHBOURS), np.int64)
    for start in range(0, len(rows), 100):
        some = rows[start : start + 100]
        distances = np.where(families[some, None] == families, np.inf, -(unit[some] @ unit.T))
        found[start : start + 100] = np.argpartition(distances, _NEIGHBOURS - 1, axis=1)[:, :_NEIGHBOURS]
    return found
