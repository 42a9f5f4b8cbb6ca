"""Training pictures that deserve a second look, by the answers of a model that never saw them."""

import numpy as np
import tensorflow as tf
from scipy import special

from tfmill.core.base import limits
from tfmill.core.store.results import Doubts, Suspect
from tfmill.core.tasks.classification import calibration, familiarity
from tfmill.core.tasks.classification.layout import OfClasses
from tfmill.core.tasks.inputs.preprocessing import parse
from tfmill.core.tasks.learner import Context
from tfmill.core.tasks.models import heads
from tfmill.core.tasks.models.labelled import Labelled
from tfmill.core.tasks.models.probing import Probe

_LISTED = 200
_GOOD = 0.8  # mean recall, below which most suspects are the model's own mistakes
_SIDE, _TRIED = 16, 2000


def from_probe(probe: Probe, layout: OfClasses) -> Doubts:
    digests, labels = probe.examples.column("digest"), probe.data.labels
    strays = familiarity.strays(probe.vectors, labels, probe.data.families)[:_LISTED]
    score = probe.data.score(probe.head.unseen)
    is_weak = score < _GOOD
    note = f"The model that ranks them has a mean recall of {score:.0%}, so many are its own mistakes." * is_weak
    suspects = _suspects(probe.head.unseen, labels, digests, layout)
    return Doubts(suspects=suspects, strays=digests[strays].tolist(), is_weak=is_weak, note=note)


def from_pixels(context: Context[OfClasses]) -> Doubts:
    """Without a backbone. Pixels are enough for digits and icons, and not for photos."""
    examples, layout = context.train, context.layout
    if not layout.picture_bits():
        return Doubts(note="Training labels were not checked: that is done for pictures only.")
    if len(examples) > limits.RANKED:
        return too_many()
    sides = [min(side, _SIDE) for side in layout.shape[:2]]
    parts = [tf.image.resize(parse(part.read(), layout), sides, "area") for part in examples.batches()]
    values = np.concatenate(parts).reshape(len(examples), -1)
    data = Labelled.of(examples.column("label"), examples.column("fold"), len(layout.classes), context.settings)
    if data.first(_TRIED).score(heads.pooled(values[:_TRIED], data.first(_TRIED), heads.PENALTIES[:1]).unseen) < _GOOD:
        return Doubts(note="Training labels were not checked: for these pictures that takes a pretrained train.model.")
    unseen = heads.pooled(values, data, heads.PENALTIES[:1]).unseen
    return Doubts(suspects=_suspects(unseen, data.labels, examples.column("digest"), layout))


def too_many() -> Doubts:
    return Doubts(note=f"Training labels were not checked: there are over {limits.RANKED:,} of them.")


def _suspects(logits: np.ndarray, labels: np.ndarray, digests: np.ndarray, layout: OfClasses) -> list[Suspect]:
    """The pictures that were given another answer than their label, the least likely label first."""
    chances = special.softmax(logits / calibration.temperature(logits, labels), 1)
    own, said = chances[np.arange(len(labels)), labels], chances.argmax(1)
    wrong = np.flatnonzero(said != labels)
    return [
        Suspect(digest=int(digests[at]), label=layout.classes[labels[at]], suggested=layout.classes[said[at]])
        for at in wrong[np.argsort(own[wrong], kind="stable")][:_LISTED]
    ]
