"""A linear head on pooled features. It is fitted for every fold too, so that each example gets an honest prediction.

The features are read block by block, and the heads of all folds are fitted side by side in the same passes. So memory
does not grow with the examples, and time grows with examples times outputs.
"""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf
from threadpoolctl import threadpool_limits

from tfmill.models import lbfgs
from tfmill.models.network_runner import LabelledOutputs
from tfmill.models.probe_labels import FOLDS, ProbeLabels
from tfmill.models.ridge import Linear
from tfmill.models.rows import ComputedRows, Rows, affordable_rows, blocks, evenly_spaced, held_if_small

INVERSE_PENALTIES = (0.02, 0.002, 0.2)  # scikit-learn's C, the usual one first
_BIAS_PENALTY = 0.01  # keeps the bias finite for a tag that every example has
_CHOSEN_ON = 2000  # examples, on which the penalty is chosen
_CHOSEN_FOR = 200  # outputs at most, so that each class still has some of those examples
_STANDARDIZED_BY = 4000  # examples, which also give the principal components
_COMPONENTS = 128
_WORTH_THREADS = 2**22  # features times examples; on fewer, threads only get in each other's way


class CrossValidatedHead(NamedTuple):
    final: Linear  # fitted on all the examples
    without_first_fold: Linear  # from which fine-tuning starts, so that that fold can judge it
    out_of_fold_logits: Rows  # each example's, from the head that was fitted without its fold

    def held_out(self, labels: ProbeLabels, features: Rows) -> LabelledOutputs:
        """The out-of-fold outputs of all the examples, or of as many as fit in memory."""
        rows = affordable_rows(self.out_of_fold_logits)
        of_rows = ComputedRows((len(rows), *features.shape[1:]), lambda wanted: features[rows[wanted]])
        return LabelledOutputs(labels.labels[rows], self.out_of_fold_logits[rows], of_rows)


def fit(
    features: Rows, labels: ProbeLabels, inverse_penalties: Sequence[float] = INVERSE_PENALTIES
) -> CrossValidatedHead:
    """With the L2 penalty, on standardized features, that has the lowest cross-validated loss."""
    count, width = features.shape
    with threadpool_limits(1 if count * width < _WORTH_THREADS else None):
        sample = features[evenly_spaced(count, _STANDARDIZED_BY)].astype(np.float32)
        mean, deviation = feature_moments(sample)
        covariance = _Covariance.of((sample - mean) / deviation)
        inputs = _standardized(features, mean, deviation)
        rows, fewer = labels.with_fewer_outputs(_CHOSEN_FOR)
        trial = _Solver(inputs[rows[:_CHOSEN_ON]], fewer.first(_CHOSEN_ON), covariance)
        inverse_penalty, parameters = trial.fit_best(inverse_penalties)
        solver = _Solver(inputs, labels, covariance)
        if fewer.outputs < labels.outputs:
            parameters = solver.fit(inverse_penalty, solver.zeros())
        elif count > _CHOSEN_ON:
            parameters = solver.fit(inverse_penalty, parameters)
        heads = [head.before_standardizing(mean, deviation) for head in solver.heads(parameters)]
        return CrossValidatedHead(heads[FOLDS], heads[0], solver.out_of_fold_logits(parameters))


def feature_moments(features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each feature's mean, and its standard deviation with a floor, so that a nearly constant one is not blown up."""
    deviation = features.std(0)
    return features.mean(0), deviation + np.float32(0.1 * deviation.mean() + 1e-12)


def _standardized(features: Rows, mean: np.ndarray, deviation: np.ndarray) -> Rows:
    def compute(rows: slice | np.ndarray) -> np.ndarray:
        values = np.asarray(tf.cast(features[rows], tf.float32)) - mean  # NumPy casts float16 at a third of the speed
        values /= deviation
        return np.asarray(values)

    return held_if_small(ComputedRows(features.shape, compute))


class _Covariance(NamedTuple):
    """Of the standardized features, as their first principal components and one variance for all other directions."""

    components: np.ndarray  # features x components
    variances: np.ndarray
    other_variance: float

    @classmethod
    def of(cls, centred: np.ndarray) -> "_Covariance":
        """By randomized subspace iteration (Halko et al., 2011)."""
        basis = np.random.default_rng(0).standard_normal((centred.shape[1], _COMPONENTS), np.float32)
        for _ in range(2):
            basis = np.linalg.qr(centred.T @ (centred @ basis)).Q
        projected = centred @ basis
        variances, rotation = np.linalg.eigh(projected.T @ projected / len(centred))
        variances = np.maximum(variances, 0)
        return cls(basis @ rotation, variances, float(variances[0]))

    def precondition(self, gradient: np.ndarray, curvature: np.ndarray, penalty: float) -> np.ndarray:
        """Takes an output's Hessian for `curvature * covariance + penalty`, as if all examples were equally unsure."""
        of_kernel = gradient[:, :-1]
        elsewhere = 1 / (curvature * self.other_variance + penalty)
        along_components = 1 / (curvature * self.variances + penalty)
        correction = (of_kernel @ self.components * (along_components - elsewhere)) @ self.components.T
        return np.hstack([of_kernel * elsewhere + correction, gradient[:, -1:] / (curvature + _BIAS_PENALTY)])


class _Solver:
    """Fits a head without each fold, and last, one on all the examples.

    Parameters are heads x outputs x (features + 1), with the bias last.
    """

    def __init__(self, inputs: Rows, labels: ProbeLabels, covariance: _Covariance) -> None:
        self._inputs = inputs
        self._labels = labels
        self._covariance = covariance
        weights = labels.weights_by_head()
        self._weights = weights * np.count_nonzero(weights, axis=1, keepdims=True).astype(np.float32)
        self._fixed_bias = labels.fixed_bias(weights)

    def zeros(self) -> np.ndarray:
        return np.zeros((FOLDS + 1, self._labels.outputs, self._inputs.shape[1] + 1), np.float32)

    def fit_best(self, inverse_penalties: Sequence[float]) -> tuple[float, np.ndarray]:
        """The value with the lowest cross-validated loss, and its parameters. Each fit starts from the last."""
        parameters = self.zeros()
        fitted = {}
        for value in sorted(inverse_penalties):
            parameters = self.fit(value, parameters)
            fitted[value] = parameters
        best = min(inverse_penalties, key=lambda value: self._labels.loss(self.out_of_fold_logits(fitted[value])))
        return best, fitted[best]

    def fit(self, inverse_penalty: float, start: np.ndarray) -> np.ndarray:
        """A fold's head must not start from one that saw the fold, as some of the start remains in the result."""
        parameters = start.copy()
        for heads in blocks(start):
            evaluate = functools.partial(self._evaluate, heads, 1 / inverse_penalty)
            fitted = lbfgs.minimize(evaluate, start[heads].reshape(-1, start.shape[-1]))
            parameters[heads] = fitted.reshape(start[heads].shape)
        return parameters

    def heads(self, parameters: np.ndarray) -> list[Linear]:
        biases = parameters[..., -1] + self._fixed_bias
        return [Linear(of_head[:, :-1].T, bias) for of_head, bias in zip(parameters, biases, strict=True)]

    def out_of_fold_logits(self, parameters: np.ndarray) -> Rows:
        by_fold = self.heads(parameters)[:FOLDS]

        def compute(rows: slice | np.ndarray) -> np.ndarray:
            numbers = np.arange(len(self._inputs))[rows]
            logits = np.zeros((len(numbers), self._labels.outputs), np.float32)
            for block in blocks(logits, self._inputs.shape[1]):
                inputs = self._inputs[numbers[block]]
                folds = self._labels.folds[numbers[block]]
                for fold, head in enumerate(by_fold):
                    logits[block][folds == fold] = head(inputs[folds == fold])
            return logits

        return held_if_small(ComputedRows((len(self._inputs), self._labels.outputs), compute))

    def _evaluate(self, heads: slice, penalty: float, parameters: np.ndarray) -> lbfgs.Evaluation:
        """The summed loss of some heads, in one pass. The parameters have a row for each output of each of them."""
        kernel = parameters[:, :-1]
        bias = parameters[:, -1:] + self._fixed_bias[heads].reshape(-1, 1)
        gradient = np.hstack([penalty * kernel, _BIAS_PENALTY * parameters[:, -1:]])
        loss = float(np.sum(gradient * parameters, dtype=float)) / 2
        curvature = np.zeros_like(bias)
        for block in blocks(self._inputs, len(parameters)):
            inputs = self._inputs[block]
            logits = (kernel @ inputs.T + bias).reshape(-1, self._labels.outputs, len(inputs))
            of_block = self._labels.training_loss(block, logits, self._weights[heads, block])
            by_logit = of_block.gradient.reshape(-1, len(inputs))
            loss += of_block.total
            gradient[:, :-1] += by_logit @ inputs
            gradient[:, -1] += by_logit.sum(1)
            curvature += of_block.curvature.reshape(-1, 1)
        return lbfgs.Evaluation(
            loss, gradient, lambda vector: self._covariance.precondition(vector, curvature, penalty)
        )
