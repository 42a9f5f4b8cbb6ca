"""Hard example sampling: spends an epoch on the examples with the highest losses, which earlier steps gave for free."""

import numpy as np


class HardExampleSampler:
    """Orders an epoch by rank-based importance sampling of each example's last loss.

    Args:
        examples: The number of training examples.
        from_epoch: The first epoch that is to use `order`. Losses are recorded from the start.
    """

    def __init__(self, examples: int, from_epoch: int) -> None:
        self.from_epoch = from_epoch
        self._latest_losses = np.full(examples, np.inf, np.float32)
        # A copy from the end of the last epoch, so that a resumed epoch keeps its order.
        self._ranking_losses = self._latest_losses.copy()

    def arrays(self) -> dict[str, np.ndarray]:
        """Returns its whole state by checkpoint name, for a checkpoint to save and to fill in place."""
        return {"focus/latest": self._latest_losses, "focus/ranked_by": self._ranking_losses}

    def note(self, rows: np.ndarray, losses: np.ndarray) -> None:
        """Records the losses of the examples with these indices."""
        self._latest_losses[rows] = losses

    def end_epoch(self) -> None:
        """Makes the losses recorded so far the basis of the next epoch's order."""
        self._ranking_losses[:] = self._latest_losses

    def order(self, random: np.random.Generator, steps: int, batch_size: int) -> np.ndarray:
        """Returns the example indices of an epoch, steps x batch_size.

        They are two draws of half the examples, weighted by the square of each one's rank by loss. With ranks, and
        no replacement within a draw, a mislabelled example is seen twice at most, however large its loss.
        """
        count = len(self._ranking_losses)
        ranks = np.argsort(np.argsort(self._ranking_losses, kind="stable")) + 1.0
        weights = ranks**2
        draws = []
        for _ in range(2):
            # Efraimidis and Spirakis: the smallest of these keys are a weighted sample without replacement.
            keys = random.exponential(size=count) / weights
            drawn = np.argsort(keys)[: (count + 1) // 2]
            draws.append(random.permutation(drawn))
        return np.resize(np.concatenate(draws), (steps, batch_size))
