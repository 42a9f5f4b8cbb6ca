"""How well the scores tell defects from good images, and how the threshold does. Synthetic defects may stand in."""

import functools
from collections.abc import Iterable
from typing import ClassVar

import numpy as np
from scipy import special

from tfmill.base import counted
from tfmill.io import example_proto
from tfmill.io.savedmodel.feeds import Outputs
from tfmill.modalities.image.image_spec import ImageSpec
from tfmill.store.records import Examples
from tfmill.store.results import Check
from tfmill.tasks import significance
from tfmill.tasks.anomaly import heat_maps, roc, synthetic
from tfmill.tasks.anomaly.target import AnomalyTarget, defect_mask
from tfmill.tasks.metrics import Columns, Defect, Metric, Metrics, RivalScores, rows

_FALSE_ALARM_FACTOR = 2  # how many times its intended rate a model must be shown to exceed, to be refused
_LEAST_SYNTHETIC_RECALL = 1 / 3
_COLLAPSE = 0.25  # the least loss of recall that counts


class AnomalyMetrics(Metrics[ImageSpec, AnomalyTarget]):
    """Its columns are `score`, `label`, and `false_alarms`, the rate that the model was calibrated for.

    With masks, `pixels` are `roc.histograms`. Without any real defect, `synthetic` is the score with a drawn one.
    """

    PER_CLASS: ClassVar = ("auroc", "recall")
    OF_PROBABILITIES: ClassVar = ("auroc", "pixel_auroc", "synthetic_auroc")

    def requests(self, records: list[bytes]) -> list[bytes]:
        if self.target.kinds:
            return records
        shape = dict(zip(("height", "width", "channels"), self.spec.input.shape, strict=True))
        damaged = (synthetic.with_defect(self.spec.input.values(record))[0] for record in records)
        return records + [example_proto.serialize({"image": pixels.tobytes(), **shape}) for pixels in damaged]

    def score(self, outputs: Outputs, examples: Examples, model_target: AnomalyTarget) -> Columns:
        count = len(examples)
        columns = {
            "score": outputs["score"][:count],
            "label": examples.column("label").astype(np.int64),
            "false_alarms": outputs.get("false_alarms", np.ones(count))[:count],  # an export does not say
        }
        if not self.target.kinds:
            columns["synthetic"] = outputs["score"][count:]
        elif self.target.masked_kinds:
            sizes = zip(examples.column("source_height"), examples.column("source_width"), strict=True)
            each = map(_pixel_histograms, outputs["heat"], examples.read(), columns["label"], sizes)
            columns["pixels"] = np.stack(list(each))
        return columns

    def definitions(self) -> dict[str, Metric]:
        prefix = "" if self.target.kinds else "synthetic_"
        fraction = functools.partial(Metric, range=(0, 1))
        definitions = {f"{prefix}auroc": fraction(auroc, 0.01, quantization_tolerance=0.02, applies=_has_both)}
        if self.target.kinds and self.target.masked_kinds:
            definitions["pixel_auroc"] = fraction(_pixel_auroc, 0.01, applies=_has_marked_pixels)
        return definitions | {
            f"{prefix}recall": fraction(
                recall, 0.02, trials=lambda columns: _defect_count(columns) or 1, applies=_defect_count
            ),
            "false_alarm_rate": fraction(
                _false_alarm_rate, 0.02, False, lambda columns: _good_count(columns) or 1, applies=_good_count
            ),
        }

    def per_class(self, columns: Columns) -> dict[str, float]:
        figures = {}
        for label in np.unique(columns["label"][columns["label"] > 0]):
            of_kind = rows(columns, np.isin(columns["label"], (0, label)))
            figures[f"recall.{self.target.classes[label]}"] = recall(of_kind)
            if _has_both(of_kind):
                figures[f"auroc.{self.target.classes[label]}"] = auroc(of_kind)
        return figures

    def support(self, columns: Columns) -> dict[str, int]:
        """An AUROC varies no more than a fraction of the smaller side's count does."""
        good, defects = _good_count(columns), _defect_count(columns)
        support = {"false_alarm_rate": good, "pixel_auroc": int(columns["pixels"].sum()) if "pixels" in columns else 0}
        support |= dict.fromkeys(("auroc", "synthetic_auroc"), min(good, defects) or good + defects)
        support |= dict.fromkeys(("recall", "synthetic_recall"), defects)
        for name, count in zip(self.target.kinds, np.bincount(columns["label"])[1:].tolist(), strict=False):
            support |= {f"recall.{name}": count, f"auroc.{name}": min(good, count)}
        return support

    def beats_baseline(self, columns: Columns) -> Check:
        """By a permutation test of the ranks."""
        good, defects = good_and_defects(columns)
        is_significant = _has_both(columns)
        if is_significant:
            ranks = roc.ranks(np.concatenate([defects, good]))
            p_value = significance.permutation_p_value(
                ranks[: len(defects)].sum(), lambda random: random.permutation(ranks)[: len(defects)].sum()
            )
            is_significant = p_value <= significance.ALPHA
        noun = "defects" if self.target.kinds else "synthetic defects"
        check = significance.baseline_check(
            is_significant,
            f"{next(iter(self.definitions()))} {auroc(columns):.2f}",
            "chance (0.50)",
            f" on {counted(len(good), 'good images')} and {counted(len(defects), noun)}",
            "Hold out more images, or raise data.image_size if the defects are small",
        )
        if self.target.kinds or not check.passed:
            return check
        return Check(check.name, True, f"{check.text}, on synthetic defects alone: no real one has been tried")

    def defects(self, columns: Columns) -> Iterable[Defect]:
        if excess := _excess_false_alarms(columns):
            yield Defect(excess, "gate.max.false_alarm_rate=1")
        if self.target.kinds:
            counts = np.bincount(columns["label"], minlength=len(self.target.classes))[1:]
            hits = np.bincount(columns["label"], columns["score"] > 1, len(self.target.classes))[1:]
            yield from significance.never_found(self.target.kinds, hits / np.maximum(counts, 1), counts, "recall")
            return
        found, count = int((columns["synthetic"] > 1).sum()), len(columns["synthetic"])
        if special.bdtr(found, count, _LEAST_SYNTHETIC_RECALL) <= significance.ALPHA:
            yield Defect(f"it finds only {found:,} of {count:,} synthetic defects", "gate.min.synthetic_recall=0")

    def collapses(self, columns: Columns, rival: RivalScores, tolerance: float) -> Iterable[str]:
        """A threshold can go wrong while the AUROC stays."""
        if (excess := _excess_false_alarms(columns)) and not _excess_false_alarms(rival.columns):
            yield f"{excess}, and {rival.title} does not. Are the good images of one kind in training and held out?"
        if columns["false_alarms"][0] < rival.columns["false_alarms"][0]:  # fewer were asked for, and that costs recall
            return
        is_found, was_found = (good_and_defects(each)[1] > 1 for each in (columns, rival.columns))
        lost, won = int((was_found & ~is_found).sum()), int((is_found & ~was_found).sum())
        is_large = lost - won > max(_COLLAPSE, tolerance) * len(is_found)
        if is_large and special.bdtr(won, lost + won, 0.5) <= significance.ALPHA:
            found = f"it finds {is_found.sum():,} of {len(is_found):,} defects, and {rival.title} {was_found.sum():,}"
            yield f"{found}. Have bad parts got among the good ones?"


def good_and_defects(columns: Columns) -> tuple[np.ndarray, np.ndarray]:
    """The scores of each."""
    is_good = columns["label"] == 0
    return columns["score"][is_good], columns.get("synthetic", columns["score"][~is_good])


def auroc(columns: Columns) -> float:
    """A slice that has only good images, or only defects, has none. For that it is the fraction of right verdicts."""
    good, defects = good_and_defects(columns)
    return roc.area(good, defects) if _has_both(columns) else float(np.mean([*(good <= 1), *(defects > 1)]))


def recall(columns: Columns) -> float:
    _, defects = good_and_defects(columns)
    return float(np.mean(defects > 1)) if len(defects) else 1.0


def _false_alarm_rate(columns: Columns) -> float:
    good, _ = good_and_defects(columns)
    return float(np.mean(good > 1)) if len(good) else 0.0


def _pixel_auroc(columns: Columns) -> float:
    return roc.area_of_histograms(columns["pixels"].sum(0)) if _has_marked_pixels(columns) else auroc(columns)


def _good_count(columns: Columns) -> int:
    return len(good_and_defects(columns)[0])


def _defect_count(columns: Columns) -> int:
    return len(good_and_defects(columns)[1])


def _has_both(columns: Columns) -> bool:
    return all(map(len, good_and_defects(columns)))


def _has_marked_pixels(columns: Columns) -> bool:
    return bool(columns["pixels"].any((0, 2)).all())


def _excess_false_alarms(columns: Columns) -> str:
    good, _ = good_and_defects(columns)
    flagged = int((good > 1).sum())
    intended = float(columns["false_alarms"][0])
    if (
        not flagged
        or special.bdtrc(flagged - 1, len(good), min(1, _FALSE_ALARM_FACTOR * intended)) > significance.ALPHA
    ):
        return ""
    return f"it flags {flagged:,} of {len(good):,} good images, where train.false_alarms is {intended:.3g}"


def _pixel_histograms(heat: np.ndarray, record: bytes, label: int, size: tuple[int, int]) -> np.ndarray:
    """A defect without a mask counts for nothing, and all the pixels of a good image are good."""
    mask = defect_mask(record) if label else np.zeros(size, bool)
    if mask is None:
        return roc.histograms(np.zeros(0), np.zeros(0, bool))
    return roc.histograms(heat_maps.enlarged(heat, mask.shape), mask)
