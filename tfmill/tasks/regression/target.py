"""Records that each have a number."""

import re
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from tfmill.base import InputError, number_format
from tfmill.config.settings import Data
from tfmill.data.formats.base import Item, Scan
from tfmill.data.target import Target
from tfmill.modalities.label_feature import LabelFeature
from tfmill.modalities.sample import Sample
from tfmill.modalities.spec import Encoded, Facts, InputSpec
from tfmill.store.records import Examples, Records

_KNEE = 4.0  # spreads from the median, beyond which the network's scale turns logarithmic
_OTHER_UNIT = 100  # times larger or smaller
_OUTLIER = 1000  # spreads from the median
_MISSING_VALUE_CODE = r"-?9{2,}(\.9+)?"  # -999 and the like often stand for none


@dataclass(frozen=True)
class RegressionTarget(Target):
    """A record's `label` is a 32-bit float, and its `target_value` is the same in full, as text.

    Attributes:
        median: Of the training values.
        spread: Their median absolute deviation.
        unit: Empty if the labels name none.
    """

    LABEL_COLUMN: ClassVar = "value"

    median: float
    spread: float
    unit: str

    @classmethod
    def plan(cls, scan: Scan, data: Data, remembered: Self | None) -> Self:
        if not remembered:
            return cls._of_values(scan)
        if not remembered.continues(scan):  # a span is not asked before
            raise InputError(
                f"This span has {cls._of_values(scan).describe()}, and the model or the spans before have "
                f"{remembered.describe()}. Give all values in one unit, or choose another --workdir."
            )
        return remembered

    @classmethod
    def _of_values(cls, scan: Scan) -> Self:
        training = [item for item in scan.items if item.split in ("", "train")] or scan.items
        values = np.array([float(item.label) for item in training])
        median = float(np.median(values))
        distances = np.abs(values - median)
        spread = np.median(distances[distances > 0]) if distances.any() else abs(median) or 1
        return cls(median, float(spread), scan.unit)

    def continues(self, scan: Scan) -> bool:
        """Not in another unit, in which the gate's tolerance would mean something else."""
        if scan.unit and self.unit not in ("", scan.unit):
            return False
        magnitudes = np.abs([float(item.label) for item in scan.items])
        usual = abs(self.median) + self.spread
        return bool(
            not magnitudes.any() or magnitudes.max() * _OTHER_UNIT > usual > np.median(magnitudes) / _OTHER_UNIT
        )

    def encode(self, item: Item, sample: Sample, encoded_input: Encoded) -> Encoded:
        value = float(item.label)
        return Encoded({"label": value, "target_value": item.label}, {"label": value, "value": f"{value:.12g}"})

    def describe(self) -> str:
        middle = f"{number_format.significant(self.median, 4)} {self.unit}".strip()
        return f"numbers around {middle} (half of them within {number_format.significant(self.spread, 2)})"

    def label_feature(self, input_spec: InputSpec) -> LabelFeature:
        return LabelFeature("float32")

    def facts(self, examples: Examples) -> Facts:
        lowest, median, highest = np.quantile(examples.column("label"), [0, 0.5, 1], method="lower").tolist()
        return {"values": {"lowest": lowest, "median": median, "highest": highest}}

    def review(self, records: Records) -> list[str]:
        for split in ("train", records.gate_split):
            values = records.split(split).column("label")
            if np.ptp(values) == 0:
                raise InputError(f"All examples of the {split} split have the value {values[0]:g}. Add others.")
        return self._outlier_warnings(records.everything)

    def scaled(self, values: np.ndarray) -> np.ndarray:
        """What the network learns: the same in any unit, and through arcsinh, so that huge values do not decide."""
        return np.asarray(_KNEE * np.arcsinh((values - self.median) / self.spread / _KNEE))

    def unscaled(self, scaled: Any, exp: Any = np.exp) -> Any:
        """The inverse of `scaled`. For a tensor, give TensorFlow's `exp`; not every runtime has a hyperbolic sine."""
        growth = exp(scaled / _KNEE)
        return self.median + self.spread * _KNEE / 2 * (growth - 1 / growth)

    def _outlier_warnings(self, examples: Examples) -> list[str]:
        distances = np.abs(examples.column("label") - self.median) / self.spread
        farthest = distances.argmax()
        value = examples.column("value")[farthest]
        is_outlier = distances > _OUTLIER
        if re.fullmatch(_MISSING_VALUE_CODE, value):
            is_code = distances == distances.max()
            is_outlier |= is_code & (distances > 3 * distances[~is_code].max(initial=0))
        count = np.count_nonzero(is_outlier)
        if not count or 5 * count >= len(examples):
            return []
        source = examples.column("source")[farthest]
        advice = "If that stands for a missing value, empty its cell."
        return [f"{source} has the value {value}, far from nearly all others ({count:,} such). {advice}"]
