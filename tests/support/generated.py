"""Random clusters and policies from a seed, for tests against real servers, where nothing can shrink."""

from collections import Counter

from descheduler.cluster.constraints import Taint
from descheduler.paper.suppositions import WhatIf
from tests.support import builders as b

APPS, ZONES, NAMESPACES = ("web", "api", "db", "cache", "queue", "cron"), ("a", "b", "c"), ("shop", "data")
TAINTS = ("spot=yes", "slow:PreferNoSchedule", "old:PreferNoSchedule", "gpu:NoExecute")


def sometimes(rng, chance, **values):
    return values if rng.random() < chance else {}


def random_node(rng, name):
    labels = {"pool": rng.choice("xy"), **sometimes(rng, 0.5, cores=rng.choice(["2", "8"]))}
    return b.node(
        name,
        zone=rng.choice(ZONES) if rng.random() < 0.92 else None,
        labels=labels,
        taints=[each for each in TAINTS if rng.random() < 0.12],
        cordoned=rng.random() < 0.08,
        cpu=rng.choice(["2", "4", "8"]),
        memory=rng.choice(["4Gi", "8Gi", "16Gi"]),
        pods=rng.choice(["6", "30", "30"]),
        **sometimes(rng, 0.4, **{"example.com/fpga": "2"}),
    )


def _pod_term(rng, app):
    where = rng.choice([{}, {}, {"namespaces": list(NAMESPACES)}, {"namespaceSelector": {}}])
    where |= sometimes(rng, 0.15, namespaceSelector={"matchLabels": {"team": "data"}})
    return b.term(app if rng.random() < 0.6 else rng.choice(APPS), rng.choice([b.HOST, b.HOST, b.ZONE]), **where)


def _node_term(rng):
    return rng.choice(
        [
            b.node_term("pool", rng.choice("xy")),
            b.node_term(b.ZONE, rng.choice(ZONES), operator="NotIn"),
            b.node_term("cores", "4", operator=rng.choice(["Gt", "Lt"])),
            b.node_term("cores", operator=rng.choice(["Exists", "DoesNotExist"])),
        ]
    )


def _affinity(rng, app):
    def weighted(key, make):
        return [{"weight": rng.randint(1, 100), key: make()} for _ in range(rng.randint(1, 2))]

    def pod_rules(chance):
        required = sometimes(rng, chance, **{b.REQUIRED: [_pod_term(rng, app) for _ in range(rng.choice([1, 1, 2]))]})
        return required | sometimes(rng, 0.2, **{b.PREFERRED: weighted("podAffinityTerm", lambda: _pod_term(rng, app))})

    on_nodes = sometimes(rng, 0.25, **{b.REQUIRED: {"nodeSelectorTerms": [_node_term(rng), _node_term(rng)]}})
    on_nodes |= sometimes(rng, 0.25, **{b.PREFERRED: weighted("preference", lambda: _node_term(rng))})
    return {"nodeAffinity": on_nodes, "podAffinity": pod_rules(0.1), "podAntiAffinity": pod_rules(0.2)}


def _spreads(rng, app):
    for key in (b.ZONE, b.HOST):
        if rng.random() < 0.25:
            action = rng.choice(["DoNotSchedule", "ScheduleAnyway"])
            options = sometimes(rng, 0.3 * (action == "DoNotSchedule"), minDomains=rng.randint(2, 4))
            options |= sometimes(rng, 0.3, nodeTaintsPolicy="Honor") | sometimes(rng, 0.3, nodeAffinityPolicy="Ignore")
            yield b.spread(app, key, rng.randint(1, 2), action, **options | sometimes(rng, 0.2, matchLabelKeys=["rev"]))


def random_template(rng, app):
    """The keywords that the replicas of one workload pass to `builders.pod`."""
    main = b.container(rng.choice([None, "100m", "250m", "700m"]), rng.choice([None, "256Mi", "1Gi", "1500Mi"]))
    port = {"containerPort": 80, "hostPort": 80, "protocol": rng.choice(["TCP", "UDP"])}
    main |= sometimes(rng, 0.15, ports=[port | sometimes(rng, 0.4, hostIP=rng.choice(["127.0.0.1", "127.0.0.2"]))])
    main["resources"] |= sometimes(rng, 0.08, limits={"example.com/fpga": "1"})
    init = b.container("500m", "128Mi", name="init", **sometimes(rng, 0.5, restartPolicy="Always"))
    keys = [key for key in ("spot", "slow", "gpu", "node.kubernetes.io/unschedulable") if rng.random() < 0.25]
    return {
        "containers": [main],
        "affinity": _affinity(rng, app),
        "topologySpreadConstraints": list(_spreads(rng, app)),
        "tolerations": [{"key": key, "operator": "Exists"} for key in keys],
        **sometimes(rng, 0.15, nodeSelector={"pool": rng.choice("xy")}),
        **sometimes(rng, 0.15, initContainers=[init]),
    }


def random_cluster(rng):
    names = [f"n{number}" for number in range(rng.randint(2, 7))]
    objects = [random_node(rng, name) for name in names] + [b.namespace(name, team=name) for name in NAMESPACES]
    for app in APPS:
        template = random_template(rng, app) | {"namespace": rng.choice(NAMESPACES)}
        template |= {"owner": rng.choice(["ReplicaSet"] * 4 + ["StatefulSet", "DaemonSet", "Job", None])}
        template |= {"priority": rng.choice([None, 0, 10, 1000, 1000, 2_000_000_000])}
        template |= sometimes(rng, 0.15, volumes=rng.choice([[{"name": "tmp", "emptyDir": {}}], b.uses_claim(app)]))
        for index in range(rng.randint(1, 8)):
            state = {
                "phase": rng.choice(["Running"] * 7 + ["Pending", "Failed", "Succeeded"]),
                "ready": rng.random() < 0.9,
            }
            state |= {"restarts": rng.choice([0, 0, 0, 20]), "age": rng.choice([60, b.DAY, 9 * b.DAY])}
            state |= {"terminating": rng.random() < 0.05, "labels": {"rev": rng.choice("12")}}
            state |= sometimes(rng, 0.1, annotations={b.ANNOTATION + rng.choice(["evict", "prefer-no-eviction"]): ""})
            objects.append(b.pod(f"{app}-{index}", rng.choice([*names, names[0], names[0]]), **template | state))
        objects += [b.budget(app, rng.randint(0, 2))] * (rng.random() < 0.3)
    return objects


def random_policy(rng):
    def profile(name):
        plugins = {
            "RemovePodsViolatingNodeTaints": {"includePreferNoSchedule": rng.random() < 0.5},
            "RemovePodsViolatingNodeAffinity": {"nodeAffinityType": [b.REQUIRED, b.PREFERRED]},
            "RemovePodsViolatingInterPodAntiAffinity": {},
            "RemovePodsHavingTooManyRestarts": {"podRestartThreshold": 10},
            "PodLifeTime": {"maxPodLifeTimeSeconds": 7 * b.DAY, **sometimes(rng, 0.3, namespaces={"exclude": ["d*"]})},
            "RemoveFailedPods": {"minPodLifetimeSeconds": 0},
            "RemoveDuplicates": {},
            "RemovePodsViolatingTopologySpreadConstraint": {"constraints": ["DoNotSchedule", "ScheduleAnyway"]},
            "LowNodeUtilization": {"thresholds": {"cpu": 20}, "targetThresholds": {"cpu": 40}},
            "HighNodeUtilization": {"thresholds": {"cpu": 25}},
        }
        chosen = {key: plugins[key] for key in rng.sample(sorted(plugins), rng.randint(1, 6))}
        evictor = sometimes(rng, 0.3, nodeFit=True) | sometimes(rng, 0.3, minPodAge="1h")
        evictor |= sometimes(rng, 0.3, priorityThreshold={"value": 1000}) | sometimes(rng, 0.3, ignorePvcPods=True)
        return b.profile(name, DefaultEvictor=evictor | sometimes(rng, 0.3, noEvictionPolicy="Mandatory"), **chosen)

    limits = {
        f"maxNoOfPodsToEvict{scope}": rng.randint(0, 6) for scope in ("Total", "PerNode", "PerNamespace", "PerWorkload")
    }
    limits = {key: most for key, most in limits.items() if rng.random() < 0.3}
    placement = {"mode": rng.choice(["Report", "Enforce", "Disabled"])}
    return b.policy(*map(profile, "ab"[: rng.randint(1, 2)]), placement=placement, **limits)


def random_what_if(rng, objects):
    names = [each["metadata"]["name"] for each in objects if each["kind"] == "Node"]
    taint = Taint("x", "y", rng.choice(["NoExecute", "NoSchedule"]))
    return WhatIf(
        lose=tuple(rng.sample(names, rng.randint(0, 2))),
        taint=tuple((name, taint) for name in rng.sample(names, rng.randint(0, 2))),
        add=((rng.randint(1, 2), rng.choice(names)),) * rng.randint(0, 1),
    )


def constrained_cluster(rng, most_workloads=12):
    """Workloads with one rule each, placed without regard to it, and mostly on a few of the nodes."""
    sizes = {f"n{number}": rng.choice([8, 16]) for number in range(rng.randint(3, 8))}
    objects = [
        b.node(name, zone=ZONES[number % 3], labels={"pool": "xy"[number % 2]}, cpu=str(size), memory=f"{4 * size}Gi")
        for number, (name, size) in enumerate(sizes.items())
    ]
    used, weights = Counter(), [rng.choice([1, 6]) for _ in sizes]
    for app in (f"app{number}" for number in range(rng.randint(most_workloads // 3, most_workloads))):
        rules = [
            {},
            {"topologySpreadConstraints": [b.spread(app, rng.choice([b.ZONE, b.HOST]))]},
            {"topologySpreadConstraints": [b.spread(app, action="ScheduleAnyway")]},
            {"affinity": b.repels(app)},
            {"affinity": b.requires("pool", rng.choice("xy"))},
            {"affinity": b.prefers("pool", rng.choice("xy"))},
        ]
        rule, cores, gib = rng.choice(rules), rng.choice([0.25, 0.5, 1, 2]), rng.choice([1, 2, 6])
        places = []
        for name in rng.choices(list(sizes), weights, k=rng.randint(2, 6)):
            if used[name, "cpu"] + cores <= sizes[name] and used[name, "memory"] + gib <= 4 * sizes[name]:
                used.update({(name, "cpu"): cores, (name, "memory"): gib})
                places.append(name)
        objects.append(b.replicas(app, *places, cpu=str(cores), memory=f"{gib}Gi", **rule))
    return objects
