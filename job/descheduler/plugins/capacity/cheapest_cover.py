"""The fewest pods of a node whose requests together cover a shortfall."""

import math
from collections.abc import Mapping, Sequence
from itertools import combinations

from descheduler.cluster.nodes import Node
from descheduler.cluster.pod import Pod

_MOST_COMBINATIONS = 300


def weight_of(pod: Pod, node: Node) -> float:
    """Its shares of the node's resources, summed. A lighter pod is easier to place elsewhere."""
    requests = pod.spec.demand.requests.items()
    return sum(amount / node.allocatable[name] for name, amount in requests if node.allocatable.get(name))


def cheapest_cover(pods: list[Pod], shortfall: Mapping[str, float], node: Node) -> list[Pod] | None:
    """Largest first, or None if all of them are too little. It is exact where there are few pods to choose from."""
    useful = [pod for pod in pods if any(pod.spec.demand.requests.get(name) for name in shortfall)]
    if not _covers(useful, shortfall):
        return None
    useful.sort(key=lambda pod: weight_of(pod, node))
    best = _greedy_cover(useful, shortfall)
    for size in range(len(best), 0, -1):
        if math.comb(len(useful), size) > _MOST_COMBINATIONS:
            continue
        covers = [chosen for chosen in combinations(useful, size) if _covers(chosen, shortfall)]
        if not covers:
            break
        best = list(min(covers, key=lambda chosen: sum(weight_of(pod, node) for pod in chosen)))
    return sorted(best, key=lambda pod: -weight_of(pod, node))


def _greedy_cover(pods: list[Pod], shortfall: Mapping[str, float]) -> list[Pod]:
    missing, chosen, left = dict(shortfall), list[Pod](), list(pods)

    def progress(pod: Pod) -> float:
        requests = pod.spec.demand.requests
        return sum(min(amount, requests.get(name, 0)) / shortfall[name] for name, amount in missing.items())

    while any(missing.values()):
        left.remove(pod := max(left, key=progress))
        chosen.append(pod)
        missing = {name: max(0, amount - pod.spec.demand.requests.get(name, 0)) for name, amount in missing.items()}
    for pod in list(chosen):  # Later choices may have made an earlier one needless.
        if _covers([each for each in chosen if each is not pod], shortfall):
            chosen.remove(pod)
    return chosen


def _covers(pods: Sequence[Pod], shortfall: Mapping[str, float]) -> bool:
    return all(
        sum(pod.spec.demand.requests.get(name, 0) for pod in pods) >= amount for name, amount in shortfall.items()
    )
