"""The scheduler's PodTopologySpread filter and score."""

import math
from collections.abc import Iterable

from descheduler.cluster.cluster import Cluster
from descheduler.cluster.constraints import DO_NOT_SCHEDULE, HOSTNAME, SCHEDULE_ANYWAY, ZONE, SpreadConstraint
from descheduler.cluster.node_set import NO_NODES, NodeSet, Tiers, size_of, union
from descheduler.cluster.nodes import NodeIndex
from descheduler.cluster.pod import Pod
from descheduler.cluster.records import NO_LABELS, Labels
from descheduler.cluster.selectors import LabelSelector
from descheduler.placement.groups import PodGroup, Selected, Siblings
from descheduler.placement.tally import Tally
from descheduler.placement.tiers import mapped, summed
from descheduler.placement.world import World

# What the scheduler applies to a pod that has no constraint of its own.
_DEFAULTS = (SpreadConstraint(3, HOSTNAME, SCHEDULE_ANYWAY), SpreadConstraint(5, ZONE, SCHEDULE_ANYWAY))
_SPREAD_BY_DEFAULT = ("ReplicaSet", "StatefulSet", "ReplicationController")


class TopologySpread:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster, self._index = cluster, cluster.nodes

    def within_skew(self, world: World, pod: Pod, action: str = DO_NOT_SCHEDULE) -> NodeSet:
        index, constraints = self._index, _own_constraints(pod, action)
        nodes = with_keys = _with_every_key(index, constraints)
        for constraint in constraints:
            key, selector = constraint.topology_key, constraint.label_selector
            eligible = index.eligible(constraint, pod.spec) & with_keys
            tally = _tally(world, _selected_by(constraint, pod), key, eligible)
            no_domain_is_empty = len(tally.counts) == index.domain_count(key, eligible) >= (constraint.min_domains or 1)
            fewest = min(tally.tiers) if no_domain_is_empty else 0
            itself = selector is not None and selector.matches(pod.labels)
            most = fewest + constraint.max_skew - itself
            nodes &= ~union(members for count, members in tally.tiers.items() if count > most)
        return nodes

    def score(self, world: World, pod: Pod, feasible: NodeSet) -> Tiers:
        if pod.spec.topology_spread_constraints:
            constraints = _own_constraints(pod, SCHEDULE_ANYWAY)
            with_keys = _with_every_key(self._index, constraints)
            counted = [(constraint, _selected_by(constraint, pod)) for constraint in constraints]
        else:
            with_keys, group = self._index.all, self._default_group(pod)
            counted = [(constraint, group) for constraint in _DEFAULTS if group]
        scored = feasible & with_keys
        if not (counted and scored):
            return {0: feasible}
        raw: Tiers = {0: scored}
        for constraint, group in counted:
            raw = summed(raw, self._crowding(world, constraint, pod, group, with_keys, scored))
        raw = mapped(raw, lambda value: math.floor(value + 0.5))
        least, most = min(raw), max(raw)
        tiers = mapped(raw, lambda value: 100 * (most + least - value) // most if most else 100)
        tiers[0] = tiers.get(0, NO_NODES) | (feasible & ~scored)
        return tiers

    def _default_group(self, pod: Pod) -> PodGroup | None:
        """The pods that share this one's controller and every Service that selects it."""
        services = (each.spec.selector for each in self._cluster.services_of(pod))
        labels = Labels({key: value for selector in services for key, value in selector.items()})
        if (owner := pod.controller) and owner.kind in _SPREAD_BY_DEFAULT:
            return Siblings(owner.uid, labels)
        return Selected(pod.namespace, LabelSelector(labels)) if labels else None

    def _crowding(
        self,
        world: World,
        constraint: SpreadConstraint,
        pod: Pod,
        group: PodGroup | None,
        with_keys: NodeSet,
        scored: NodeSet,
    ) -> Tiers:
        index, key = self._index, constraint.topology_key
        labelled, unlabelled = scored & index.labelled(key), scored & ~index.labelled(key)
        if key == HOSTNAME:
            domains, counted = size_of(scored), index.all
        else:
            domains = index.domain_count(key, scored) + bool(unlabelled)
            counted = index.eligible(constraint, pod.spec) & with_keys
        weight, counts = math.log(domains + 2), _tally(world, group, key, counted).within(labelled)
        tiers = mapped(counts, lambda count: count * weight + constraint.max_skew - 1)
        tiers[0] = tiers.get(0, NO_NODES) | unlabelled
        return tiers


def _own_constraints(pod: Pod, action: str) -> list[SpreadConstraint]:
    constraints = pod.spec.topology_spread_constraints
    return [each.narrowed(pod.labels) for each in constraints if each.when_unsatisfiable == action]


def _with_every_key(index: NodeIndex, constraints: Iterable[SpreadConstraint]) -> NodeSet:
    nodes = index.all
    for constraint in constraints:
        nodes &= index.labelled(constraint.topology_key)
    return nodes


def _selected_by(constraint: SpreadConstraint, pod: Pod) -> PodGroup | None:
    """The scheduler counts no pod for an empty selector."""
    selector = constraint.label_selector
    return None if selector is None or selector.empty else Selected(pod.namespace, selector)


def _tally(world: World, group: PodGroup | None, key: str, among: NodeSet) -> Tally:
    return world.tally(group, key, among, terminating=False) if group else Tally(world.cluster.nodes, key, among)


def nodes_beside_all_siblings(world: World, pod: Pod) -> NodeSet:
    """The node, and the zone, that has all of the owner's other pods, unless the pod is there already."""
    if pod.controller is None:
        return NO_NODES
    index, found = world.cluster.nodes, NO_NODES
    for key in (HOSTNAME, ZONE):
        tally = world.tally(Siblings(pod.controller.uid, NO_LABELS), key, index.all, terminating=False)
        own = index.by_name[pod.node].labels.get(key, "")
        if len(tally.counts) == 2 and tally.counts.get(own) == 1:
            found |= index.in_domains(key, tally.counts.keys() - {own})
    return found
