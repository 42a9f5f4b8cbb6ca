"""Records that each have a number. `label` is a 32-bit float, and `target_value` the same in full, as text."""

import re
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from tfmill.base import InputError, figures
from tfmill.data.formats.base import Data, Item, Sample, Scan
from tfmill.store.records import Records
from tfmill.tasks.inputs.layout import Fields, Joined
from tfmill.tasks.inputs.pictured import Pictured
from tfmill.tasks.inputs.sounded import Sounded
from tfmill.tasks.layout import Encoded

KNEE = 4.0  # spreads from the median, beyond which the network's scale turns logarithmic
_OTHER_UNIT = 100  # times larger or smaller
_STRAY = 1000  # spreads from the median


@dataclass(frozen=True)
class OfNumbers(Joined):
    LABEL_TYPE: ClassVar = "float32"

    median: float
    spread: float  # the usual distance from it
    unit: str  # empty if the labels name none

    @classmethod
    def plan_target(cls, scan: Scan, data: Data, remembered: Self | None) -> Fields:
        if remembered:
            if not cls.continues(remembered, scan, []):  # a span is not asked before
                ours = cls.plan_target(scan, data, None)
                raise InputError(
                    f"This span has {_described(**ours)}, and the model or the spans before have "
                    f"{remembered.describe_target()}. Give all values in one unit, or choose another --workdir."
                )
            return {"median": remembered.median, "spread": remembered.spread, "unit": remembered.unit}
        training = [item for item in scan.items if item.split in ("", "train")] or scan.items
        values = np.array([float(item.label) for item in training])
        distances = np.abs(values - (median := float(np.median(values))))
        spread = np.median(distances[distances > 0]) if distances.any() else abs(median) or 1
        return {"median": median, "spread": float(spread), "unit": scan.unit}

    @classmethod
    def continues(cls, remembered: Self, scan: Scan, samples: list[Sample]) -> bool:
        """Not in another unit, in which the gate's tolerance would mean something else."""
        if scan.unit and remembered.unit not in ("", scan.unit):
            return False
        sizes, usual = np.abs([float(item.label) for item in scan.items]), abs(remembered.median) + remembered.spread
        return bool(not sizes.any() or (sizes.max() * _OTHER_UNIT > usual > np.median(sizes) / _OTHER_UNIT))

    @property
    def outputs(self) -> int:
        return 1

    def encode_target(self, item: Item, sample: Sample) -> Encoded:
        value = float(item.label)
        return Encoded({"label": value, "target_value": item.label}, {"label": value, "value": f"{value:.12g}"})

    def describe_target(self) -> str:
        return _described(self.median, self.spread, self.unit)

    def scaled(self, values: np.ndarray) -> np.ndarray:
        """What the network learns: the same in any unit, and so that a few huge values do not decide."""
        return np.asarray(KNEE * np.arcsinh((values - self.median) / self.spread / KNEE))

    def unscaled(self, growth: Any) -> Any:
        """From exp(scaled / KNEE), as an array or a tensor."""
        return self.median + self.spread * KNEE / 2 * (growth - 1 / growth)

    def review(self, records: Records) -> list[str]:
        for split in ("train", records.gate_split):
            if np.ptp(values := records.split(split).column("label")) == 0:
                raise InputError(f"All examples of the {split} split have the value {values[0]:g}. Add others.")
        every = records.everything
        distances = np.abs(every.column("label") - self.median) / self.spread
        is_far = distances > _STRAY
        if re.fullmatch(r"-?9{2,}(\.9+)?", every.column("value")[distances.argmax()]):  # as -999 often stands for none
            is_it = distances == distances.max()
            is_far |= is_it & (distances > 3 * distances[~is_it].max(initial=0))
        if (count := np.count_nonzero(is_far)) and 5 * count < len(every):
            source, value = (every.column(name)[distances.argmax()] for name in ("source", "value"))
            advice = "If that stands for a missing value, empty its cell."
            return [f"{source} has the value {value}, far from nearly all others ({count:,} such). {advice}"]
        return []


def _described(median: float, spread: float, unit: str) -> str:
    middle = f"{figures.significant(median, 4)} {unit}".strip()
    return f"numbers around {middle} (half of them within {figures.significant(spread, 2)})"


@dataclass(frozen=True)
class Numbers(Pictured, OfNumbers):
    pass


@dataclass(frozen=True)
class SoundNumbers(Sounded, OfNumbers):
    pass
