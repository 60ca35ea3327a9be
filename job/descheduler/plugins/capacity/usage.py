"""How much of each node is in use: by requests, by the metrics API, or by a Prometheus query."""

from collections.abc import Collection, Iterable
from typing import Protocol

from descheduler.cluster.nodes import Node
from descheduler.cluster.objects import NODE_METRICS, POD_METRICS, Kind
from descheduler.cluster.pod import Pod
from descheduler.cluster.quantity import CPU, MEMORY, PODS, Amounts, add
from descheduler.errors import PluginError
from descheduler.plugins.interface.cycle import Cycle
from descheduler.plugins.interface.view import View

METRIC_RESOURCE = "MetricResource"
BASIC_RESOURCES = (CPU, MEMORY, PODS)


class Usage(Protocol):
    resources: Collection[str]
    knows_pods: bool = True

    def capacity(self, node: Node) -> Amounts:
        return node.allocatable

    def of_node(self, node: Node) -> Amounts | None: ...

    def of_pod(self, pod: Pod) -> Amounts | None: ...


class RequestedUsage(Usage):
    def __init__(self, view: View, listed: Iterable[str]) -> None:
        self._view = view
        self.resources = list(dict.fromkeys([*BASIC_RESOURCES, *listed]))

    def of_node(self, node: Node) -> Amounts:
        return self._view.requested(node)

    def of_pod(self, pod: Pod) -> Amounts:
        return pod.spec.demand.requests


class MeasuredUsage(Usage):
    resources = BASIC_RESOURCES

    def __init__(self, view: Cycle) -> None:
        self._view = view
        objects = view.cluster.inventory.objects
        for kind in (NODE_METRICS, POD_METRICS):
            _require(view, kind, kind in objects, f"{kind.name} of the metrics API")
        self._pods = {(each.metadata.namespace, each.metadata.name): each for each in objects[POD_METRICS]}
        self._nodes = {each.metadata.name: each.usage.amounts() for each in objects[NODE_METRICS]}
        for name, used in self._nodes.items():
            if min(used.values(), default=0) < 0:
                raise PluginError(f"the metrics API reports a negative usage for the node {name}")
        # Usage is measured once in a cycle, so the moves since then are applied to it.
        earlier = {move.original.key: move for move in view.earlier_moves}
        for pod in [
            *(pod for pod in view.gone if pod.key not in earlier),
            *(move.original for move in earlier.values()),
        ]:
            self._shift(pod.node, pod, -1)
        for move in earlier.values():
            if move.destination and not move.awaited:
                self._shift(move.destination, move.original, 1)

    def _shift(self, node: str, pod: Pod, times: int) -> None:
        if (used := self._nodes.get(node, {})) and (moved := self.of_pod(pod)):
            used.update({name: max(0, value + times * moved.get(name, 0)) for name, value in used.items()})

    def of_node(self, node: Node) -> Amounts | None:
        used = self._nodes.get(node.name, {})
        return used | {PODS: self._view.requested(node).get(PODS, 0)} if CPU in used and MEMORY in used else None

    def of_pod(self, pod: Pod) -> Amounts | None:
        metrics = self._pods.get((pod.namespace, pod.name))
        if metrics is None or not metrics.containers:
            return None
        total = {PODS: 1}
        for container in metrics.containers:
            add(total, container.usage.amounts())
        return total if min(total.values()) >= 0 else None


class PrometheusUsage(Usage):
    resources = (METRIC_RESOURCE,)
    knows_pods = False

    def __init__(self, view: View, query: str) -> None:
        results = view.cluster.inventory.prometheus
        _require(view, query, query in results, "result of this Prometheus query")
        self._values = results[query]

    def capacity(self, node: Node) -> Amounts:
        return {METRIC_RESOURCE: 100}

    def of_node(self, node: Node) -> Amounts | None:
        value = self._values.get(node.name)
        # Rounded first, or binary fractions would truncate 0.29 to 28.
        return None if value is None else {METRIC_RESOURCE: int(round(value * 100, 6))}

    def of_pod(self, pod: Pod) -> Amounts:
        return {}


def _require(view: View, source: Kind | str, present: bool, what: str) -> None:
    if not present:
        missing = f"the snapshot has no {what}; save it with `descheduler snapshot --usage-for POLICY`"
        raise PluginError(view.cluster.inventory.unavailable.get(source, missing))
