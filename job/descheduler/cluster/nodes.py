"""Nodes, and an index that answers "which nodes?" in a few bit operations."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import TypeAlias

from descheduler.cluster.constraints import (
    NO_EXECUTE,
    NO_SCHEDULE,
    NodePreference,
    NodeSelector,
    NodeSelectorTerm,
    SpreadConstraint,
    Taint,
    Toleration,
)
from descheduler.cluster.objects import NodeObject
from descheduler.cluster.pod_spec import PodSpec
from descheduler.cluster.quantity import Amounts
from descheduler.cluster.records import Labels
from descheduler.cluster.selectors import LabelSelector, Requirement

NodeSet: TypeAlias = int
"""A set of nodes as a bit set: combine with `&`, `|` and `& ~`; count with `bit_count`."""

Tiers: TypeAlias = dict[float, NodeSet]
"""Nodes grouped by a value, such as a score. Each node is in one tier."""

BARRING = (NO_SCHEDULE, NO_EXECUTE)


@dataclass(frozen=True, eq=False, slots=True)
class Node:
    name: str
    labels: Labels
    taints: tuple[Taint, ...]
    cordoned: bool
    ready: bool
    allocatable: Amounts
    bit: NodeSet
    """The set that holds just this node."""


def union(sets: Iterable[NodeSet]) -> NodeSet:
    result = 0
    for nodes in sets:
        result |= nodes
    return result


def raised(tiers: Tiers, nodes: NodeSet, by: float) -> Tiers:
    """The tiers after adding `by` to the value of each of `nodes`."""
    result: Tiers = {}
    for value, members in tiers.items():
        for new_value, part in ((value + by, members & nodes), (value, members & ~nodes)):
            if part:
                result[new_value] = result.get(new_value, 0) | part
    return result


class NodeIndex:
    def __init__(self, objects: Iterable[NodeObject]) -> None:
        ordered = sorted(objects, key=lambda source: source.metadata.name)
        self._nodes = [_node(source, 1 << position) for position, source in enumerate(ordered)]
        self.by_name = {node.name: node for node in self._nodes}
        self.all: NodeSet = (1 << len(self._nodes)) - 1
        self.ready = union(node.bit for node in self._nodes if node.ready)
        self.cordoned = union(node.bit for node in self._nodes if node.cordoned)
        self.by_taint: dict[Taint, NodeSet] = defaultdict(int)
        for node in self._nodes:
            for taint in node.taints:
                self.by_taint[taint] |= node.bit
        # Cached per index, so that the answers are freed with the cluster.
        self.domains = cache(self._domains)
        self.labelled = cache(self._labelled)
        self.satisfying = cache(self._satisfying)
        self.tolerated = cache(self._tolerated)
        self.domain_count = lru_cache(1024)(self._domain_count)
        self.as_set = lru_cache(32)(lambda nodes: frozenset(self.members(nodes)))

    def members(self, nodes: NodeSet) -> Iterator[Node]:
        """The nodes of a set, by name."""
        bits = bin(nodes)[:1:-1] if nodes & (nodes - 1) else ""
        if nodes and not bits:
            yield self._nodes[nodes.bit_length() - 1]
        position = bits.find("1")
        while position >= 0:
            yield self._nodes[position]
            position = bits.find("1", position + 1)

    def first(self, nodes: NodeSet) -> Node:
        return self.last(nodes & -nodes)

    def last(self, nodes: NodeSet) -> Node:
        return self._nodes[nodes.bit_length() - 1]

    def selected(self, selector: LabelSelector) -> NodeSet:
        nodes = self._with_labels(selector.match_labels)
        for requirement in selector.match_expressions:
            nodes &= self.satisfying(requirement)
        return nodes

    def accepted(self, spec: PodSpec) -> NodeSet:
        """The nodes that match a pod's `nodeSelector` and required node affinity."""
        return self._with_labels(spec.node_selector) & self.matching(spec.affinity.node_affinity.required)

    def schedulable_for(self, spec: PodSpec) -> NodeSet:
        """The nodes whose labels a pod accepts and whose barring taints it tolerates."""
        return self.accepted(spec) & self.tolerated(spec.tolerations, BARRING)

    def matching(self, selector: NodeSelector | None) -> NodeSet:
        return self.all if selector is None else union(map(self._term, selector.node_selector_terms))

    def by_preference(self, preferences: Iterable[NodePreference], among: NodeSet) -> Tiers:
        """The nodes by the summed weights of the preferred terms that they match."""
        tiers: Tiers = {0: among}
        for preferred in preferences:
            tiers = raised(tiers, self._term(preferred.preference), preferred.weight)
        return tiers

    def eligible(self, constraint: SpreadConstraint, spec: PodSpec) -> NodeSet:
        """The nodes that have a spread constraint's key and pass its inclusion policies."""
        nodes = self.labelled(constraint.topology_key)
        if constraint.node_affinity_policy == "Honor":
            nodes &= self.accepted(spec)
        if constraint.node_taints_policy == "Honor":
            nodes &= self.tolerated(spec.tolerations, BARRING)
        return nodes

    def in_domains(self, key: str, values: Iterable[str]) -> NodeSet:
        domains = self.domains(key)
        return union([domains.get(value, 0) for value in values])

    def _domains(self, key: str) -> dict[str, NodeSet]:
        """The nodes by their value of a label."""
        found: dict[str, NodeSet] = {}
        for node in self._nodes:
            if (value := node.labels.get(key)) is not None:
                found[value] = found[value] | node.bit if value in found else node.bit
        return found

    def _labelled(self, key: str) -> NodeSet:
        return union(self.domains(key).values())

    def _domain_count(self, key: str, nodes: NodeSet) -> int:
        domains, labelled = self.domains(key), self.labelled(key)
        if len(domains) == labelled.bit_count():
            return (nodes & labelled).bit_count()
        return sum(1 for members in domains.values() if members & nodes)

    def _satisfying(self, requirement: Requirement) -> NodeSet:
        key = requirement.key
        values = requirement.values if requirement.operator == "In" else self.domains(key)
        unlabelled = self.all & ~self.labelled(key) if requirement.accepts(None) else 0
        return unlabelled | self.in_domains(key, filter(requirement.accepts, values))

    def _tolerated(self, tolerations: tuple[Toleration, ...], effects: tuple[str, ...] | None) -> NodeSet:
        """The nodes with no untolerated taint of these effects; None means of any effect."""
        return self.without_taints(
            lambda taint: (effects is None or taint.effect in effects) and not taint.tolerated_by(tolerations)
        )

    def without_taints(self, counts: Callable[[Taint], bool]) -> NodeSet:
        return self.all & ~union(nodes for taint, nodes in self.by_taint.items() if counts(taint))

    def _with_labels(self, labels: Labels) -> NodeSet:
        nodes = self.all
        for key, value in labels.items():
            nodes &= self.domains(key).get(value, 0)
        return nodes

    def _term(self, term: NodeSelectorTerm) -> NodeSet:
        nodes = self.all if term.match_expressions or term.match_fields else 0
        for requirement in term.match_expressions:
            nodes &= self.satisfying(requirement)
        for requirement in term.match_fields:  # The only field that Kubernetes allows is the name.
            named = union(self.by_name[name].bit for name in requirement.values if name in self.by_name)
            nodes &= named if requirement.operator == "In" else ~named
        return nodes


def _node(source: NodeObject, bit: NodeSet) -> Node:
    status = source.status
    return Node(
        name=source.metadata.name,
        labels=source.metadata.labels,
        taints=source.spec.taints,
        cordoned=source.spec.unschedulable,
        ready=all(each.status == "True" for each in status.conditions if each.type == "Ready"),
        allocatable=(status.allocatable or status.capacity).amounts(),
        bit=bit,
    )
