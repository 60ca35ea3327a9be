"""Asks a custom resource how many pods it wants, through the `scale` subresource that any of them may have."""

import re
from typing import Any
from urllib.parse import quote

import msgspec

from descheduler.cluster.cluster import Cluster
from descheduler.cluster.objects import NodeCondition, OwnerFacts
from descheduler.cluster.records import Owner
from descheduler.cluster.workload import Workload
from descheduler.errors import ClusterError
from descheduler.kube.client import Client
from descheduler.kube.replies import status_of

_TIMEOUT_SECONDS, _ATTEMPTS = 4, 2


class Owners:
    """It never raises ClusterError. An API that has once failed to answer is not asked again."""

    def __init__(self, client: Client) -> None:
        self._client = client.with_own(client.stop)
        self._client.request_timeout = min(client.request_timeout, _TIMEOUT_SECONDS)
        self._resources: dict[str, list[dict[str, Any]]] = {}
        self._unanswered: dict[tuple[str, str], OwnerFacts] = {}
        """By API version and kind."""
        self._forbidden: dict[tuple[str, str, str], OwnerFacts] = {}
        """By namespace too, since a Role may grant what the ClusterRole doesn't."""

    def of_all(self, cluster: Cluster) -> dict[str, OwnerFacts]:
        workloads = dict.fromkeys(cluster.workloads.of(pod) for pod in cluster.placed if pod.controller)
        return {str(each): facts for each in workloads if each.is_custom and (facts := self.ask(each)) != OwnerFacts()}

    def ask(self, workload: Workload) -> OwnerFacts:
        owner = workload.owner
        if owner is None or not re.fullmatch(r"([a-z0-9][-a-z0-9.]*/)?[a-z0-9]+", owner.api_version):
            return OwnerFacts()
        kind = owner.api_version, owner.kind
        if known := self._unanswered.get(kind) or self._forbidden.get((*kind, workload.namespace)):
            return known
        try:
            return self._read(workload, owner)
        except ClusterError as error:
            facts = _facts_from(error, workload)
            if facts.forbidden:
                self._forbidden[*kind, workload.namespace] = facts
            elif status_of(error) not in (404, 500):  # Those are about this one object.
                self._unanswered[kind] = facts
            return facts

    def _read(self, workload: Workload, owner: Owner) -> OwnerFacts:
        root = f"/{'apis' if '/' in owner.api_version else 'api'}/{owner.api_version}"
        resources = self._discover(root)
        own = next(
            (each for each in resources if each.get("kind") == owner.kind and "/" not in str(each.get("name"))), None
        )
        if own is None:
            return OwnerFacts()
        scope = f"/namespaces/{quote(workload.namespace, safe='')}" if own.get("namespaced") else ""
        path = f"{root}{scope}/{quote(str(own['name']), safe='')}/{quote(workload.name, safe='')}"
        if workload.may_migrate:
            return OwnerFacts(migrates=_can_migrate(self._client.get(path, f"get {workload}", _ATTEMPTS)))
        if not any(each.get("name") == f"{own['name']}/scale" for each in resources):
            return OwnerFacts()
        spec = self._client.get(f"{path}/scale", f"get the scale of {owner.kind} resources", _ATTEMPTS).get("spec")
        replicas = spec.get("replicas", 0) if isinstance(spec, dict) else None
        return OwnerFacts(replicas=replicas if isinstance(replicas, int) else None)

    def _discover(self, root: str) -> list[dict[str, Any]]:
        if root not in self._resources:
            try:
                listed = self._client.get(root, f"discover {root}", _ATTEMPTS).get("resources")
            except ClusterError as error:
                if status_of(error) != 404:
                    raise
                listed = None
            self._resources[root] = (
                [each for each in listed if isinstance(each, dict)] if isinstance(listed, list) else []
            )
        return self._resources[root]


def _facts_from(error: ClusterError, workload: Workload) -> OwnerFacts:
    match status_of(error):
        case 404:
            return OwnerFacts(doubt="it does not exist", gone=True)
        case 403 if workload.may_migrate:
            return OwnerFacts(migrates=False, forbidden="get virtualmachineinstances.kubevirt.io")
        case 403:
            return OwnerFacts(forbidden="get */scale")
        case 500 if "the spec replicas field" in str(error):  # So the API server says that the field is unset.
            return OwnerFacts()
    return OwnerFacts(doubt=str(error))


class _Spec(msgspec.Struct, rename="camel"):
    eviction_strategy: str | None = None


class _Status(msgspec.Struct):
    conditions: list[NodeCondition] | None = None


class _Machine(msgspec.Struct):
    spec: _Spec = msgspec.field(default_factory=_Spec)
    status: _Status = msgspec.field(default_factory=_Status)


def _can_migrate(body: dict[str, Any]) -> bool:
    """With any other strategy, or if it can't migrate, KubeVirt may let the eviction shut the machine down."""
    try:
        machine = msgspec.convert(body, _Machine)
    except msgspec.ValidationError:
        return False
    wants_to = machine.spec.eviction_strategy in ("LiveMigrate", "LiveMigrateIfPossible")
    return wants_to and NodeCondition("LiveMigratable", "True") in (machine.status.conditions or ())
