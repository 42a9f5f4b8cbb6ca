"""Finds training examples that may be mislabelled or belong to no class, by out-of-fold predictions."""

from collections.abc import Sequence

import numpy as np

from tfmill.base import limits
from tfmill.models import knn, linear_head
from tfmill.models.estimator import AnyData
from tfmill.models.linear_probe import LinearProbe, Probe
from tfmill.models.probe_labels import ClassLabels
from tfmill.models.rows import Rows, blocks
from tfmill.store.results import LabelIssue, LabelIssues
from tfmill.tasks.classification import calibration
from tfmill.tasks.classification.target import ClassificationTarget

_MOST_LISTED = 200
_MOST_EXAMINED = 1000  # of the mistakes, those with the least likely label
# Below either of these, most suspects would be the judging model's own mistakes.
_FAIR_RECALL = 0.8  # its mean recall on all labels, some of which may be wrong
_GOOD_RECALL = 0.9  # and on those that it does not accuse
_STANDS_OUT = 1 / 6  # of its mistakes; fewer suspects are what any data's hardest examples would give
_FIRST_TRY = 2000  # examples, on which raw features must prove useful
_NEEDS_BACKBONE = "Training labels were not checked: for this data that takes a pretrained train.model."


def without_training(data: AnyData) -> LabelIssues:
    """With the backbone that a run would take, if any."""
    if not data.resolved.weights or len(data.train) > limits.LABEL_CHECK_EXAMPLES:
        return by_raw_features(data)
    estimator = LinearProbe(lambda _: _class_labels(data, data.groups()), tries_cells=False)
    return by_probe(estimator.fit(data).probe, data.spec.target)


def by_probe(probe: Probe, target: ClassificationTarget) -> LabelIssues:
    assert isinstance(probe.labels, ClassLabels)
    digests = probe.examples.column("digest")
    outliers = digests[knn.outliers(probe.features, probe.labels.labels, probe.labels.groups)[:_MOST_LISTED]].tolist()
    found = suspects(probe.features, probe.head.out_of_fold_logits, probe.labels, digests, target.classes)
    if found is None:
        judge = f"a model with a mean recall of {probe.score:.0%}"
        return LabelIssues(strays=outliers, note=f"No training label is doubted: {judge} would list its own mistakes.")
    return LabelIssues(suspects=found, strays=outliers)


def by_raw_features(data: AnyData) -> LabelIssues:
    """Without a backbone, by a linear head on the values themselves."""
    examples = data.train
    modality = data.modality
    if modality.raw_features(examples.read([0])) is None:
        return LabelIssues(note=_NEEDS_BACKBONE)
    if len(examples) > limits.LABEL_CHECK_EXAMPLES:
        return LabelIssues(
            note=f"Training labels were not checked: there are over {limits.LABEL_CHECK_EXAMPLES:,} of them."
        )
    features = np.concatenate([np.asarray(modality.raw_features(batch.read())) for batch in examples.batches()])
    labels = _class_labels(data, examples.column("fold"))
    usual_penalty = linear_head.INVERSE_PENALTIES[:1]
    first = labels.first(_FIRST_TRY)
    logits = linear_head.fit(features[:_FIRST_TRY], first, usual_penalty).out_of_fold_logits
    if first.score(logits) < _FAIR_RECALL:
        return LabelIssues(note=_NEEDS_BACKBONE)
    if len(examples) > _FIRST_TRY:
        logits = linear_head.fit(features, labels, usual_penalty).out_of_fold_logits
    found = suspects(features, logits, labels, examples.column("digest"), data.spec.target.classes)
    return LabelIssues(note=_NEEDS_BACKBONE) if found is None else LabelIssues(suspects=found)


def suspects(
    features: Rows, logits: Rows, labelled: ClassLabels, digests: np.ndarray, classes: Sequence[str]
) -> list[LabelIssue] | None:
    """The least likely label first, or None if the model that gave the out-of-fold logits is no judge of them.

    One model's mistakes are mostly hard examples. So it also takes that none of an example's nearest neighbours has its
    label, in a class that is large enough to supply them.
    """
    if labelled.score(logits) < _FAIR_RECALL:
        return None
    labels = labelled.labels
    (of_label,) = labelled.label_probabilities(logits, [1 / calibration.temperature(logits, labels)])
    predicted = np.concatenate([logits[block].argmax(1) for block in blocks(logits)])
    mistakes = np.flatnonzero((predicted != labels) & (np.bincount(labels)[labels] > knn.NEIGHBOURS))
    mistakes = mistakes[np.argsort(of_label[mistakes], kind="stable")][:_MOST_EXAMINED]

    confirmed = np.where(predicted == labels, labels, -1)  # wrong labels must not vouch for each other
    neighbours = confirmed[knn.nearest(features, mistakes, labelled.groups)]
    none_has_its_label = (neighbours != labels[mistakes, None]).all(1)
    one_has_the_prediction = (neighbours == predicted[mistakes, None]).any(1)
    accused = mistakes[none_has_its_label & one_has_the_prediction]

    is_cleared = np.isin(np.arange(len(labels)), accused, invert=True)
    if labelled.weights(is_cleared) @ (predicted == labels) < _GOOD_RECALL:
        return None
    if len(accused) < _STANDS_OUT * len(mistakes):
        return []
    return [
        LabelIssue(digest=int(digests[row]), label=classes[labels[row]], suggested=classes[predicted[row]])
        for row in accused[:_MOST_LISTED]
    ]


def _class_labels(data: AnyData, groups: np.ndarray) -> ClassLabels:
    return ClassLabels.of(data.train.column("label"), groups, len(data.spec.target.classes), data.settings)
