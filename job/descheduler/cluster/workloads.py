"""Workloads: a Deployment across all its ReplicaSets, or else a pod's own controller."""

import hashlib
from collections import defaultdict
from functools import cached_property
from typing import NamedTuple

import msgspec

from descheduler.cluster.objects import (
    DEPLOYMENT,
    POD,
    REPLICA_SET,
    STATEFUL_SET,
    Deployment,
    Inventory,
    ReplicaSet,
    StatefulSet,
)
from descheduler.cluster.pod import Pod
from descheduler.cluster.records import Owner

TEMPLATE_HASH, REVISION_HASH = "pod-template-hash", "controller-revision-hash"
WorkloadObject = Deployment | ReplicaSet | StatefulSet


class Workload(NamedTuple):
    namespace: str
    kind: str
    name: str

    def __str__(self) -> str:
        return f"{self.namespace}/{self.kind}/{self.name}"


def revision_of(pod: Pod) -> str:
    """Tells one version of a workload's pod template from another."""
    labelled = pod.labels.get(TEMPLATE_HASH) or pod.labels.get(REVISION_HASH)
    return labelled or hashlib.sha256(msgspec.json.encode(pod.spec.containers)).hexdigest()[:10]


class Workloads:
    """Finds a pod's workload, and a workload's pods and its own object."""

    def __init__(self, inventory: Inventory) -> None:
        self._inventory = inventory
        self._by_controller: dict[tuple[str, Owner], Workload] = {}
        self._objects: dict[Workload, WorkloadObject] = {
            Workload(each.metadata.namespace, kind.name, each.metadata.name): each
            for kind in (DEPLOYMENT, REPLICA_SET, STATEFUL_SET)
            for each in inventory.objects.get(kind, ())
        }

    def of(self, pod: Pod) -> Workload:
        owner = pod.controller
        if owner is None:
            return Workload(pod.namespace, "Pod", pod.name)
        known = self._by_controller.get((pod.namespace, owner))
        if known is None:
            known = self._by_controller[pod.namespace, owner] = self._behind(owner, pod)
        return known

    def pods(self, workload: Workload) -> list[Pod]:
        """Its pods in any phase, on a node or not."""
        return self._pods.get(workload, [])

    def all(self) -> list[Workload]:
        return [workload for workload, pods in self._pods.items() if pods]

    def object_of(self, workload: Workload) -> WorkloadObject | None:
        return self._objects.get(workload)

    def declared_replicas(self, workload: Workload) -> int | None:
        """Its `spec.replicas`, if that could be read."""
        if own := self.object_of(workload):
            return own.spec.replicas
        owners = {pod.controller for pod in self.pods(workload)}
        parts = [self.object_of(Workload(workload.namespace, each.kind, each.name)) for each in owners if each]
        return sum(part.spec.replicas for part in parts if part) if parts and all(parts) else None

    def revisions(self, workload: Workload) -> set[str]:
        distinct = {(pod.labels, pod.spec): pod for pod in self.pods(workload) if pod.live}
        return {revision_of(pod) for pod in distinct.values()}

    def is_rolling_out(self, workload: Workload) -> bool:
        own = self.object_of(workload)
        if isinstance(own, Deployment | StatefulSet):
            status = own.status
            if 0 < status.observed_generation < own.metadata.generation or status.updated_replicas < status.replicas:
                return True
        live = (pod for pod in self.pods(workload) if pod.live)
        return len({pod.labels.get(TEMPLATE_HASH) or pod.labels.get(REVISION_HASH) for pod in live} - {None}) > 1

    def set_object(self, workload: Workload, record: WorkloadObject | None) -> None:
        if record is None:
            self._objects.pop(workload, None)
        else:
            self._objects[workload] = record

    def replace_pod(self, old: Pod | None, new: Pod | None) -> None:
        """Call this before the inventory's own list of pods changes."""
        pods = self._pods
        if old:
            pods[self.of(old)].remove(old)
        if new:
            pods[self.of(new)].append(new)

    @cached_property
    def _pods(self) -> dict[Workload, list[Pod]]:
        found: dict[Workload, list[Pod]] = defaultdict(list)
        previous_owners, namespace, replicas = None, "", list[Pod]()
        for pod in self._inventory.objects.get(POD, ()):
            # Replicas are neighbours in this order and share their owners, which saves most look-ups.
            if not pod.owners or pod.owners is not previous_owners or pod.namespace != namespace:
                previous_owners, namespace, replicas = pod.owners, pod.namespace, found[self.of(pod)]
            replicas.append(pod)
        return found

    def _behind(self, owner: Owner, pod: Pod) -> Workload:
        direct = Workload(pod.namespace, owner.kind, owner.name)
        if owner.kind != "ReplicaSet":
            return direct
        replica_set = self._objects.get(direct)
        for parent in replica_set.metadata.owner_references if replica_set else ():
            if parent.kind == "Deployment":
                return Workload(pod.namespace, parent.kind, parent.name)
        # A Deployment names each of its ReplicaSets after itself and the hash of the template.
        ending = f"-{pod.labels.get(TEMPLATE_HASH)}"
        if owner.name.endswith(ending):
            return Workload(pod.namespace, "Deployment", owner.name.removesuffix(ending))
        return direct
