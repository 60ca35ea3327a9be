"""The argument with which a plugin goes by measured usage in place of requests."""

from collections.abc import Iterable, Iterator
from typing import Annotated

from descheduler.cluster.needs import Needs
from descheduler.cluster.nodes import Node
from descheduler.cluster.objects import METRICS_KINDS
from descheduler.plugins.capacity.usage import MeasuredUsage, PrometheusUsage, RequestedUsage, Usage
from descheduler.plugins.interface.cycle import Cycle, UsageChart
from descheduler.policy.arguments import Arguments, Finding, MetricsSource, Text, about, not_both


class Query(Arguments):
    query: Annotated[Text, about("An instant vector of values from 0 to 1, with the node's name in `instance`.")]


class MetricsUtilization(Arguments):
    """Measured usage in place of requests."""

    source: MetricsSource | None = None
    prometheus: Query | None = None
    metrics_server: Annotated[bool, about("Deprecated: use the source KubernetesMetrics.")] = False

    def check(self) -> Iterator[Finding]:
        yield from not_both("source", "metricsServer", self.source and self.metrics_server)
        if self.source == "Prometheus" and self.prometheus is None:
            yield Finding(("source",), 'the Prometheus source needs "prometheus.query" beside it')
        elif self.source != "Prometheus" and self.prometheus:
            yield Finding(("prometheus",), 'a query needs "source: Prometheus" beside it')

    @property
    def provider(self) -> MetricsSource | None:
        return "KubernetesMetrics" if self.metrics_server else self.source

    def needs(self) -> Needs:
        if self.prometheus:
            return Needs(queries=frozenset({self.prometheus.query}))
        return Needs(kinds=frozenset(METRICS_KINDS if self.provider else ()))

    def usage(self, cycle: Cycle, resources: Iterable[str]) -> Usage:
        if self.prometheus:
            return PrometheusUsage(cycle, self.prometheus.query)
        return MeasuredUsage(cycle) if self.provider else RequestedUsage(cycle, resources)

    def chart(self, low: dict[str, float], target: dict[str, float], nodes: Iterable[Node]) -> UsageChart:
        names = tuple(node.name for node in nodes)
        if self.prometheus:
            return UsageChart(low, target, names, "prometheus", self.prometheus.query)
        return UsageChart(low, target, names, "metrics" if self.provider else "requests")
