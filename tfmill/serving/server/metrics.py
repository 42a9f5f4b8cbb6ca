"""What Prometheus scrapes."""

from collections.abc import Iterator
from typing import Any

import prometheus_client as prometheus
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from tfmill.serving.server.admission import Queue
from tfmill.serving.server.following import Follower


class Measures:
    def __init__(self, follower: Follower, queue: Queue) -> None:
        self._follower, self._queue, self._registry = follower, queue, prometheus.CollectorRegistry()
        own: dict[str, Any] = {"namespace": "tfmill", "registry": self._registry}
        self.requests = prometheus.Counter("requests", "Predict requests, by HTTP status.", ["status"], **own)
        self.seconds = prometheus.Histogram("request_seconds", "The time that a predict request took.", **own)
        sizes = [2**power for power in range(9)]
        self.batches = prometheus.Histogram("batch_size", "Instances in a run of the model.", buckets=sizes, **own)
        prometheus.ProcessCollector(registry=self._registry)
        self._registry.register(self)

    def collect(self) -> Iterator[Metric]:
        yield GaugeMetricFamily("tfmill_model_version", "The version being served.", self._follower.live.number)
        yield GaugeMetricFamily("tfmill_open_requests", "Predict requests without an answer yet.", self._queue.requests)
        loads = CounterMetricFamily("tfmill_loads", "Versions that were loaded, by outcome.", labels=["outcome"])
        for outcome, count in self._follower.loads.items():
            loads.add_metric([outcome], count)
        yield loads

    def text(self) -> bytes:
        return prometheus.generate_latest(self._registry)
