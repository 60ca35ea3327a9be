"""DefaultEvictor's arguments, in their present and their older spellings."""

from collections.abc import Iterator
from typing import Annotated, Literal, get_args

from msgspec import Meta, field

from descheduler.cluster.cluster import SYSTEM_CRITICAL_PRIORITY
from descheduler.cluster.selectors import parse_selector
from descheduler.policy.arguments import Arguments, Count, Duration, Finding, Selector, Text, about, not_both
from descheduler.policy.duration import parse_duration
from descheduler.policy.model import OLDER_PROTECTION_KEYS

OnByDefault = Literal["FailedBarePods", "PodsWithLocalStorage", "DaemonSetPods", "SystemCriticalPods"]
OffByDefault = Literal["PodsWithPVC", "PodsWithoutPDB", "PodsWithResourceClaims"]
Older = Annotated[bool, about("Deprecated: use podProtections.")]


class StorageClass(Arguments):
    name: Text


class ClaimProtection(Arguments):
    protected_storage_classes: tuple[StorageClass, ...] = ()


class ProtectionConfig(Arguments):
    claims: ClaimProtection = field(default=ClaimProtection(), name="PodsWithPVC")


class PodProtections(Arguments):
    default_disabled: tuple[OnByDefault, ...] = ()
    extra_enabled: tuple[OffByDefault, ...] = ()
    config: ProtectionConfig = ProtectionConfig()

    def check(self) -> Iterator[Finding]:
        for key, names in (("defaultDisabled", self.default_disabled), ("extraEnabled", self.extra_enabled)):
            for index, name in enumerate(names):
                if name in names[:index]:
                    yield Finding((key, index), f"{name} is listed twice")


class PriorityThreshold(Arguments):
    """Pods of this priority or above are protected."""

    value: Annotated[int, Meta(le=SYSTEM_CRITICAL_PRIORITY)] | None = None
    name: Annotated[str, about("The name of a PriorityClass.")] = ""

    def check(self) -> Iterator[Finding]:
        return not_both("value", "name", self.value is not None and self.name)


class EvictorArgs(Arguments):
    pod_protections: PodProtections = PodProtections()
    priority_threshold: PriorityThreshold = PriorityThreshold()
    label_selector: Selector = Selector()
    namespace_label_selector: Selector = Selector()
    min_replicas: Annotated[Count, about("Protect the pods of an owner that has fewer.")] = 0
    min_pod_age: Annotated[Duration | None, about("Protect pods that started more recently.")] = None
    no_eviction_policy: Annotated[
        Literal["", "Preferred", "Mandatory"], about("Mandatory protects pods annotated prefer-no-eviction.")
    ] = "Preferred"
    node_fit: Annotated[bool, about("Evict only a pod that fits another node, by a rough test.")] = False
    node_selector: Annotated[str, about("The nodes that nodeFit considers.")] = ""
    evict_failed_bare_pods: Older = False
    evict_local_storage_pods: Older = False
    evict_daemon_set_pods: Older = False
    evict_system_critical_pods: Older = False
    ignore_pvc_pods: Older = False
    ignore_pods_without_pdb: Older = field(default=False, name="ignorePodsWithoutPDB")

    def waiting_times(self) -> Iterator[float]:
        yield parse_duration(self.min_pod_age or "0")

    def protections(self) -> set[str]:
        """Each name in a list, and each older key that is true, flips one default."""
        flipped = {OLDER_PROTECTION_KEYS[key][1] for key in self._older_keys()}
        flipped.update(self.pod_protections.default_disabled, self.pod_protections.extra_enabled)
        return set(get_args(OnByDefault)) ^ flipped

    def check(self) -> Iterator[Finding]:
        try:
            parse_selector(self.node_selector)
        except ValueError as error:
            yield Finding(("nodeSelector",), str(error))
        if self.pod_protections.default_disabled or self.pod_protections.extra_enabled:
            for key in self._older_keys():
                listing, name = OLDER_PROTECTION_KEYS[key]
                yield Finding((key,), f"can't be used beside podProtections; list {name} in its {listing}")
        if self.priority_threshold != PriorityThreshold() and "SystemCriticalPods" not in self.protections():
            message = "has no effect while the SystemCriticalPods protection is off"
            yield Finding(("priorityThreshold",), message, "warning")
        if self.pod_protections.config != ProtectionConfig() and "PodsWithPVC" not in self.protections():
            message = "has no effect unless PodsWithPVC is in extraEnabled"
            yield Finding(("podProtections", "config"), message, "warning")

    def _older_keys(self) -> list[str]:
        fields = zip(self.__struct_fields__, self.__struct_encode_fields__, strict=True)
        return [key for name, key in fields if key in OLDER_PROTECTION_KEYS and getattr(self, name)]
