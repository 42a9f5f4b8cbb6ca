"""The mean absolute error, which must beat that of the median."""

import numpy as np

from tfmill.plugins import Metric, Metrics, baseline_check, is_significant_gain


class LevelMetrics(Metrics):
    def score(self, outputs, examples, model_target):
        return {"error": abs(outputs["level"] - examples.column("level")), "level": examples.column("level")}

    def definitions(self):
        return {"error": Metric(lambda columns: float(columns["error"].mean()), tolerance=1, higher_is_better=False)}

    def beats_baseline(self, columns):
        gains = abs(np.median(columns["level"]) - columns["level"]) - columns["error"]
        return baseline_check(is_significant_gain(gains), f"a mean gain of {gains.mean():.1f}", "the median")
