"""Spends an epoch's steps on the examples that are not learned yet, by the losses that earlier steps gave for free."""

import numpy as np


class HardExampleSampler:
    def __init__(self, examples: int, from_epoch: int) -> None:
        self.from_epoch = from_epoch
        self._latest, self._ranked_by = np.full((2, examples), np.inf, np.float32)

    def arrays(self) -> dict[str, np.ndarray]:
        """Its whole state, for a checkpoint to save and to fill."""
        return {"focus/latest": self._latest, "focus/ranked_by": self._ranked_by}

    def note(self, rows: np.ndarray, losses: np.ndarray) -> None:
        self._latest[rows] = losses

    def end_epoch(self) -> None:
        self._ranked_by[:] = self._latest

    def order(self, random: np.random.Generator, steps: int, batch_size: int) -> np.ndarray:
        """Two draws of half the examples, weighted by the square of each one's rank.

        Ranks and no repeats within a draw, so that a wrong label, whose loss is huge, is seen twice at most.
        """
        count = len(self._ranked_by)
        weights = (np.argsort(np.argsort(self._ranked_by, kind="stable")) + 1.0) ** 2
        draws = (np.argsort(random.exponential(size=count) / weights)[: (count + 1) // 2] for _ in range(2))
        return np.resize(np.concatenate([random.permutation(draw) for draw in draws]), (steps, batch_size))
