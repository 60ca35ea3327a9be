"""Our filters and scores against the real kube-scheduler, on seeded random clusters.

The scheduler tells an extender which nodes passed its filters, so whole sets can be compared.
DESCHEDULER_DIFFERENTIAL_PODS sets the size of the sample.
"""

import json
import os
import random
import time
from collections import Counter
from itertools import count

from descheduler.placement.forecaster import Forecaster
from descheduler.placement.goal import RESTART
from descheduler.policy.model import Placement
from tests.support import builders as b
from tests.support.control_plane import path_of
from tests.support.generated import APPS, NAMESPACES, ZONES, random_node, random_template
from tests.support.paper import cluster_of
from tests.support.programs import until
from tests.support.servers import Server

PODS = int(os.environ.get("DESCHEDULER_DIFFERENTIAL_PODS", 150))
PODS_PER_CLUSTER = 50
EXTENDERS_RESOURCE = "example.com/telemetry"


def scheduler_config(plane, extender):
    packing = {"name": "NodeResourcesFit", "args": {"scoringStrategy": {"type": "MostAllocated"}}}
    managed = [{"name": EXTENDERS_RESOURCE, "ignoredByScheduler": True}]
    manager = {"urlPrefix": f"{extender.url}/unused", "managedResources": managed}
    config = {
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "clientConnection": {"kubeconfig": plane.admin, "qps": 1000, "burst": 1000},
        "leaderElection": {"leaderElect": False},
        "extenders": [{"urlPrefix": extender.url, "filterVerb": "filter", "nodeCacheCapable": True}, manager],
        "profiles": [{"schedulerName": "default-scheduler"}, {"schedulerName": "packing", "pluginConfig": [packing]}],
    }
    path = plane.folder / "scheduler.json"
    path.write_text(json.dumps(config))
    return path


def workloads(rng):
    """The objects that the workloads need, and the keywords for each one's pods."""
    objects, templates = [b.namespace(name, team=name) for name in NAMESPACES], {}
    for app in APPS:
        scope, owner = rng.choice(NAMESPACES), rng.choice(["ReplicaSet", "ReplicaSet", "Job"])
        templates[app] = random_template(rng, app) | {"namespace": scope, "owner": owner}
        template = {"metadata": {"labels": {"app": app}}, "spec": {"containers": [b.container()]}}
        objects.append(
            b.resource("apps/v1", "ReplicaSet", app, scope, spec={"selector": b.selector(app), "template": template})
        )
        if rng.random() < 0.5:
            spec = {"selector": rng.choice([{"app": app}, {"rev": "1"}]), "clusterIP": "None"}
            objects.append(b.resource("v1", "Service", app, scope, spec=spec))
        if rng.random() < 0.25:
            templates[app]["containers"][0]["resources"].setdefault("limits", {})[EXTENDERS_RESOURCE] = "1"
        if rng.random() < 0.2:
            where = rng.choice([{"zone": rng.choice(ZONES)}, {"labels": {b.ZONE: "__".join(rng.sample(ZONES, 2))}}])
            objects += [b.volume(app, **where), b.claim(app, namespace=scope)]
            templates[app]["volumes"] = b.uses_claim(app)
    return objects, templates


def our_view(objects, pod, packing):
    """The forecast for a pod like this one that leaves a node apart, which no pod can go back to."""
    apart = b.node("apart", ready=False, **{"example.com/fpga": "2"})
    apart["metadata"]["labels"] = {}
    leaving = pod | {"spec": pod["spec"] | {"nodeName": "apart", "schedulerName": ""}}
    cluster = cluster_of([*objects, apart, leaving])
    forecaster = Forecaster(cluster, Placement(scoring="MostAllocated" if packing else "LeastAllocated"))
    prospect = forecaster.forecast(cluster.find(pod["metadata"]["namespace"], pod["metadata"]["name"]), RESTART)
    landing = prospect.landings[0]
    sets = (landing.options.feasible, landing.best) if landing.options else (0, 0)
    feasible, best = ({node.name for node in cluster.nodes.members(nodes)} for nodes in sets)
    assert prospect.forecast.node in (best or {None})
    return feasible, best


def nominated_pod(rng, seed, nodes):
    """Its gate keeps it from being scheduled, so it keeps its nomination, and the room is held for it."""
    status = {"phase": "Pending", "nominatedNodeName": rng.choice(nodes)["metadata"]["name"], "containerStatuses": []}
    pod = b.pod(f"urgent-{seed}", "", cpu="1500m", priority=1000, ready=False, status=status)
    return pod | {"spec": pod["spec"] | {"schedulingGates": [{"name": "example.com/held"}]}}


def scheduled(plane, pod):
    def decided():
        stored = plane.call("GET", path_of(pod))
        return stored if stored["spec"].get("nodeName") or stored["status"].get("conditions") else None

    plane.add(pod, wait=False)
    return until(decided)


def compare_one_cluster(plane, seed, passed, tally):
    rng, packing = random.Random(seed), seed % 3 == 2
    objects, templates = workloads(rng)
    nodes = [random_node(rng, f"s{seed}-n{number}") for number in range(rng.randint(5, 12))]
    objects += [*nodes, nominated_pod(rng, seed, nodes)]
    plane.clear()
    plane.add(objects)
    time.sleep(0.5)  # The scheduler has a watch for each kind, and nothing tells when all have caught up.
    for number in range(PODS_PER_CLUSTER):
        app = rng.choice(APPS)
        name, options = f"{app}-{seed}x{number}", {"schedulerName": "packing"} if packing else {}
        pod = b.pod(name, "", labels={"rev": rng.choice("12")}, **templates[app] | options) | {"status": None}
        feasible, best = our_view(objects, pod, packing)
        stored = scheduled(plane, pod)
        if feasible != set(passed.get(name, ())):
            # A fault of ours would show again. A watch of the scheduler's that was behind would not.
            tally.update(asked_again=1)
            plane.remove(pod)
            passed.pop(name, None)
            time.sleep(2)
            stored = scheduled(plane, pod)
        chosen = stored["spec"].get("nodeName")
        assert feasible == set(passed.get(name, ())), f"seed {seed}, {name}: {stored['status'].get('conditions')}"
        tally.update(pods=1, placed=bool(chosen), agreed=chosen in best, single_best=len(best) == 1)
        if chosen and rng.random() > 0.1:
            objects.append(stored)
            continue
        if chosen:  # With no kubelet, it stays terminating.
            objects.append(plane.call("DELETE", path_of(pod)))
        else:
            plane.remove(pod)
        time.sleep(0.05)


def test_filters_agree_on_every_node_and_the_choice_is_among_our_best(plane):
    passed, tally = {}, Counter()

    def record(exchange):
        request = json.loads(exchange.body)
        passed[request["Pod"]["metadata"]["name"]] = request["NodeNames"]
        exchange.reply(200, {"NodeNames": request["NodeNames"]})

    with Server(record) as extender, plane.running("kube-scheduler", config=scheduler_config(plane, extender)):
        for seed in count():
            compare_one_cluster(plane, seed, passed, tally)
            if tally["pods"] >= PODS:
                break
    print(dict(tally))
    assert 0.3 * PODS < tally["placed"] < tally["pods"]
    assert tally["asked_again"] <= 1 + PODS // 500
    assert tally["agreed"] >= 0.95 * tally["placed"]
