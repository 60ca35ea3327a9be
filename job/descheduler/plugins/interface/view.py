"""The cluster as one plugin sees it: as it stood when the plugin began."""

from collections.abc import Set
from functools import cached_property

from descheduler.cluster.cluster import Cluster
from descheduler.cluster.node_set import NodeSet
from descheduler.cluster.nodes import Node
from descheduler.cluster.pod import Pod
from descheduler.cluster.quantity import Amounts, add


class View:
    """The pods that earlier plugins evicted are gone. Those that this plugin evicts are still here."""

    def __init__(self, cluster: Cluster, node_set: NodeSet, now: float, gone: Set[Pod]) -> None:
        self.cluster = cluster
        self.node_set = node_set
        """The ready nodes that match the policy's `nodeSelector`."""
        self.now = now
        """The time of the cycle, in Unix seconds."""
        self.gone = gone
        self._replicas: dict[tuple[str, bool], int] = {}

    @cached_property
    def nodes(self) -> dict[str, Node]:
        """The nodes of `node_set`, by name."""
        return {node.name: node for node in self.cluster.nodes.members(self.node_set)}

    def on_node(self, node: Node) -> list[Pod]:
        """The active pods on a node, in scope or not."""
        return [pod for pod in self.cluster.on_node[node.name] if pod not in self.gone]

    def requested(self, node: Node) -> Amounts:
        return self._relieved.get(node.name) or self.cluster.requested[node.name]

    def replicas(self, owner_uid: str, *, live_only: bool) -> int:
        key = owner_uid, live_only
        if key not in self._replicas:
            siblings = (pod for pod in self.cluster.by_owner.get(owner_uid, ()) if pod not in self.gone)
            self._replicas[key] = sum(pod.live or not live_only for pod in siblings)
        return self._replicas[key]

    def fits_any(self, pod: Pod, nodes: NodeSet) -> bool:
        """Upstream's rough test. Unlike the forecast, it knows nothing of ports, volumes or spread."""
        index = self.cluster.nodes
        candidates = nodes & ~index.cordoned & index.schedulable_for(pod.spec)
        return any(
            (node.name == pod.node or self._has_room(pod, node)) and not self._repelled(pod, node)
            for node in index.members(candidates)
        )

    def _has_room(self, pod: Pod, node: Node) -> bool:
        used = self.requested(node)
        return all(
            wanted <= node.allocatable.get(resource, 0) - used.get(resource, 0)
            for resource, wanted in pod.spec.demand.requests.items()
        )

    def _repelled(self, pod: Pod, node: Node) -> bool:
        return any(
            other is not pod and self.cluster.term_matches(term, pod.namespace, other)
            for term in pod.spec.affinity.pod_anti_affinity.required
            if term.topology_key in node.labels
            for other in self.on_node(node)
        )

    @cached_property
    def _relieved(self) -> dict[str, dict[str, int]]:
        totals: dict[str, dict[str, int]] = {}
        for pod in self.gone:
            if pod.active:
                if pod.node not in totals:
                    totals[pod.node] = dict(self.cluster.requested[pod.node])
                add(totals[pod.node], pod.spec.demand.requests, -1)
        return totals
