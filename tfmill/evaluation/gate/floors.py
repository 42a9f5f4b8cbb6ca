"""What a model must reach by itself: to beat the naive baselines, to be usable, and to meet the recipe's bounds."""

from collections.abc import Iterator
from typing import Literal

import numpy as np

from tfmill.base import number_format, short_list
from tfmill.config.settings import Gate
from tfmill.evaluation import statistics
from tfmill.evaluation.gate.candidate import ROUNDING_ERROR, Candidate, Finding
from tfmill.store.results import Check
from tfmill.tasks.metrics import Defect, rows


def check_beats_baseline(candidate: Candidate) -> Check:
    """The check "trivial": the model must beat every prediction that ignores the input.

    It must pass the task's significance test, and on the gate's metric no constant prediction may do as well.
    """
    check = candidate.metrics.beats_baseline(rows(candidate.columns, candidate.is_independent))
    if not candidate.is_independent.all():
        is_grouped = candidate.content_hashes is not None
        counting = "counting each group once" if is_grouped else "counting near-duplicates once"
        check = Check(check.name, check.passed, f"{counting}, {check.text}")
    if not check.passed:
        return check

    score = candidate.measured.metrics[candidate.metric_name]
    for title, columns in candidate.metrics.constant_baselines(candidate.columns).items():
        baseline_score = candidate.metric.measure(columns)
        if candidate.metric.sign * (score - baseline_score) <= 0:
            shown = number_format.fraction(score, len(candidate.scores))
            baseline_shown = number_format.fraction(baseline_score, len(candidate.scores))
            text = f"{candidate.metric_name} {shown} does not beat {title} ({baseline_shown})"
            advice = "Add data or try another model, or judge it by another gate.metric"
            return Check(check.name, False, f"{text}. {advice}")
    return check


def check_no_worse_than_untouched(candidate: Candidate) -> Iterator[Check]:
    """Fails a model that adapting has made worse, by more than a standard error or than the metric's tolerance."""
    untouched = candidate.metrics.untouched_baseline(candidate.columns)
    if untouched is None:
        return
    metric = candidate.metric

    def loss_on(resample: np.ndarray) -> float:
        before, after = (metric.measure(rows(columns, resample)) for columns in (untouched, candidate.columns))
        return metric.sign * (before - after)

    loss = loss_on(np.arange(len(candidate.scores)))
    tolerance = candidate.gate.tolerance
    if tolerance is None:
        group_ids = statistics.group_ids(candidate.scores.groups)
        tolerance = min(metric.tolerance, statistics.standard_error(loss_on, group_ids))
    score, baseline = metric.measure(candidate.columns), metric.measure(untouched)
    places = number_format.decimals_to_distinguish(score, baseline, 3)
    relation = "worse" if loss > 0 else "no worse"
    text = f"{candidate.metric_name} {score:.{places}f} is {relation} than the untouched model's {baseline:.{places}f}"
    if loss > tolerance + ROUNDING_ERROR:
        yield Check("untouched", False, f"{text}. To push that one, set train.adapt=false and train.beam_search=false")
    else:
        yield Check("untouched", True, f"{text}, but within its noise ({tolerance:.2g})" if loss > 0 else text)


def check_usable(candidate: Candidate) -> Iterator[Finding]:
    """Fails a model with a plain defect, such as a class that it never finds, unless the recipe sets its own bound.

    Once a model is served, only the defects of new classes count. The rest is left to the comparison with that model,
    so that a defect which the user has accepted holds up no later run.
    """
    defects = list(candidate.metrics.defects(rows(candidate.columns, candidate.is_independent)))
    if candidate.served_classes is not None:
        defects = [defect for defect in defects if defect.of_class and defect.of_class not in candidate.served_classes]
    accepted = [defect for defect in defects if _is_bounded(defect, candidate.gate)]
    refused = [defect for defect in defects if defect not in accepted]
    if refused:
        advice = f"Add data, or try train.preset=best or another model. To accept it, set a bound: {refused[0].bound}"
        yield Check("usable", False, f"{_listed(refused)}. {advice}")
    if accepted:
        yield f"Left to the recipe's own bounds: {_listed(accepted)}."


def check_bounds(candidate: Candidate) -> Iterator[Check]:
    """Yields a check for each entry of `gate.min` and `gate.max`."""
    for name, limit in candidate.gate.min.items():
        yield _check_bound(candidate, "min", name, limit)
    for name, limit in candidate.gate.max.items():
        yield _check_bound(candidate, "max", name, limit)


def _check_bound(candidate: Candidate, side: Literal["min", "max"], name: str, limit: float) -> Check:
    key = f"gate.{side}.{name}"
    value = (candidate.measured.metrics | candidate.per_class).get(name)
    if value is None:
        return Check(key, False, f"{name} has no examples to be scored on, so {key} cannot be met")
    margin = value - limit if side == "min" else limit - value
    passed = margin >= -ROUNDING_ERROR
    missed = "is below" if side == "min" else "is above"
    places = number_format.decimals(value, candidate.measured.intervals.get(name))
    places = number_format.decimals_to_distinguish(value, limit, places)
    return Check(key, passed, f"{name} {value:.{places}f} {'meets' if passed else missed} {key} = {limit:g}")


def _is_bounded(defect: Defect, gate: Gate) -> bool:
    """Whether the recipe bounds an overall metric, or a figure of the defect's class, such as recall.cat."""
    bounded_classes = [name.partition(".")[2] for name in (*gate.min, *gate.max)]
    return "" in bounded_classes or defect.of_class in bounded_classes


def _listed(defects: list[Defect]) -> str:
    return short_list([defect.text for defect in defects], 3)
