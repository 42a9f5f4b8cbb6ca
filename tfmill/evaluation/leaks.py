"""Data leakage: held-out examples that a model has in effect trained on. They count in no score."""

from typing import NamedTuple

import numpy as np

from tfmill.data.quality.duplicates.fingerprints import STRICT_DISTANCE, Fingerprints
from tfmill.data.record_spec import AnySpec
from tfmill.evaluation.gate.candidate import LeakCounts, Mask
from tfmill.store.records import Examples


class LeakMasks(NamedTuple):
    """Which held-out examples are leaks.

    Attributes:
        repeats: Those that are copies or near-duplicates of a training example.
        in_trained_groups: Those whose patient, speaker or other group is in training too.
    """

    repeats: Mask
    in_trained_groups: Mask

    @property
    def mask(self) -> Mask:
        """The leaks of either kind."""
        return self.repeats | self.in_trained_groups

    def counts(self) -> LeakCounts:
        """Counts each kind. An example of both kinds counts as a repeat."""
        only_by_group = self.in_trained_groups & ~self.repeats
        return LeakCounts(int(self.repeats.sum()), int(only_by_group.sum()))


def repeats(examples: Examples, trained_on: Fingerprints, spec: AnySpec, with_near_duplicates: bool) -> Mask:
    """Returns which examples repeat a training example.

    Args:
        examples: The held-out examples.
        trained_on: The fingerprints of the training examples.
        spec: The record spec of `examples`.
        with_near_duplicates: Whether to match by perceptual hash too, which finds files that were saved again in
            another format, size or quality. Otherwise only identical content matches.
    """
    if with_near_duplicates:
        return trained_on.recognizes(examples, spec, within=STRICT_DISTANCE)
    return np.isin(examples.column("digest"), trained_on.digests)
