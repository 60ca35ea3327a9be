"""Arithmetic on scores that are held as sets of nodes, so that its cost doesn't grow with the cluster."""

from collections import defaultdict
from collections.abc import Callable

from descheduler.cluster.node_set import NO_NODES, Tiers


def summed(left: Tiers, right: Tiers, right_weight: float = 1) -> Tiers:
    result: Tiers = defaultdict(lambda: NO_NODES)
    for left_value, left_nodes in left.items():
        for right_value, right_nodes in right.items():
            if both := left_nodes & right_nodes:
                result[left_value + right_value * right_weight] |= both
    return result


def mapped(tiers: Tiers, function: Callable[[float], float]) -> Tiers:
    result: Tiers = defaultdict(lambda: NO_NODES)
    for value, nodes in tiers.items():
        result[function(value)] |= nodes
    return result
