"""Records whose target is a second image."""

from dataclasses import dataclass
from typing import Self

from tfmill.config.settings import Data
from tfmill.data.formats.base import Item, Scan
from tfmill.data.target import Target
from tfmill.modalities.label_feature import LabelFeature
from tfmill.modalities.sample import Sample
from tfmill.modalities.spec import Encoded, InputSpec


@dataclass(frozen=True)
class RestorationTarget(Target):
    """The paired image is stored by `ImagePairSpec` as `label`, since its size and channels go with the input's."""

    @classmethod
    def plan(cls, scan: Scan, data: Data, remembered: Self | None) -> Self:
        return cls()

    def encode(self, item: Item, sample: Sample, encoded_input: Encoded) -> Encoded:
        return Encoded({}, {})

    def describe(self) -> str:
        return "pairs"

    def label_feature(self, input_spec: InputSpec) -> LabelFeature:
        return LabelFeature("string")
