"""Whether a namespace's ResourceQuotas would let a replacement be created at all."""

from collections import defaultdict

from descheduler.cluster.cluster import Cluster
from descheduler.cluster.objects import QUOTA, ResourceQuota, ScopeRequirement
from descheduler.cluster.pod import Pod
from descheduler.cluster.quantity import CPU, PODS, add, amount
from descheduler.cluster.selectors import Requirement


class ResourceQuotas:
    def __init__(self, cluster: Cluster) -> None:
        self._by_namespace: dict[str, list[ResourceQuota]] = defaultdict(list)
        for quota in cluster.inventory.objects.get(QUOTA, ()):
            self._by_namespace[quota.metadata.namespace].append(quota)

    def refusal(self, pod: Pod, *, beside_original: bool) -> str | None:
        """A replacement takes over its original's share, so it is refused only where a quota is already exceeded."""
        for quota in self._by_namespace.get(pod.namespace, ()):
            scopes = (*map(ScopeRequirement, quota.spec.scopes), *quota.spec.scope_selector.match_expressions)
            if not all(_in_scope(pod, scope) for scope in scopes):
                continue
            for name, hard in quota.status.hard.items():
                resource, charge = _charge(pod, name)
                used = quota.status.used.get(name, "0")
                if charge and amount(resource, used) + charge * beside_original > amount(resource, hard):
                    return f"the ResourceQuota {quota.metadata.name} allows {hard} of {name}, and {used} is used"
        return None


def _charge(pod: Pod, quota_name: str) -> tuple[str, int]:
    """The resource that one line of a quota is about, and how much of it the pod takes."""
    if quota_name == "count/pods":
        return PODS, 1
    if quota_name.startswith("limits."):
        limits: dict[str, int] = {}
        for container in pod.spec.containers:
            add(limits, container.resources.limits.amounts())
        resource = quota_name.removeprefix("limits.")
        return resource, (limits | pod.spec.resources.limits.amounts()).get(resource, 0)
    resource = CPU if quota_name == CPU else quota_name.removeprefix("requests.")
    return resource, pod.spec.demand.requests.get(resource, 0)


def _in_scope(pod: Pod, scope: ScopeRequirement) -> bool:
    spec = pod.spec
    match scope.scope_name:
        case "BestEffort" | "NotBestEffort":
            return (spec.qos_class == "BestEffort") == (scope.scope_name == "BestEffort")
        case "Terminating" | "NotTerminating":
            return (spec.active_deadline_seconds is not None) == (scope.scope_name == "Terminating")
        case "PriorityClass":
            return Requirement("", scope.operator, scope.values).accepts(spec.priority_class_name or None)
        case "CrossNamespacePodAffinity":
            return any(term.namespaces or term.namespace_selector is not None for term in spec.affinity.pod_terms())
    return False
