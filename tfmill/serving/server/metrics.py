"""The server's metrics, which Prometheus scrapes at /metrics."""

from collections.abc import Iterator

import prometheus_client as prometheus
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from tfmill.serving.server.admission import OpenRequests
from tfmill.serving.server.following import Follower

CONTENT_TYPE = "text/plain; version=0.0.4"
_BATCH_SIZE_BUCKETS = (1, 2, 4, 8, 16, 32, 64, 128, 256)


class ServerMetrics:
    """The metrics of one server. It has a registry of its own, so that a process can hold several."""

    def __init__(self, follower: Follower, open_requests: OpenRequests) -> None:
        self._follower = follower
        self._open_requests = open_requests
        self._registry = prometheus.CollectorRegistry()
        self.requests = prometheus.Counter(
            "tfmill_requests", "Predict requests, by HTTP status.", ["status"], registry=self._registry
        )
        self.latency = prometheus.Histogram(
            "tfmill_request_seconds", "The time that a predict request took.", registry=self._registry
        )
        self.batch_size = prometheus.Histogram(
            "tfmill_batch_size",
            "Instances in a run of the model.",
            buckets=_BATCH_SIZE_BUCKETS,
            registry=self._registry,
        )
        prometheus.ProcessCollector(registry=self._registry)
        self._registry.register(self)

    def collect(self) -> Iterator[Metric]:
        """The registry calls this at each scrape, for the figures that other objects keep."""
        yield GaugeMetricFamily("tfmill_model_version", "The version being served.", self._follower.live.number)
        yield GaugeMetricFamily(
            "tfmill_open_requests", "Predict requests without a response yet.", self._open_requests.count
        )
        loads = CounterMetricFamily("tfmill_loads", "Versions that were loaded, by outcome.", labels=["outcome"])
        for outcome, count in self._follower.loads.items():
            loads.add_metric([outcome], count)
        yield loads

    def exposition(self) -> bytes:
        """All metrics in Prometheus's text format."""
        return prometheus.generate_latest(self._registry)
