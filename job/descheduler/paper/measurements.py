"""Measured usage on paper: a replacement is taken to use what its original did."""

from msgspec import structs

from descheduler.cluster.changes import name_of
from descheduler.cluster.cluster import Cluster
from descheduler.cluster.objects import NODE_METRICS, POD_METRICS
from descheduler.cluster.pod import Pod
from descheduler.cluster.quantity import CPU, add
from descheduler.cluster.records import Quantities


def carry_measurements_along(cluster: Cluster, replaced: list[tuple[Pod, Pod]]) -> None:
    objects = cluster.inventory.objects
    if not (replaced and NODE_METRICS in objects and POD_METRICS in objects):
        return
    pods = {name_of(each): each for each in objects[POD_METRICS]}
    used = {each.metadata.name: each.usage.amounts() for each in objects[NODE_METRICS]}
    for original, made in replaced:
        if metrics := pods.pop(name_of(original), None):
            pods[name_of(made)] = structs.replace(metrics, metadata=structs.replace(metrics.metadata, name=made.name))
            landed = cluster.latest(made)
            for container in metrics.containers:
                add(used.get(original.node, {}), container.usage.amounts(), -1)
                add(used.get(landed.node if landed else "", {}), container.usage.amounts())
    objects[POD_METRICS] = list(pods.values())
    objects[NODE_METRICS] = [
        structs.replace(each, usage=_as_quantities(used[each.metadata.name])) for each in objects[NODE_METRICS]
    ]


def _as_quantities(amounts: dict[str, int]) -> Quantities:
    return Quantities({name: f"{max(0, value)}{'m' if name == CPU else ''}" for name, value in amounts.items()})
