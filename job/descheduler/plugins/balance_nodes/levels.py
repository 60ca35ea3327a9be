"""How full each node is, against its line: its pool's mean plus the tolerance.

The figures are arrays with a row for each of the cluster's nodes and a column for each resource.
"""

from collections.abc import Iterable, Sequence
from functools import reduce

import numpy as np
from numpy.typing import NDArray

from descheduler.cluster import node_set
from descheduler.cluster.node_set import NO_NODES, NodeSet, union
from descheduler.cluster.nodes import Node
from descheduler.cluster.pod import Pod
from descheduler.cluster.quantity import Amounts
from descheduler.plugins.balance_nodes.pools import pools_of
from descheduler.plugins.capacity.usage import Usage
from descheduler.plugins.interface.cycle import Cycle
from descheduler.wording import percent

Vector = NDArray[np.float64]
# A node that is exactly at its line must not fall to either side by rounding.
_SLACK = 1e-9


class _KnownPools(dict[NodeSet, list[NodeSet]]):
    """Moves don't change the pools of a set of nodes, so later waves needn't look at every pod again."""


class Levels:
    def __init__(self, cycle: Cycle, usage: Usage, resources: Sequence[str], tolerance: float) -> None:
        self._cycle, self._usage, self.resources = cycle, usage, resources
        self._index = index = cycle.cluster.nodes
        used = {node: usage.of_node(node) for node in cycle.nodes.values() if not node.cordoned}
        self.unmeasured = [node.name for node, amounts in used.items() if amounts is None]
        self.nodes = union(node.bit for node, amounts in used.items() if amounts is not None)
        everyone = index.by_name.values()
        self._capacity = np.array([self._as_row(usage.capacity(node)) for node in everyone], float)
        self._typical_capacity = np.maximum(1, self._capacity.mean(0))
        self._present = np.array([self._as_row(used.get(node) or {}) for node in everyone], float)
        self._sizes: dict[Pod, Vector] = {}
        for pod in [pod for pod in cycle.cluster.placed if pod.deleted is not None and pod not in cycle.gone]:
            self._present[index.by_name[pod.node].position] -= self.size_of(pod)
        self._arriving = np.zeros_like(self._present)
        for move in cycle.earlier_moves:
            is_uncounted = move.awaited or not usage.knows_pods  # A query's values are from before any move.
            if (
                is_uncounted
                and move.original.node in index.by_name
                and (node := index.by_name.get(move.destination or ""))
            ):
                self._arriving[node.position] += self.size_of(move.original)
        for pod in cycle.gone - {move.original for move in cycle.earlier_moves}:
            self._note_arrival(pod)
        self._means, self.pools = np.zeros_like(self._present), _pools(cycle, self.nodes)
        for pool in self.pools:
            rows = list(node_set.positions(pool))
            self._means[rows] = self._used[rows].sum(0) / np.maximum(1, self._capacity[rows].sum(0))
        self._lines = (self._means + tolerance / 100 + _SLACK) * self._capacity

    def amounts_of(self, pod: Pod) -> Amounts:
        if self._usage.knows_pods:
            return self._usage.of_pod(pod) or {}
        # A query doesn't tell what a pod uses, so each is taken to have an even share of its node's value.
        value = self._usage.of_node(self._index.by_name[pod.node]) or {}
        count = max(1, len(self._cycle.cluster.on_node[pod.node]))
        return {name: -(-amount // count) for name, amount in value.items()}

    def capacity_of(self, node: Node) -> Amounts:
        return self._usage.capacity(node)

    def size_of(self, pod: Pod) -> Vector:
        if pod not in self._sizes:
            self._sizes[pod] = np.array(self._as_row(self.amounts_of(pod)), float)
        return self._sizes[pod]

    def over(self) -> list[Node]:
        """The nodes that are above their lines, the furthest first."""
        points = ((self._used - self._lines) / np.maximum(1, self._capacity)).max(1)
        nodes = self._index.members(self._as_set(points > 0) & self.nodes)
        return sorted(nodes, key=lambda node: -points[node.position])

    def room_on(self, node: Node) -> Vector:
        """What it can take before it reaches its line. That is negative where it is above."""
        at = node.position
        return np.asarray(self._lines[at] - self._present[at] - self._arriving[at])

    def excess_of(self, node: Node) -> dict[str, float]:
        return {name: -float(room) for name, room in zip(self.resources, self.room_on(node), strict=True) if room < 0}

    def points_over(self, node: Node, change: Vector | float = 0) -> float:
        """Summed over the resources, after adding `change` to what it holds."""
        excess = np.maximum(0, change - self.room_on(node))
        return float((excess * 100 / np.maximum(1, self._capacity[node.position])).sum())

    def with_room_for(self, size: Vector) -> NodeSet:
        return self._as_set(((self._lines - self._used >= size) | (size <= 0)).all(1)) & self.nodes

    def roomiest(self, node_sets: Iterable[NodeSet], count: int) -> NodeSet:
        """So many of each set. A node is judged by the resource of which it has least to spare."""
        spare = ((self._lines - self._used) / self._typical_capacity).T
        order, found = np.argsort(-reduce(np.minimum, spare)), NO_NODES
        for nodes in node_sets:
            found |= union(map(node_set.only, order[self._as_mask(nodes & self.nodes)[order]][:count].tolist()))
        return found

    def rooms_on(self, nodes: Sequence[Node]) -> Vector:
        rows = [node.position for node in nodes]
        return np.asarray(self._lines[rows] - self._present[rows] - self._arriving[rows])

    def capacities_of(self, nodes: Sequence[Node]) -> Vector:
        return self._capacity[[node.position for node in nodes]]

    def why_too_full(self, pod: Pod, node: Node, others_arriving: Iterable[Pod]) -> str | None:
        if not node.bit & self.nodes:
            return "whose load is not known"
        at, size = node.position, self.size_of(pod)
        after = sum(map(self.size_of, others_arriving), self._present[at] + size)
        is_over = ((after > self._lines[at]) & (size > 0)).any()
        return f"which would then have {self._against_mean(at, after)}" if is_over else None

    def note_departure(self, pod: Pod) -> None:
        self._present[self._index.by_name[pod.node].position] -= self.size_of(pod)
        self._note_arrival(pod)

    def describe(self, node: Node) -> str:
        return self._against_mean(node.position, self._used[node.position])

    def lines_of(self, pool: NodeSet) -> dict[str, float]:
        """As percentages."""
        rows = list(node_set.positions(pool))
        lines = self._lines[rows].sum(0) * 100 / np.maximum(1, self._capacity[rows].sum(0))
        return dict(zip(self.resources, map(float, lines), strict=True))

    @property
    def _used(self) -> Vector:
        return np.asarray(self._present + self._arriving)

    def _note_arrival(self, pod: Pod) -> None:
        if destination := self._cycle.placement.destination(pod):
            self._arriving[destination.position] += self.size_of(pod)

    def _against_mean(self, at: int, used: Vector) -> str:
        shares = used / np.maximum(1, self._capacity[at])
        worst = int((shares - self._means[at]).argmax())
        mean = percent(100 * self._means[at, worst])
        return f"{self.resources[worst]} at {percent(100 * shares[worst])}, against a mean of {mean}"

    def _as_row(self, amounts: Amounts) -> Iterable[int]:
        return [amounts.get(name, 0) for name in self.resources]

    def _as_mask(self, nodes: NodeSet) -> NDArray[np.bool_]:
        packed = np.frombuffer(node_set.to_bytes(nodes, len(self._capacity)), np.uint8)
        return np.unpackbits(packed, bitorder="little").astype(bool)

    @staticmethod
    def _as_set(mask: NDArray[np.bool_]) -> NodeSet:
        return node_set.from_bytes(np.packbits(mask, bitorder="little").tobytes())


def _pools(cycle: Cycle, nodes: NodeSet) -> list[NodeSet]:
    if nodes not in (known := cycle.remembered(_KnownPools)):
        known[nodes] = pools_of(cycle.cluster, nodes)
    return known[nodes]
