"""The nodes that can reach a pod's persistent volumes."""

from descheduler.cluster.cluster import Cluster
from descheduler.cluster.constraints import ZONE
from descheduler.cluster.node_set import NodeSet, union
from descheduler.cluster.nodes import NodeIndex
from descheduler.cluster.objects import CLAIM, VOLUME, PersistentVolume
from descheduler.cluster.pod import Pod

_REGION = "topology.kubernetes.io/region"
_CURRENT_KEYS = {
    ZONE: ZONE,
    _REGION: _REGION,
    "failure-domain.beta.kubernetes.io/zone": ZONE,
    "failure-domain.beta.kubernetes.io/region": _REGION,
}


class UnknownVolumeError(Exception):
    """Why it can't be known where the pod's volumes are."""


def reachable_nodes(cluster: Cluster, pod: Pod) -> NodeSet:
    if any(volume.ephemeral for volume in pod.spec.volumes):
        raise UnknownVolumeError("its ephemeral volume is provisioned anew")
    nodes = cluster.nodes.all
    for name in pod.spec.claim_names:
        for kind in (CLAIM, VOLUME):
            if kind not in cluster.inventory.objects:
                raise UnknownVolumeError(cluster.inventory.unavailable.get(kind, f"no {kind.name} was read"))
        claim = cluster.claims.get((pod.namespace, name))
        volume = claim and cluster.volumes.get(claim.spec.volume_name)
        if not volume:
            raise UnknownVolumeError(f"its claim {name} is missing or has no known volume")
        nodes &= cluster.nodes.matching(volume.spec.node_affinity.required) & _in_zone(cluster.nodes, volume)
    return nodes


def _in_zone(index: NodeIndex, volume: PersistentVolume) -> NodeSet:
    """Older volumes give their zones as labels, joined by `__`. A node with no such label may use any."""
    nodes = index.all
    for key, current in _CURRENT_KEYS.items():
        if zones := volume.metadata.labels.get(key):
            by_current = index.in_domains(current, zones.split("__")) & ~index.labelled(key)
            nodes &= index.in_domains(key, zones.split("__")) | by_current
    return nodes | (index.all & ~union(map(index.labelled, _CURRENT_KEYS)))
