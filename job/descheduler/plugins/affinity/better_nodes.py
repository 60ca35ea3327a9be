"""Evicting a pod only if the scheduler could put it on a node that suits it better."""

from descheduler.cluster.node_set import NodeSet, Tiers, union
from descheduler.cluster.nodes import Node
from descheduler.cluster.pod import Pod
from descheduler.cluster.records import Owner
from descheduler.placement.goal import Goal
from descheduler.plugins.interface.cycle import Cycle
from descheduler.reasons import Reason


def below_own(scores: Tiers, own: Node) -> NodeSet:
    here = next(score for score, nodes in scores.items() if nodes & own.bit)
    return union(nodes for score, nodes in scores.items() if score < here)


class BetterNodes:
    def __init__(self) -> None:
        self.why_kept: dict[Pod, str] = {}
        self._came_to_nothing: set[tuple[Owner | None, str]] = set()

    def evict(self, cycle: Cycle, pod: Pod, reason: Reason, better: NodeSet) -> None:
        if cycle.only_surveys:
            cycle.evict(pod, reason)
        elif (pod.controller, pod.node) in self._came_to_nothing:
            self.why_kept[pod] = f"{reason}, but another replica has just gone from its node, and may come back"
        elif not cycle.placement.can_forecast(pod):
            self.why_kept[pod] = f"{reason}, but where it would land can't be forecast"
        elif cycle.evictable(pod) and not better & cycle.node_set & _within_reach(cycle, pod):
            self.why_kept[pod] = f"{reason}, but no node that suits it better could take it"
            cycle.note(f"{pod} is badly placed, but no node that suits it better could take it")
        elif cycle.evict(
            pod, reason, Goal(objection=lambda node, _: None if node.bit & better else "which suits it no better")
        ):
            # Without Enforce, a pod goes even if it is forecast to return. Its neighbours must not follow it.
            destination = cycle.placement.destination(pod)
            if not (destination and destination.bit & better):
                self._came_to_nothing.add((pod.controller, pod.node))


def _within_reach(cycle: Cycle, pod: Pod) -> NodeSet:
    return cycle.placement.permitted_nodes(pod) if cycle.makes_way else cycle.placement.feasible_nodes(pod)
