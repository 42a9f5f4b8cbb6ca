"""Finds the held-out examples that a model has as good as seen. They count in no score."""

from typing import NamedTuple

import numpy as np

from tfmill.data.quality.duplicates.fingerprints import SURELY, Fingerprints
from tfmill.data.record_spec import AnySpec
from tfmill.evaluation.gate.candidate import Leaks, Mask
from tfmill.store.records import Examples


class Found(NamedTuple):
    repeats: Mask
    in_trained_groups: Mask

    @property
    def mask(self) -> Mask:
        return self.repeats | self.in_trained_groups

    def counts(self) -> Leaks:
        return Leaks(int(self.repeats.sum()), int((self.in_trained_groups & ~self.repeats).sum()))


def repeats(examples: Examples, trained_on: Fingerprints, layout: AnySpec, with_near_copies: bool) -> Mask:
    """By content, and unless near-duplicates are not to be sought, also when they were saved in another way."""
    if with_near_copies:
        return trained_on.knows(examples, layout, within=SURELY)
    return np.isin(examples.column("digest"), trained_on.digests)
