"""What a model must reach by itself: above the trivial answers, fit for use, and within the recipe's bounds."""

from collections.abc import Iterator

from tfmill.base import figures, some
from tfmill.config.settings import Gate
from tfmill.evaluation.gate.candidate import Candidate
from tfmill.store.results import Check
from tfmill.tasks.metrics import Defect, rows


def beats_trivial(candidate: Candidate) -> Check:
    """By more than luck; and on the gate's own metric, no constant answer may do as well."""
    check = candidate.scorer.beats_baseline(rows(candidate.columns, candidate.independent))
    if not candidate.independent.all():
        counting = "without copies and near-duplicates" if candidate.contents is None else "counting each group once"
        check = Check(check.name, check.passed, f"{counting}, {check.text}")
    if not check.passed:
        return check
    name, metric, count = candidate.metric_name, candidate.metric, len(candidate.scored)
    ours = candidate.scores.metrics[name]
    for title, columns in candidate.scorer.constant_baselines(candidate.columns).items():
        if metric.sign * (ours - (theirs := metric.measure(columns))) <= 0:
            text = f"{name} {figures.share(ours, count)} does not beat {title} ({figures.share(theirs, count)})"
            return Check(
                check.name, False, f"{text}. Add data or try another model, or judge it by another gate.metric"
            )
    return check


def usable(candidate: Candidate) -> Iterator[Check | str]:
    """What a serving model could do already is left to the comparison, so that an accepted fault holds up no run."""
    defects = list(candidate.scorer.defects(rows(candidate.columns, candidate.independent)))
    if (known := candidate.served_classes) is not None:
        defects = [one for one in defects if one.of_class and one.of_class not in known]
    accepted = [one for one in defects if _is_bounded(one, candidate.gate)]
    if refused := [one for one in defects if one not in accepted]:
        advice = f"Add data, or try train.preset=best or another model. To accept it, set a bound: {refused[0].bound}"
        yield Check("usable", False, f"{some([one.text for one in refused], 3)}. {advice}")
    if accepted:
        yield f"Left to the recipe's own bounds: {some([one.text for one in accepted], 3)}."


def _is_bounded(defect: Defect, gate: Gate) -> bool:
    """By a bound on an overall metric, or on one of that very class."""
    return any(name.partition(".")[2] in ("", defect.of_class) for name in (*gate.min, *gate.max))


def bounds(candidate: Candidate) -> Iterator[Check]:
    gate, scores = candidate.gate, candidate.scores
    values = {**scores.metrics, **candidate.details}
    for side, limits, sign, miss in (("min", gate.min, 1, "is below"), ("max", gate.max, -1, "is above")):
        for name, limit in limits.items():
            key = f"gate.{side}.{name}"
            if name not in values:
                yield Check(key, False, f"{name} has no examples to be scored on, so {key} cannot be met")
                continue
            passed = sign * ((value := values[name]) - limit) >= -1e-12
            places = figures.apart(value, limit, figures.decimals(value, scores.intervals.get(name)))
            yield Check(key, passed, f"{name} {value:.{places}f} {'meets' if passed else miss} {key} = {limit:g}")
