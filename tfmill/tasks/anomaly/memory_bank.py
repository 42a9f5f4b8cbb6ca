"""Chooses the patches of a bank, and scores training images as if the bank had never seen them or their like."""

from typing import NamedTuple, Self

import numpy as np
import tensorflow as tf

from tfmill.tasks.anomaly import network
from tfmill.tasks.anomaly.network import Bank

_REFERENCES = 8  # images
_REFERENCE_PATCHES = 1024  # of each
_WITNESSES = 3  # of them, that must have a patch for it to be usual


class OwnedBank(NamedTuple):
    """A bank that knows the row and the group of the image which each patch came from."""

    bank: Bank
    rows: np.ndarray
    owners: np.ndarray

    @classmethod
    def drawn(
        cls, features: np.ndarray, groups: np.ndarray, weights: np.ndarray, most: int, random: np.random.Generator
    ) -> Self:
        """Draws patches without replacement.

        Args:
            features: Images x cells x depth.
            groups: Of each image.
            weights: Images x cells, to which the chances are proportional. A patch with 0 is never drawn.
            most: How many to draw, if there are so many.
            random: Draws them.
        """
        candidates = np.flatnonzero(weights)
        keys = random.exponential(size=len(candidates)) / weights.ravel()[candidates]  # Efraimidis and Spirakis, 2006
        rows, cells = np.divmod(np.sort(candidates[np.argsort(keys)[:most]]), weights.shape[1])
        return cls(Bank.of(features[rows, cells]), rows, groups[rows])

    def without(self, rows: np.ndarray) -> Bank:
        """The patches of all the other images."""
        is_kept = ~np.isin(self.rows, rows)
        return Bank(self.bank.patches[:, is_kept], self.bank.offsets[is_kept])

    def has_others(self, group: int) -> bool:
        return bool((self.owners != group).any())

    def distances(self, features: np.ndarray, group: int) -> np.ndarray:
        """Of one image's cells, to the nearest patch of another group."""
        offsets = np.where(self.owners == group, -np.inf, self.bank.offsets)
        return np.asarray(_distances(features, self.bank.patches, offsets))


class Screening:
    """Tells how unusual each patch is, by a few whole images, as in MuSc (Li et al., 2024).

    In one large bank, the images with the same defect would vouch for each other. A good detail is in most images,
    however small it is, and a defect in few.

    Args:
        features: Images x cells x depth.
        groups: Of each image; there are two or more.
        random: Chooses the images, each of another group.
    """

    def __init__(self, features: np.ndarray, groups: np.ndarray, random: np.random.Generator) -> None:
        rows = random.permutation(np.unique(groups, return_index=True)[1])[:_REFERENCES, None]
        weights = np.ones((1, features.shape[1]))
        self._references = [
            OwnedBank.drawn(features[row], groups[row], weights, _REFERENCE_PATCHES, random) for row in rows
        ]

    def distances(self, features: np.ndarray, group: int) -> np.ndarray:
        others = [reference for reference in self._references if reference.has_others(group)]
        nearest_first = np.sort([reference.distances(features, group) for reference in others], 0)
        return np.asarray(nearest_first[:_WITNESSES][-1])


def scores_of(cell_distances: np.ndarray) -> np.ndarray:
    """From images x cells."""
    return np.asarray(tf.reduce_max(network.heat_of(tf.constant(cell_distances)), 1))


@tf.function(autograph=False)
def _distances(features: tf.Tensor, patches: tf.Tensor, offsets: tf.Tensor) -> tf.Tensor:
    return network.distances(features, patches, offsets, saves_memory=True)
