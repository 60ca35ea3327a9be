"""The heuristics beside an exact solver, on seeded small clusters. `pytest -s` prints the gaps."""

import random

import numpy as np
from scipy.optimize import Bounds, LinearConstraint, milp

from tests.support import builders as b
from tests.support.paper import evicted, plan_with_outlook

STEERED = {"placement": {"mode": "Enforce", "steer": True}, "disruption": {"loneReplica": "Evict"}}
CAPACITY = np.array([16, 32])
NODES, SEEDS = 7, range(30)


def small_cluster(seed, fullest):
    """Each pod's node, and its cores and GiB."""
    rng, pods = random.Random(seed), []
    for node in range(NODES):
        used, share = np.zeros(2), rng.uniform(fullest / 2, fullest)
        for _ in range(8):
            size = np.array([rng.randint(1, 5), rng.randint(1, 10)])
            if all(used + size <= CAPACITY * share) or not used.any():
                used += size
                pods.append((node, size))
    return pods


def as_objects(pods):
    nodes = [b.node(f"n{node}", cpu="16", memory="32Gi") for node in range(NODES)]
    return nodes + [
        b.pod(f"p{n}-0", f"n{node}", cpu=str(size[0]), memory=f"{size[1]}Gi") for n, (node, size) in enumerate(pods)
    ]


def optimum(pods, *, node_cost, move_cost):
    """The least cost of any placement, or None. A pod on the node None is Pending, and placing it is no move."""
    count = len(pods)
    moves = [move_cost * (home not in (node, None)) for home, _ in pods for node in range(NODES)]
    placed_once = np.hstack([np.kron(np.eye(count), np.ones(NODES)), np.zeros((count, NODES))])
    within_capacity = [
        np.hstack([np.kron([size[kind] for _, size in pods], np.eye(NODES)), -CAPACITY[kind] * np.eye(NODES)])
        for kind in (0, 1)
    ]
    rules = [LinearConstraint(placed_once, 1, 1), LinearConstraint(np.vstack(within_capacity), ub=0)]
    result = milp([*moves, *[node_cost] * NODES], constraints=rules, integrality=1, bounds=Bounds(0, 1))
    return round(result.fun) if result.success else None


def test_packing_comes_near_the_fewest_nodes():
    ours = best = 0
    for seed in SEEDS:
        pods = small_cluster(seed, 0.6)
        policy = b.policy(HighNodeUtilization={"thresholds": {"cpu": 70, "memory": 70}}, **STEERED)
        left = NODES - len(plan_with_outlook(as_objects(pods), policy)[1].freed)
        fewest = optimum(pods, node_cost=1, move_cost=0)
        assert fewest <= left <= fewest + 1, seed
        ours, best = ours + left, best + fewest
    print(f"packing left {ours} nodes, and the optimum {best}")
    assert ours <= 1.1 * best


def test_making_room_comes_near_the_fewest_moves():
    possible = found = ours = best = 0
    for seed in SEEDS:
        pods = small_cluster(seed, 0.95)
        cluster = [as_objects(pods), b.pending("large-0", cpu="14", memory="24Gi")]
        moves = len(evicted(cluster, b.policy(MakeRoomForPendingPods={}, **STEERED)))
        fewest = optimum([*pods, (None, np.array([14, 24]))], node_cost=0, move_cost=1)
        assert fewest or not moves, seed
        possible, found = possible + bool(fewest), found + bool(moves)
        ours, best = ours + moves, best + (fewest if moves else 0)
    print(f"room was made in {found} of {possible} clusters, with {ours} moves; the optimum takes {best}")
    assert (found >= 0.85 * possible, best <= ours <= 1.15 * best) == (True, True)
