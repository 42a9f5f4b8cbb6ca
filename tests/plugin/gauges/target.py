"""A gauge's level, from 0 to 100."""

from dataclasses import dataclass

from tfmill.plugins import Encoded, LabelFeature, Target


@dataclass(frozen=True)
class Level(Target):
    @classmethod
    def plan(cls, scan, data, remembered):
        return cls()

    def encode(self, item, sample, encoded_input):
        return Encoded({"level": float(item.label)}, {"level": float(item.label)})

    def describe(self):
        return "levels"

    def label_feature(self, input_spec):
        return LabelFeature("float32", name="level")

    def facts(self, examples):
        levels = examples.column("level")
        return {"levels": {"lowest": levels.min(), "highest": levels.max()}}
