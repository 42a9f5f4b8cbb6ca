"""Preconditioned L-BFGS for convex losses (Nocedal and Wright, Numerical Optimization, section 7.2).

SciPy's takes no preconditioner, and so needs several times as many passes over the data. It also works in float64, in
which the history of a head for thousands of classes takes half a gigabyte.
"""

import collections
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

_HISTORY = 6  # steps, from which the curvature is learned
_TOLERANCE = 1e-4  # the fraction of the loss that a step must promise to save
_MOST_EVALUATIONS = 200
_SUFFICIENT_DECREASE = 1e-4  # Armijo's condition


class Evaluation(NamedTuple):
    """A loss at one point."""

    loss: float
    gradient: np.ndarray
    precondition: Callable[[np.ndarray], np.ndarray]  # multiplies by a rough inverse of the Hessian


class _Step(NamedTuple):
    move: np.ndarray
    gradient_change: np.ndarray
    curvature: float  # their dot product


def minimize(evaluate: Callable[[np.ndarray], Evaluation], start: np.ndarray) -> np.ndarray:
    """The parameters, of the shape and type of `start`, at which a loss that is never negative is lowest."""
    parameters = start
    here = evaluate(parameters)
    if not np.isfinite(here.loss):
        raise ValueError("The loss is not a finite number, so its inputs must hold NaN or infinity.")
    history: collections.deque[_Step] = collections.deque(maxlen=_HISTORY)
    move = -here.precondition(here.gradient)
    for _ in range(_MOST_EVALUATIONS):
        promised = -_dot(here.gradient, move)
        if promised <= _TOLERANCE * here.loss + 1e-9:
            break
        there = evaluate(parameters + move)
        saved = here.loss - there.loss
        if saved < _SUFFICIENT_DECREASE * promised:
            move *= max(0.1, promised / (promised - saved) / 2)  # to the lowest point of a parabola
            continue
        change = there.gradient - here.gradient
        curvature = _dot(move, change)
        if curvature > 0:
            history.append(_Step(move, change, curvature))
        parameters = parameters + move
        here = there
        move = _quasi_newton_move(here, history)
    return parameters


def _quasi_newton_move(here: Evaluation, history: Sequence[_Step]) -> np.ndarray:
    """The two-loop recursion."""
    move = -here.gradient
    factors = []
    for step in reversed(history):
        factors.append(_dot(step.move, move) / step.curvature)
        move -= factors[-1] * step.gradient_change
    move = here.precondition(move)
    if history:
        last = history[-1]
        move *= last.curvature / _dot(last.gradient_change, here.precondition(last.gradient_change))
    for step, factor in zip(history, reversed(factors), strict=True):
        move += (factor - _dot(step.gradient_change, move) / step.curvature) * step.move
    return move


def _dot(first: np.ndarray, second: np.ndarray) -> float:
    return float(np.vdot(first, second))
