"""Numbers, as a head on frozen features is fitted to them: by ridge regression."""

from typing import ClassVar

import numpy as np

from tfmill.models.labelled import Labelled, Linear


class Measured(Labelled):
    HAS_SPOTS: ClassVar = False

    @classmethod
    def kinds(cls, labels: np.ndarray) -> np.ndarray:
        return labels[:, 0]

    def worth(self, counted: np.ndarray) -> np.ndarray:
        return counted

    def merits(self, logits: np.ndarray) -> np.ndarray:
        """What is saved of the median's mean error."""
        usual = np.abs(self.labels - np.median(self.labels)).mean()
        return np.asarray(1 - np.abs(logits - self.labels)[:, 0] / max(usual, 1e-9))

    def loss(self, logits: np.ndarray) -> float:
        return 1 - self.score(logits)

    def fit(self, values: np.ndarray, chosen: np.ndarray, penalty: float) -> Linear:
        from sklearn.linear_model import Ridge

        chosen = chosen if chosen.any() else ~chosen  # all are one family
        fitted = Ridge(1 / penalty).fit(values[chosen], self.labels[chosen, 0])
        return Linear(fitted.coef_[:, None].astype(np.float32), np.array([fitted.intercept_], np.float32))
