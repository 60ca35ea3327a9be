from collections.abc import Iterator
from functools import lru_cache, partial
from statistics import fmean
from typing import Annotated

from descheduler.cluster.needs import Needs
from descheduler.cluster.nodes import Node
from descheduler.cluster.objects import METRICS_KINDS
from descheduler.cluster.pod import Pod
from descheduler.cluster.quantity import Amounts, add
from descheduler.placement.goal import Arrivals, Goal
from descheduler.plugins.capacity.usage import (
    BASIC_RESOURCES,
    METRIC_RESOURCE,
    MeasuredUsage,
    PrometheusUsage,
    RequestedUsage,
    Usage,
)
from descheduler.plugins.capacity.utilization import (
    Load,
    Percentages,
    Room,
    Thresholds,
    UtilizationArgs,
    UtilizationPlugin,
)
from descheduler.plugins.interface.cycle import Cycle, Eviction, UsageChart
from descheduler.policy.arguments import Arguments, Count, Finding, MetricsSource, Text, about, not_both
from descheduler.reasons import Reason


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


class EvictionLimits(Arguments):
    node: Annotated[Count | None, about("The most that this plugin evicts from one node.")] = None


class LowArgs(UtilizationArgs, kw_only=True):
    target_thresholds: Thresholds
    use_deviation_thresholds: Annotated[bool, about("Thresholds are distances from the mean.")] = False
    eviction_limits: EvictionLimits = EvictionLimits()
    metrics_utilization: MetricsUtilization = MetricsUtilization()

    def metrics_source(self) -> MetricsSource | None:
        return "KubernetesMetrics" if self.metrics_utilization.metrics_server else self.metrics_utilization.source

    def check(self) -> Iterator[Finding]:
        yield from super().check()
        low, target = self.thresholds, self.target_thresholds
        for name in sorted(low.keys() ^ target.keys()):
            lacking, having = ("targetThresholds", "thresholds") if name in low else ("thresholds", "targetThresholds")
            yield Finding((lacking,), f'"{name}" is in {having} but not here; both need the same keys', "missing")
        for name in () if self.use_deviation_thresholds else sorted(low.keys() & target.keys()):
            if low[name] > target[name]:
                yield Finding(("thresholds", name), f"{low[name]:g} is above its target of {target[name]:g}")
        if self.metrics_utilization.prometheus and list(low) != [METRIC_RESOURCE]:
            yield Finding(("thresholds",), f'with a Prometheus query, the only key is "{METRIC_RESOURCE}"')
        for name in low:
            if name == METRIC_RESOURCE and not self.metrics_utilization.prometheus:
                yield Finding(("thresholds", name), "counts as 0% without a Prometheus query", "warning")
            elif self.metrics_source() == "KubernetesMetrics" and name not in BASIC_RESOURCES:
                yield Finding(("thresholds", name), "counts as 0%: the metrics API has cpu and memory", "warning")


class LowNodeUtilization(UtilizationPlugin[LowArgs]):
    """Evicts pods from overused nodes while underused ones have room for them."""

    Args = LowArgs
    surveyed_as = "load"
    idle = "no pod on the overused nodes can go to an underused one"

    def needs(self) -> Needs:
        if prometheus := self.args.metrics_utilization.prometheus:
            return Needs(queries=frozenset({prometheus.query}))
        return Needs(kinds=frozenset(METRICS_KINDS if self.args.metrics_source() else ()))

    def run(self, cycle: Cycle) -> None:
        self.usage = self._usage(cycle)
        loads = self._loads(cycle)
        low, target = self._lines(loads)
        schedulable = [load for load in loads if not load.node.cordoned]
        under = [load for load in schedulable if load.margin(low) <= 0]
        over = [load for load in loads if load.margin(target) > 0]
        cycle.chart(self._chart(loads, low, target))
        for load in loads:
            side = "over" if load.margin(target) > 0 else "not over"
            self._why_node[load.node.name] = f"{load.node.name} is {side} the target, {load.against(target)}"
        if why := self._too_few_under(under, schedulable, low):
            self._stand_down(cycle, over, why)
        elif not over:
            closest = max(loads, key=lambda load: load.margin(target))
            cycle.note(f"no node is over the target; the closest is {closest.node.name}, {closest.against(target)}")
        else:
            self._by_node = {load.node: load for load in loads}
            # The same few nodes are asked about for pod after pod, and only one of them gains an arrival each time.
            self._usage_of_all = lru_cache(maxsize=1024)(self._sum_usage)
            self._rebalance(cycle, over, Room(under, target, self.usage), target)

    def _chart(self, loads: list[Load], low: Percentages, target: Percentages) -> UsageChart:
        nodes = tuple(load.node.name for load in loads)
        if prometheus := self.args.metrics_utilization.prometheus:
            return UsageChart(low, target, nodes, "prometheus", prometheus.query)
        return UsageChart(low, target, nodes, "metrics" if self.args.metrics_source() else "requests")

    def _usage(self, cycle: Cycle) -> Usage:
        if prometheus := self.args.metrics_utilization.prometheus:
            return PrometheusUsage(cycle, prometheus.query)
        return MeasuredUsage(cycle) if self.args.metrics_source() else RequestedUsage(cycle, self.args.thresholds)

    def _lines(self, loads: list[Load]) -> tuple[Percentages, Percentages]:
        low, target = self.args.thresholds, self.args.target_thresholds
        if not self.args.use_deviation_thresholds:
            return low, target
        means = {name: fmean([n.percent(name) for n in loads if n.capacity.get(name)] or [0]) for name in low}
        # The slack keeps a node that is exactly at the mean from falling to either side by rounding.
        return (
            {name: min(100, max(0, means[name] - low[name] + 1e-9)) for name in low},
            {name: min(100, means[name] + target[name] + 1e-9) for name in low},
        )

    def _rebalance(self, cycle: Cycle, over: list[Load], room: Room, target: Percentages) -> None:
        ordered = sorted(over, key=lambda load: -load.raw_sum())
        if why := room.exhausted():
            cycle.note(why)
        for load in ordered:
            if why := room.exhausted():
                self._why_node[load.node.name] += f", but {why}"
                continue
            reason = Reason(f"over-target {load.worst(target)}", f"its node is over the target, {load.against(target)}")
            pods = self._movable(cycle, load)
            evictions = [Eviction(pod, reason, Goal(objection=partial(self._overloaded, target, pod))) for pod in pods]
            self._relieve(
                cycle, load, evictions, room, partial(self._enough, target, cycle.evicted_in_earlier_waves(load.node))
            )

    def _enough(self, target: Percentages, earlier: int, load: Load, evicted: int) -> str | None:
        limit, evicted = self.args.eviction_limits.node, earlier + evicted
        if limit is None and not self.usage.knows_pods and evicted:
            return "one pod goes from a node in a cycle, since a query doesn't tell what a pod uses"
        if limit is not None and evicted >= limit:
            return f"evictionLimits.node is {limit}"
        if all(used <= load.cap(resource, target) for resource, used in load.used.items()):
            return f"pods earlier in the victim order bring it to {load.against(target)}"
        return None

    def _overloaded(self, target: Percentages, pod: Pod, node: Node, arrivals: Arrivals) -> str | None:
        if (present := self._by_node.get(node)) is None:
            return None
        load = Load(node, present.capacity, dict(present.used))
        add(load.used, self._usage_of_all(tuple(arrivals.arriving_on(node))))
        add(load.used, self.usage.of_pod(pod) or {})
        return f"which would be over the target, {load.against(target)}" if load.margin(target) > 0 else None

    def _sum_usage(self, pods: tuple[Pod, ...]) -> Amounts:
        total: dict[str, int] = {}
        for pod in pods:
            add(total, self.usage.of_pod(pod) or {})
        return total
