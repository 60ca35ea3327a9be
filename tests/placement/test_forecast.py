import pytest

from tests.support import builders as b
from tests.support.paper import cluster_of, evicted, going, plan, why

ENFORCE = {"mode": "Enforce"}
TAINTED = b.node("n1", zone="a", taints=["retiring"])
PORT = [b.container("100m", ports=[{"hostPort": 80}])]


def taint_policy(**placement):
    return b.policy(RemovePodsViolatingNodeTaints={}, placement=placement)


def forecasts(objects, policy):
    return [decision.forecast for decision in plan(objects, policy).decisions]


def test_a_replacement_that_would_stay_pending_is_explained_node_by_node():
    others = [
        b.node("n2", zone="a", cpu="50m"),
        b.node("n3", zone="a", cpu="50m"),
        b.node("n4", zone="a"),
        b.node("n5", zone="b"),
    ]
    pods = [b.pod("web-0", containers=PORT, volumes=b.uses_claim("disk")), b.pod("db-0", "n4", containers=PORT)]
    cluster = [TAINTED, others, pods, b.claim("disk"), b.volume("disk", zone="a")]
    (decision,) = plan(cluster, taint_policy(**ENFORCE)).decisions
    assert (decision.result, decision.forecast.outcome) == ("skipped", "pending")
    assert decision.detail == (
        "would stay Pending: 1 node has an untolerated taint, 1 is outside its volume's zone, "
        "1 has its host port, 2 lack cpu"
    )
    assert decision.detail in why(cluster, taint_policy(**ENFORCE), "web-0")
    assert evicted(cluster, taint_policy(**ENFORCE, allowPending=True)) == evicted(cluster, taint_policy()) == ["web-0"]


def test_earlier_replacements_take_up_room_and_the_next_candidate_is_tried():
    pods = [b.pod("a-0", memory="9Gi"), b.pod("b-0", memory="9Gi"), b.pod("c-0", cpu="1")]
    assert evicted([TAINTED, b.node("n2"), pods], taint_policy(**ENFORCE)) == ["a-0", "c-0"]


def test_where_room_is_scarce_the_smallest_pods_go_first():
    pods = [b.pod("a-0", cpu="3"), b.pod("b-0", cpu="2"), b.pod("c-0", cpu="2")]
    assert evicted([TAINTED, b.node("n2"), pods], taint_policy(**ENFORCE)) == ["b-0", "c-0"]


def test_pods_of_one_size_fill_every_last_place():
    cluster = [TAINTED, [b.node(f"n{n}", cpu="2") for n in (2, 3, 4)], b.replicas("web", *["n1"] * 7, cpu="1")]
    assert len(evicted(cluster, taint_policy(**ENFORCE))) == 6


@pytest.mark.parametrize(
    ("first", "second", "detail"),
    [
        ({"nodeSelector": {b.ZONE: "b"}}, {}, "may take the room that the replacement of shop/a-0 needs"),
        ({"affinity": b.prefers(b.ZONE, "c", 1)}, {"nodeSelector": {b.ZONE: "b"}}, "may stay Pending"),
    ],
)
def test_a_pod_waits_if_replacements_fit_only_when_placed_just_so(first, second, detail):
    nodes = [TAINTED, b.node("n2", zone="b", cpu="1"), b.node("n3", zone="c", cpu="1")]
    cluster = [nodes, b.pod("a-0", cpu="1", **first), b.pod("b-0", cpu="1", **second)]
    gone, kept = plan(cluster, taint_policy(**ENFORCE)).decisions
    assert (gone.result, kept.result, kept.detail.startswith(detail)) == ("planned", "skipped", True)
    assert len(evicted(cluster, taint_policy(**ENFORCE, allowPending=True))) == 2


def test_a_spread_replica_needs_room_in_its_own_zone():
    nodes = [b.node("n1", zone="c", taints=["retiring"]), b.node("n2", zone="b", cpu="1"), b.node("n3", zone="c")]
    spread = b.replicas("a", "n1", "n1", cpu="1", topologySpreadConstraints=[b.spread("a", nodeTaintsPolicy="Honor")])
    assert evicted([nodes, spread, b.pod("b-0", cpu="1")], taint_policy(**ENFORCE)) == ["a-0", "a-1"]


def test_a_pod_that_returns_to_its_full_node_holds_up_no_other():
    pinned = b.pod("db-0", cpu="4", restarts=99, owner="StatefulSet", nodeSelector={b.HOST: "n1"})
    cluster = [b.nodes(), pinned, b.pod("web-0", "n2", restarts=9)]
    assert evicted(cluster, b.restart_policy(placement=ENFORCE)) == ["db-0", "web-0"]


def test_a_replacement_repels_the_next():
    pods = b.replicas("web", "n1", "n1", affinity=b.repels("web"))
    assert [each.outcome for each in forecasts([TAINTED, b.node("n2"), pods], taint_policy())] == ["moves", "pending"]


@pytest.mark.parametrize(
    ("pod", "outcome"),
    [
        ({"phase": "Failed"}, "gone"),
        ({"owner": None}, "gone"),
        ({"owner": "DaemonSet"}, "returns"),
        ({"owner": "Node"}, "returns"),
        ({"schedulerName": "volcano"}, "unknown"),
        ({"resourceClaims": [{"name": "gpu"}]}, "unknown"),
        ({"volumes": b.uses_claim("disk")}, "unknown"),
    ],
)
def test_pods_that_the_default_scheduler_does_not_simply_place_are_evicted_as_upstream_would(pod, outcome):
    cluster = [b.nodes(), b.crashing(annotations={b.ANNOTATION + "evict": ""}, **pod)]
    (decision,) = plan(cluster, b.restart_policy(placement=ENFORCE)).decisions
    assert (decision.result, decision.forecast.outcome) == ("planned", outcome)
    assert bool(decision.forecast.detail) == (outcome == "unknown")


@pytest.mark.parametrize(("owner", "outcome"), [("ReplicaSet", "moves"), ("StatefulSet", "returns")])
def test_only_a_stateful_replacement_finds_its_own_place_free(owner, outcome):
    cluster = [b.nodes(), b.crashing(owner=owner, containers=PORT), b.pod("db-0", "n2", cpu="1")]
    assert forecasts(cluster, b.restart_policy())[0].outcome == outcome


def test_a_replacement_that_must_wait_for_its_original_is_not_pending():
    cluster = [TAINTED, b.node("n2", zone="a"), b.pod("web-0", affinity=b.repels("web", b.ZONE))]
    assert forecasts(cluster, taint_policy())[0].node == "n2"


@pytest.mark.parametrize(("scoring", "node"), [("LeastAllocated", "n3"), ("MostAllocated", "n2")])
def test_scoring(scoring, node):
    cluster = [TAINTED, b.node("n2"), b.node("n3"), b.pod("web-0"), b.pod("db-0", "n2", cpu="2", memory="8Gi")]
    assert forecasts(cluster, taint_policy(scoring=scoring))[0].node == node


def test_a_tie_with_its_own_node_counts_as_returning():
    pods = [b.replicas("batch", "n1", "n1", owner="Job"), b.replicas("other", "n2", "n2", owner="DaemonSet")]
    report = plan([b.nodes(), pods], b.policy(RemoveDuplicates={}, placement=ENFORCE))
    assert {decision.detail for decision in report.decisions} == {"may return to n1"}


def test_moving_to_another_overloaded_node_is_futile():
    pods = [
        b.replicas("web", "n1", "n1", "n1", cpu="1", nodeSelector={"pool": "x"}),
        b.pod("db-0", "n2", cpu="2400m", owner=None),
    ]
    args = {"thresholds": {"cpu": 20}, "targetThresholds": {"cpu": 50}}
    report = plan(
        [b.nodes(labels={"pool": "x"}), b.node("n3"), pods], b.policy(LowNodeUtilization=args, placement=ENFORCE)
    )
    assert going(report) == []
    assert report.decisions[0].detail == "would land on n2, which would be over the target, cpu 85% against 50%"


def test_moving_within_the_crowded_zone_is_futile():
    nodes = [b.node("n1", zone="a"), b.node("n2", zone="a"), b.node("n3", zone="b", taints=["slow:PreferNoSchedule"])]
    pods = b.replicas("web", "n1", "n1", topologySpreadConstraints=[b.spread("web", action="ScheduleAnyway")])
    policy = b.policy(
        RemovePodsViolatingTopologySpreadConstraint={"constraints": ["ScheduleAnyway"]}, placement=ENFORCE
    )
    report = plan([nodes, pods], policy)
    assert going(report) == []
    assert "would be as crowded" in report.decisions[0].detail


@pytest.mark.parametrize(
    ("second", "extra", "top", "expected"),
    [
        ({}, [], {}, ["api-0", "web-0"]),
        ({"containers": PORT}, [], {}, []),
        ({}, [b.budget("web", 0)], {}, []),
        ({}, [], {"maxNoOfPodsToEvictTotal": 1}, []),
    ],
)
def test_a_node_is_emptied_wholly_or_not_at_all(second, extra, top, expected):
    busy = b.pod("db-0", "n2", containers=[b.container("2", "8Gi", ports=[{"hostPort": 80}])])
    placement = ENFORCE | {"scoring": "MostAllocated"}
    policy = b.policy(HighNodeUtilization={"thresholds": {"cpu": 20}}, placement=placement, **top)
    assert evicted([b.nodes(), b.pod("api-0"), b.pod("web-0", **second), busy, extra], policy) == expected


@pytest.mark.parametrize(("minor", "expected"), [(None, "n3"), (35, "n3"), (36, "n2")])
def test_from_1_36_a_node_scores_by_how_much_the_pod_improves_its_balance(minor, expected):
    pods = [
        b.pod("web-0", memory="4Gi"),
        b.pod("lopsided-0", "n2", cpu="2"),
        b.pod("even-0", "n3", cpu="1", memory="4Gi"),
    ]
    header = {"version": 1, "capturedAt": b.ago(0), "kinds": [], "serverMinor": minor}
    cluster = cluster_of([TAINTED, b.node("n2"), b.node("n3"), pods], snapshot=header)
    assert [forecast.node for forecast in forecasts(cluster, taint_policy())] == [expected]


@pytest.mark.parametrize(
    ("used", "scopes", "outcome"), [("1", [], "moves"), ("1100m", [], "pending"), ("1100m", ["BestEffort"], "moves")]
)
def test_only_a_quota_that_is_exceeded_and_covers_the_pod_refuses_its_replacement(used, scopes, outcome):
    status = {"hard": {"requests.cpu": "1"}, "used": {"requests.cpu": used}}
    quota = b.resource("v1", "ResourceQuota", "team", "shop", spec={"scopes": scopes}, status=status)
    assert [each.outcome for each in forecasts([TAINTED, b.node("n2"), b.pod("web-0"), quota], taint_policy())] == [
        outcome
    ]


def test_twins_do_not_hold_each_other_back_for_room():
    """Each may land only on a node without a replica, so every one of them competes with all the others."""
    pods = b.replicas("web", *["n1"] * 30, cpu="3", topologySpreadConstraints=[b.spread("web", b.HOST)])
    cluster = [b.nodes(30)[1:], b.node("n1", cpu="96"), pods]
    assert len(evicted(cluster, b.policy(RemovePodsViolatingTopologySpreadConstraint={}, placement=ENFORCE))) == 29
