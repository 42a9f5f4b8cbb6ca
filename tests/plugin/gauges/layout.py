from dataclasses import dataclass

from tfmill.tasks.layout import Encoded, RecordSpec


@dataclass(frozen=True)
class Levels(RecordSpec):
    side: int

    @classmethod
    def plan(cls, scan, samples, data, remembered):
        return remembered or cls(len(samples[0].values))

    def encode(self, item, sample):
        features = {"image": sample.values.tobytes(), "height": self.side, "width": self.side, "channels": 1}
        return Encoded(features | {"level": item.label}, {"level": float(item.label)})

    def describe(self):
        return f"gauges of {self.side}x{self.side} pixels"
