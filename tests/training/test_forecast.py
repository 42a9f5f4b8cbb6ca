"""The early score and the estimate of a run's time."""

import math

import pytest

from tfmill.training.forecast import Forecaster


def forecasts(epoch_lengths, step_costs, step_seconds, first_step=0, time_limit=math.inf):
    """What a run shows whose first step takes a minute to trace, and whose validation of 100 examples takes 2 s."""
    clock = [0.0]
    shown = []

    def validate():
        clock[0] += 2
        return {"loss": 1.0, "accuracy": 0.61}

    forecaster = Forecaster(
        epoch_lengths=epoch_lengths,
        step_costs=step_costs,
        validate=validate,
        validation_examples=100,
        scored_examples=500,
        show=lambda *forecast: shown.append(forecast),
        now=lambda: clock[0],
    )
    epochs = [epoch for epoch, length in enumerate(epoch_lengths) for _ in range(length)]
    for step in range(first_step, len(epochs)):
        forecaster.before_step(step, epochs[step], time_limit)
        clock[0] += 60 if step == first_step else step_seconds * step_costs[epochs[step]]
    return shown


def test_the_estimate_counts_dearer_steps_validation_and_scoring_but_no_tracing():
    ((finding, seconds),) = forecasts([200, 100], [0.5, 1.0], step_seconds=1)
    assert finding == "After 30 of 300 steps, accuracy is 0.61."
    assert seconds == pytest.approx(170 * 0.5 + 100 + 2 * 2 + 10)


def test_a_long_run_speaks_after_its_first_epoch():
    ((finding, _),) = forecasts([50] * 100, [1.0] * 100, step_seconds=1)
    assert finding.startswith("After 50 of 5,000 steps")


def test_a_resumed_run_estimates_only_what_is_left():
    ((_, seconds),) = forecasts([300], [1.0], step_seconds=1, first_step=200)
    assert seconds == pytest.approx(70 + 2 + 10)


def test_the_time_limit_bounds_the_estimate():
    ((_, seconds),) = forecasts([300], [1.0], step_seconds=1, time_limit=20)
    assert seconds == pytest.approx(20 + 10)


def test_a_run_of_a_few_seconds_shows_no_forecast():
    assert not forecasts([300], [1.0], step_seconds=0.01)
