"""The scheduler's InterPodAffinity filter and score."""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Literal, NamedTuple

from descheduler.cluster.cluster import Cluster, SelectorIndex
from descheduler.cluster.constraints import Affinity, PodAffinityTerm
from descheduler.cluster.node_set import NO_NODES, NodeSet, Tiers
from descheduler.cluster.pod import Pod
from descheduler.placement.groups import ANY_NAMESPACE, MatchedBy, PodGroup, namespace_that_matters
from descheduler.placement.tally import Tally
from descheduler.placement.tiers import mapped, summed
from descheduler.placement.world import World

_REQUIRED_AFFINITY_WEIGHT = 1  # The scheduler's default hardPodAffinityWeight.
_NO_TERMS = Affinity().pod_affinity
Weight = int | Literal["barring"]


class _Rule(NamedTuple):
    term: PodAffinityTerm
    weight: Weight
    namespace: str


class _Holders:
    """The group of pods that carry one rule."""

    def __init__(self, rule: _Rule) -> None:
        self.rule, self.pods = rule, set[Pod]()

    def members(self, cluster: Cluster) -> Iterable[Pod]:
        return self.pods

    def contains(self, cluster: Cluster, pod: Pod) -> bool:
        return self.rule in _rules_of(pod)

    def shared_trait(self) -> None:
        return None


class PodAffinity:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._holders: dict[_Rule, _Holders] = {}
        self._by_selector = SelectorIndex[_Holders]()
        for pod in filter(_has_pod_terms, cluster.placed):
            self.pod_changed(None, pod)

    def pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if old and self._cluster.is_placed(old):
            for rule in _rules_of(old):
                self._holders[rule].pods.discard(old)
        if new and self._cluster.is_placed(new):
            for rule in _rules_of(new):
                if rule not in self._holders:
                    self._holders[rule] = _Holders(rule)
                    if rule.term.label_selector is not None:
                        self._by_selector.add(rule.namespace, rule.term.label_selector, self._holders[rule])
                self._holders[rule].pods.add(new)

    def repelled(self, world: World, pod: Pod) -> NodeSet:
        """The nodes that the pod's anti-affinity bars, or another pod's does."""
        nodes = NO_NODES
        for term in pod.spec.affinity.pod_anti_affinity.required:
            nodes |= _tally(world, MatchedBy.terms_of(pod, term), term).occupied()
        for holders in self._about(pod):
            if holders.rule.weight == "barring":
                nodes |= _tally(world, holders, holders.rule.term).occupied()
        return nodes

    def attracted(self, world: World, pod: Pod) -> NodeSet:
        """The nodes that satisfy the pod's required affinity. One pod must match all of its terms."""
        index, terms = self._cluster.nodes, pod.spec.affinity.pod_affinity.required
        nodes = index.all
        if not terms:
            return nodes
        companions = MatchedBy.terms_of(pod, *terms)
        near = [_tally(world, companions, term).occupied() for term in terms]
        first_of_its_kind = not any(near) and companions.contains(self._cluster, pod)
        for term, around in zip(terms, near, strict=True):
            nodes &= index.labelled(term.topology_key) if first_of_its_kind else around
        return nodes

    def aversion(self, world: World, pod: Pod, nodes: NodeSet) -> Tiers:
        """The nodes by the summed weights with which the pod's preferred anti-affinity objects to them."""
        tiers: Tiers = {0: nodes}
        for preferred in pod.spec.affinity.pod_anti_affinity.preferred:
            term = preferred.pod_affinity_term
            tiers = summed(tiers, _tally(world, MatchedBy.terms_of(pod, term), term).within(nodes), preferred.weight)
        return tiers

    def score(self, world: World, pod: Pod, feasible: NodeSet) -> Tiers:
        raw: Tiers = {0: feasible}
        for term, weight in _preferences(pod.spec.affinity):
            raw = summed(raw, _tally(world, MatchedBy.terms_of(pod, term), term).within(feasible), weight)
        for holders in self._about(pod):
            if holders.rule.weight != "barring":
                raw = summed(raw, _tally(world, holders, holders.rule.term).within(feasible), holders.rule.weight)
        least, span = min(raw), max(raw) - min(raw)
        return mapped(raw, lambda value: int(100 * ((value - least) / span)) if span else 0)

    def _about(self, pod: Pod) -> Iterator[_Holders]:
        """The pods whose terms match this one."""
        yield from self._by_selector.selecting(pod.namespace, pod.labels)
        for holders in self._by_selector.selecting(ANY_NAMESPACE, pod.labels):
            if pod.namespace in self._cluster.namespaces_of(holders.rule.term, ANY_NAMESPACE):
                yield holders


def _tally(world: World, group: PodGroup, term: PodAffinityTerm) -> Tally:
    return world.tally(group, term.topology_key, world.cluster.nodes.all, terminating=True)


def _has_pod_terms(pod: Pod) -> bool:
    affinity = pod.spec.affinity
    return affinity.pod_affinity != _NO_TERMS or affinity.pod_anti_affinity != _NO_TERMS


def _rules_of(pod: Pod) -> list[_Rule]:
    terms = _weighted_terms(pod.spec.affinity) if _has_pod_terms(pod) else []
    return [_Rule(term, weight, namespace_that_matters(pod, term)) for term, weight in terms]


@lru_cache(maxsize=1024)
def _weighted_terms(affinity: Affinity) -> list[tuple[PodAffinityTerm, Weight]]:
    weights: Counter[PodAffinityTerm] = Counter()
    for term in affinity.pod_affinity.required:
        weights[term] += _REQUIRED_AFFINITY_WEIGHT
    for term, weight in _preferences(affinity):
        weights[term] += weight
    return [*weights.items(), *((term, "barring") for term in dict.fromkeys(affinity.pod_anti_affinity.required))]


def _preferences(affinity: Affinity) -> Iterator[tuple[PodAffinityTerm, int]]:
    for rules, sign in ((affinity.pod_affinity, 1), (affinity.pod_anti_affinity, -1)):
        for preferred in rules.preferred:
            yield preferred.pod_affinity_term, sign * preferred.weight
