"""The fewest pods of a node that together cover a shortfall."""

import math
from collections.abc import Callable, Mapping, Sequence
from itertools import combinations

from descheduler.cluster.nodes import Node
from descheduler.cluster.pod import Pod
from descheduler.cluster.quantity import Amounts

_MOST_COMBINATIONS = 300


def weight_of(pod: Pod, node: Node) -> float:
    """Its shares of the node's resources, summed. A lighter pod is easier to place elsewhere."""
    return _weight(_requests_of(pod), node.allocatable)


def _requests_of(pod: Pod) -> Amounts:
    return pod.spec.demand.requests


def cheapest_cover(
    pods: Sequence[Pod],
    shortfall: Mapping[str, float],
    capacity: Amounts,
    amounts_of: Callable[[Pod], Amounts] = _requests_of,
) -> list[Pod] | None:
    """Largest first, or None if all of them are too little. It is exact where there are few pods to choose from."""
    needed = tuple(shortfall.values())
    gives = {pod: tuple(amounts_of(pod).get(name, 0) for name in shortfall) for pod in pods}
    weights = {pod: _weight(amounts_of(pod), capacity) for pod in pods if any(gives[pod])}
    useful = sorted(weights, key=weights.__getitem__)

    def covers(chosen: Sequence[Pod]) -> bool:
        return all(sum(gives[pod][kind] for pod in chosen) >= amount for kind, amount in enumerate(needed))

    if not covers(useful):
        return None
    best = _greedy_cover({pod: gives[pod] for pod in useful}, needed)
    for pod in list(best):  # Later choices may have made an earlier one needless.
        if covers([each for each in best if each is not pod]):
            best.remove(pod)
    for size in range(len(best), 0, -1):
        if math.comb(len(useful), size) > _MOST_COMBINATIONS:
            continue
        if not (found := list(filter(covers, combinations(useful, size)))):
            break
        best = list(min(found, key=lambda chosen: sum(map(weights.__getitem__, chosen))))
    return sorted(best, key=lambda pod: -weights[pod])


def _weight(amounts: Amounts, capacity: Amounts) -> float:
    return sum(amount / capacity[name] for name, amount in amounts.items() if capacity.get(name))


def _greedy_cover(gives: dict[Pod, tuple[int, ...]], needed: tuple[float, ...]) -> list[Pod]:
    missing, chosen = needed, list[Pod]()

    def progress(pod: Pod) -> float:
        return sum(min(left, given) / whole for left, given, whole in zip(missing, gives[pod], needed, strict=True))

    while any(missing):
        chosen.append(pod := max(gives, key=progress))
        missing = tuple(max(0, left - given) for left, given in zip(missing, gives.pop(pod), strict=True))
    return chosen
