"""The metrics as `/metrics` serves them."""

from collections.abc import Iterable
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, disable_created_metrics

from descheduler.telemetry.metrics import BUILD_INFO, Metric, Reading

_METHODS = {"counter": "inc", "gauge": "set", "histogram": "observe"}


class ServedMetrics:
    """A metric appears with its first reading, so that no gauge shows a 0 that no cycle gave it."""

    def __init__(self) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self.registry = CollectorRegistry()
        self._families: dict[Metric, Any] = {}
        self.record([BUILD_INFO])

    def record(self, readings: Iterable[Reading]) -> None:
        for metric, value, label_values in readings:
            if metric not in self._families:
                options: dict[str, Any] = {"buckets": metric.buckets} if metric.buckets else {}
                kind = {"counter": Counter, "gauge": Gauge, "histogram": Histogram}[metric.kind]
                self._families[metric] = kind(
                    metric.name, metric.help, metric.labels, registry=self.registry, **options
                )
            family = self._families[metric]
            getattr(family.labels(*label_values) if label_values else family, _METHODS[metric.kind])(value)
