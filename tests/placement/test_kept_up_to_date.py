"""What is kept from one forecast or wave to the next must equal a count from scratch, whatever has happened to it."""

import random
from collections import Counter
from fractions import Fraction

import numpy as np
import pytest

from descheduler.cluster.members import Members
from descheduler.cluster.records import Labels
from descheduler.cluster.selectors import LabelSelector, parse_selector
from descheduler.placement import ledger, world
from descheduler.placement.groups import Selected, Siblings
from descheduler.placement.margins import Margins
from descheduler.placement.projection import Projection
from descheduler.placement.resource_score import ResourceScore
from descheduler.policy.model import Placement
from tests.support import builders as b
from tests.support.paper import cluster_of

GROUPS = {
    Siblings("shop-app0", Labels()): {"app0"},
    Selected("shop", LabelSelector(Labels(app="app1"))): {"app1"},
    Selected("shop", parse_selector("app in (app0,app2)")): {"app0", "app2"},
}


@pytest.fixture(autouse=True)
def short_memories(monkeypatch):
    for module, most_kept in ((ledger, "_MOST_RANKINGS"), (world, "_MOST_TALLIES")):
        monkeypatch.setattr(module, "_LONGEST_LOG", 60)
        monkeypatch.setattr(module, most_kept, 3)


def wandering(rng, scoring="LeastAllocated"):
    """Moves pods and takes moves back. After each few, it gives the world and each pod's node."""
    # Sizes are powers of two, so that floats and exact fractions round alike.
    nodes = [
        b.node(f"n{n:02}", zone="abc"[n % 3], cpu=f"{2 ** rng.randint(11, 14)}m", memory=f"{2 ** rng.randint(3, 5)}Gi")
        for n in range(20)
    ]
    sizes = [{"cpu": f"{rng.randint(1, 900)}m", "memory": f"{rng.randint(1, 3000)}Mi"} for _ in range(4)]
    pods = [b.pod(f"app{n % 4}-{n}", f"n{rng.randrange(20):02}", **sizes[n % 4]) for n in range(60)]
    cluster = cluster_of([nodes, pods])
    future, moved = world.World(cluster, Placement(scoring=scoring), lingering=False), {}
    for _ in range(150):
        for pod in rng.sample(cluster.pods, rng.choice([0, 1, 1, 2, 12])):
            if moved.pop(pod, None):
                future.undo(pod)
            else:
                moved[pod] = rng.choice(list(cluster.nodes.by_name.values()))
                future.move(pod, moved[pod])
        yield future, {pod: moved.get(pod) or cluster.nodes.by_name[pod.node] for pod in cluster.pods}


def resource_score(node, pods, scoring):
    cpu, memory = (
        min(1, Fraction(sum(pod.spec.demand.requests[name] for pod in pods), node.allocatable[name]))
        for name in ("cpu", "memory")
    )
    fit = sum(int(100 * (share if scoring == "MostAllocated" else 1 - share)) for share in (cpu, memory)) // 2
    return fit + int(100 * (1 - abs(cpu - memory) / 2))


@pytest.mark.parametrize("scoring", ["LeastAllocated", "MostAllocated"])
@pytest.mark.parametrize("seed", range(3))
def test_the_best_nodes_are_those_that_scoring_every_node_finds(seed, scoring):
    rng = random.Random(seed)
    for future, places in wandering(rng, scoring):
        index, pod = future.cluster.nodes, rng.choice(future.cluster.pods)
        others = {node: rng.choice([0, 0, 3, 40]) for node in rng.sample(list(index.by_name.values()), 12)}
        totals = {
            node.name: other + resource_score(node, [pod, *(each for each in places if places[each] is node)], scoring)
            for node, other in others.items()
        }
        tiers = {value: index.named(node.name for node in others if others[node] == value) for value in (0, 3, 40)}
        best = {node.name for node in index.members(future.ledger.best(pod, tiers))}
        assert best == {name for name, total in totals.items() if total == max(totals.values())}


@pytest.mark.parametrize("seed", range(3))
def test_a_tally_is_what_counting_every_pod_finds(seed):
    rng = random.Random(seed)
    for future, places in wandering(rng):
        (group, apps), key = rng.choice(list(GROUPS.items())), rng.choice([b.HOST, b.ZONE])
        expected = Counter(node.labels[key] for pod, node in places.items() if pod.labels["app"] in apps)
        assert future.tally(group, key, future.cluster.nodes.all, terminating=False).counts == expected


@pytest.mark.parametrize("packing", [False, True])
@pytest.mark.parametrize("minor", [34, 36])
def test_a_node_scores_the_same_alone_as_among_all(minor, packing):
    rng = random.Random(minor)
    sizes = [
        np.array([rng.choice([0, *rng.sample(range(most), 9)]) for _ in range(300)], float) for most in (9000, 10**10)
    ]
    left = [np.floor(size * [rng.uniform(-0.2, 1) for _ in size]) for size in sizes]
    figures = *left, *(size - free for size, free in zip(sizes, left, strict=True))
    pods = [b.pod("odd", cpu="333m", memory="777Mi"), b.pod("cpu", cpu="7m"), b.pod("nothing", cpu=None)]
    for pod in cluster_of([b.nodes(), pods]).pods:
        alone = [
            ResourceScore(*(size.item(at) for size in sizes), minor=minor).of(
                pod.spec.demand, *(each.item(at) for each in figures), packing=packing
            )
            for at in range(300)
        ]
        assert alone == list(ResourceScore(*sizes, minor=minor).of(pod.spec.demand, *figures, packing=packing))
        assert 0 <= min(alone) < max(alone) <= 200


def test_members_know_their_controllers_and_live_revisions_as_pods_come_and_go():
    rng, built = random.Random(0), []
    for revision in ("aaa", "bbb", "ccc"):
        for number, pod in enumerate(b.deployment("web", "n1", "n1", "n2", revision=revision)[1:]):
            pod["metadata"] |= {"name": f"web-{revision}-{number}", "uid": f"{revision}-{number}"}
            pod["status"]["phase"] = "Failed" if number == 0 else "Running"
            built.append(pod)
    pods, members, present = cluster_of([b.nodes(), built]).pods, Members(()), set()
    for pod in rng.choices(pods, k=300):
        (members.remove if pod in present else members.add)(pod)
        present ^= {pod}
        assert set(members.controllers) == {each.controller for each in present}
        running = {each.controller for each in present if not each.name.endswith("-0")}
        assert {each.controller for each in members.examples.values()} == running


def test_a_freed_forecaster_hands_its_steering_taints_on():
    projection = Projection(cluster_of([b.nodes(3), b.pod("web-0")]), Placement())
    projection.forecaster.avoided = tainted = projection.cluster.nodes.named(["n2"])
    projection.free_the_forecaster()
    assert projection.forecaster.avoided == tainted


def test_the_passed_margins_are_those_that_a_scan_finds_and_keep_their_order():
    rng, margins, plain = random.Random(0), Margins(), {}

    def amounts(most):
        return {name: rng.randint(0, most) for name in rng.sample(["cpu", "memory", "pods"], rng.randint(1, 3))}

    for item in rng.choices(range(30), k=500):
        if rng.random() < 0.3:
            plain.pop(item, None)
            margins.discard(item)
        else:
            plain[item] = amounts(12)
            margins.put(item, limits := dict(plain[item]))
            limits.clear()  # The caller may go on using its own dictionary.
        asked, more = Counter(amounts(4)), Counter(amounts(4))
        passed = [each for each in plain if any((asked + more)[name] > most for name, most in plain[each].items())]
        assert margins.passed_by(asked, more) == passed
