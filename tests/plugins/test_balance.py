"""The four plugins that judge how pods are spread."""

import pytest

from tests.support import builders as b
from tests.support.paper import cluster_of, evicted, going, plan, why

DUPLICATES = b.policy(RemoveDuplicates={})


def test_each_node_keeps_an_even_share_of_duplicates():
    assert len(evicted([b.nodes(3), b.replicas("web", *["n1"] * 5)], DUPLICATES)) == 3


@pytest.mark.parametrize(
    ("second", "other_node", "args"),
    [
        ({"image": "app:2"}, {}, {}),
        ({"namespace": "data"}, {}, {}),
        ({"priority": 2_000_000_000}, {}, {}),
        ({}, {"taints": ["gpu"]}, {}),
        ({}, {}, {"excludeOwnerKinds": ["ReplicaSet"]}),
    ],
)
def test_what_is_no_duplicate(second, other_node, args):
    cluster = [b.node("n1"), b.node("n2", **other_node), b.pod("web-0"), b.pod("web-1", **second)]
    assert evicted(cluster, b.policy(RemoveDuplicates=args)) == []


ZONES = [b.node(f"n{number}", zone=zone) for number, zone in enumerate("abc", start=1)]


def spread_policy(**args):
    return b.policy(RemovePodsViolatingTopologySpreadConstraint=args)


def spread_pods(*places, constraint=None, **options):
    return b.replicas("web", *places, topologySpreadConstraints=[b.spread("web", **(constraint or {}))], **options)


@pytest.mark.parametrize(
    ("counts", "skew", "moved"),
    [((6, 0, 0), 1, 4), ((3, 2, 1), 1, 1), ((2, 1, 1), 1, 0), ((4, 1, 1), 3, 0), ((5, 1, 0), 2, 2)],
)
def test_spread_moves_just_enough(counts, skew, moved):
    places = [f"n{number}" for number, count in enumerate(counts, start=1) for _ in range(count)]
    assert len(evicted([ZONES, spread_pods(*places, constraint={"skew": skew})], spread_policy())) == moved


def test_soft_constraints_count_only_if_listed():
    cluster = [ZONES, spread_pods("n1", "n1", constraint={"action": "ScheduleAnyway"})]
    assert evicted(cluster, spread_policy()) == []
    assert evicted(cluster, spread_policy(constraints=["ScheduleAnyway"])) == ["web-0"]


def test_spread_counts_protected_pods_and_moves_the_lowest_priority():
    even = spread_pods("n1", "n1", "n2", "n2", "n3", "n3")
    for pod in even[2:]:
        pod["spec"]["priority"] = 2_000_000_000
    assert evicted([ZONES, even], spread_policy()) == []
    pair = spread_pods("n1", "n1")
    pair[0]["spec"]["priority"] = 5
    assert evicted([ZONES, pair], spread_policy()) == ["web-1"]


def test_match_label_keys_spreads_each_revision_by_itself():
    pods = spread_pods("n1", "n1", constraint={"matchLabelKeys": ["rev"]})
    for revision, pod in enumerate(pods):
        pod["metadata"]["labels"]["rev"] = str(revision)
    assert evicted([ZONES, pods], spread_policy()) == []


def test_spread_and_nodes_that_the_pods_cannot_use():
    nodes = [b.node("n1", zone="a"), b.node("n2", zone="b", taints=["gpu"])]
    no_fit = spread_policy(topologyBalanceNodeFit=False)
    assert evicted([nodes, spread_pods("n1", "n1")], spread_policy()) == []
    assert evicted([nodes, spread_pods("n1", "n1")], no_fit) == ["web-0"]
    assert evicted([nodes, spread_pods("n1", "n1", constraint={"nodeTaintsPolicy": "Honor"})], no_fit) == []
    assert evicted([nodes, spread_pods("n1", "n1", nodeSelector={b.ZONE: "a"})], no_fit) == []


def low(low=20, target=50, resource="cpu", top=None, **args):
    args = {"thresholds": {resource: low}, "targetThresholds": {resource: target}, **args}
    return b.policy(LowNodeUtilization=args, **(top or {}))


HOT = b.replicas("web", *["n1"] * 8, cpu="400m")  # 80% of a node.


@pytest.mark.parametrize(
    ("others", "policy", "count"),
    [
        ([b.node("n2")], low(), 3),
        ([b.node("n2"), b.pod("db-0", "n2", cpu="800m")], low(), 3),
        ([b.node("n2"), b.pod("db-0", "n2", cpu="801m")], low(), 0),
        ([b.node("n2", cordoned=True)], low(), 0),
        ([b.node("n2", cpu="1")], low(), 2),
        ([b.node("n2", pods="1")], low(), 1),
        ([b.node("n2", taints=["slow:PreferNoSchedule"])], low(), 0),
        ([b.node("n2")], low(target=80), 0),
        ([b.node("n2")], low(numberOfNodes=1), 0),
        ([b.node("n2")], low(evictionLimits={"node": 1}), 1),
        ([b.node("n2")], low(evictableNamespaces={"exclude": ["shop"]}), 0),
        ([b.node("n2")], low(evictableNamespaces={"include": ["data"]}), 0),
        ([b.node("n2")], low(evictableNamespaces={"include": ["sh*"]}), 3),
        ([b.node("n2")], low(10, 20, useDeviationThresholds=True), 2),
    ],
)
def test_low_node_utilization(others, policy, count):
    assert len(evicted([b.node("n1"), HOT, others], policy)) == count


def test_victim_order():
    guaranteed = [{"resources": {"limits": {"cpu": "1", "memory": "1Gi"}}}]
    pods = [
        b.pod("a-high", priority=5),
        b.pod("b-guaranteed", priority=0, containers=guaranteed),
        b.pod("c-reluctant", priority=0, annotations={b.ANNOTATION + "prefer-no-eviction": ""}),
        b.pod("d-burstable", priority=0),
        b.pod("e-besteffort", priority=0, cpu=None),
        b.pod("f-unset"),
    ]
    order = evicted([b.node("n1"), b.node("n2", pods="1000"), pods], low(0, 0.8, "pods"))
    assert [name[0] for name in order] == list("fedcba")


def test_one_toleration_covers_several_taints():
    pods = b.replicas("web", "n1", "n1", cpu="1500m", tolerations=[{"operator": "Exists"}])
    assert evicted([b.node("n1"), b.node("n2", taints=["a", "b"]), pods], low()) == ["web-0"]


def test_a_node_that_an_earlier_plugin_relieved_is_no_longer_over():
    policy = b.restart_policy(LowNodeUtilization={"thresholds": {"cpu": 20}, "targetThresholds": {"cpu": 50}})
    assert evicted([b.nodes(), b.crashing(cpu="2"), b.pod("db-0", cpu="1")], policy) == ["web-0"]


def test_the_figures_of_a_threshold_are_given():
    cluster = [b.nodes(), HOT, b.pod("db-0", "n2", cpu="1360m")]
    closest = "no node is under the low thresholds; the closest is n2, cpu 34% against 20%"
    closest += "; the plugin BalanceNodes relieves a hot node without any thresholds"
    assert plan(cluster, low()).runs[0].idle == closest
    assert why(cluster, low(), "web-0") == f"n1 is over the target, cpu 80% against 50%, but {closest}"
    assert why(cluster, low(), "db-0") == "n2 is not over the target, cpu 34% against 50%"


def test_measured_usage_leaves_out_the_node_and_the_pod_that_have_none():
    policy = low(metricsUtilization={"metricsServer": True}, top={"metricsCollector": {"enabled": True}})
    measured = [b.metrics("Node", "n1", "3"), b.metrics("Node", "n2", "10m"), b.metrics("Pod", "web-1", "1500000000n")]
    report = plan([b.nodes(3), b.replicas("web", "n1", "n1", "n1"), measured], policy)
    assert going(report) == ["web-1"]
    assert report.warnings == ["LowNodeUtilization: 1 node left out for lack of metrics: n3"]
    assert (
        "no value for any node"
        in plan([b.nodes(), HOT, b.metrics("Node", "n9", "1"), measured[2]], policy).failures[0].message
    )
    assert "snapshot has no NodeMetrics" in plan([b.nodes(), HOT], policy).failures[0].message


@pytest.mark.parametrize(
    ("load", "args", "count"), [(0.9, {}, 1), (0.9, {"evictionLimits": {"node": 3}}, 3), (0.509, {}, 0)]
)
def test_a_query_takes_one_pod_from_each_hot_node(load, args, count):
    header = {"version": 1, "capturedAt": b.ago(0), "kinds": [], "prometheus": {"load": {"n1": load, "n2": 0.1}}}
    provider = {"metricsProviders": [{"source": "Prometheus", "prometheus": {"url": "https://prometheus.example"}}]}
    source = {"source": "Prometheus", "prometheus": {"query": "load"}}
    policy = low(resource="MetricResource", metricsUtilization=source, top=provider, **args)
    assert len(evicted(cluster_of([b.nodes(), HOT], snapshot=header), policy)) == count


@pytest.mark.parametrize(
    ("busy", "args", "expected"),
    [
        ({}, {}, ["idle-0", "web-0"]),
        ({"cordoned": True}, {}, []),
        ({"cpu": "2"}, {}, []),
        ({"pods": "2"}, {}, ["idle-0"]),
        ({}, {"numberOfNodes": 1}, []),
        ({}, {"evictionModes": ["OnlyThresholdingResources"]}, ["web-0"]),
    ],
)
def test_high_node_utilization(busy, args, expected):
    pods = [b.pod("web-0"), b.pod("idle-0", cpu=None), b.pod("db-0", "n2", cpu="2")]
    policy = b.policy(HighNodeUtilization={"thresholds": {"cpu": 20}, **args})
    assert evicted([b.node("n1", cordoned=True), b.node("n2", **busy), pods], policy) == expected
