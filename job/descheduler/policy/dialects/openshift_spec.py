"""The `spec` of OpenShift's `KubeDescheduler` resource, and its rules."""

from collections.abc import Iterator
from itertools import combinations
from typing import Annotated, Any, Literal

from msgspec import Meta

from descheduler.cluster.cluster import SYSTEM_CRITICAL_PRIORITY
from descheduler.policy.arguments import (
    Arguments,
    Count,
    Duration,
    Finding,
    NamespacePattern,
    Namespaces,
    about,
    not_both,
)
from descheduler.policy.checking.schema import Schema, document_schema, schema_of

PROTECTED = Namespaces(exclude=("kube-system", "hypershift", "openshift", "openshift-*"))
KUBEVIRT = "KubeVirtRelieveAndMigrate"
_ALIASES = {"DevPreviewLongLifecycle": "LongLifecycle", "DevKubeVirtRelieveAndMigrate": KUBEVIRT}
_EXCLUSIVE = [
    *combinations(("LifecycleAndUtilization", "LongLifecycle", "CompactAndScale", KUBEVIRT), 2),
    ("TopologyAndDuplicates", "SoftTopologyAndDuplicates"),
    ("TopologyAndDuplicates", "CompactAndScale"),
]
# Under its preview name, clusters stored this pair, and the operator's own example had it.
_ONCE_ACCEPTED = {"LifecycleAndUtilization", "LongLifecycle"}

ProfileName = Literal[
    "AffinityAndTaints",
    "TopologyAndDuplicates",
    "SoftTopologyAndDuplicates",
    "LifecycleAndUtilization",
    "LongLifecycle",
    "DevPreviewLongLifecycle",
    "CompactAndScale",
    "KubeVirtRelieveAndMigrate",
    "DevKubeVirtRelieveAndMigrate",
    "EvictPodsWithPVC",
    "EvictPodsWithLocalStorage",
]


class EvictionLimits(Arguments):
    total: Count | None = None
    node: Count | None = None


class OperatorNamespaces(Arguments):
    included: tuple[NamespacePattern, ...] = ()
    excluded: tuple[NamespacePattern, ...] = ()

    def check(self) -> Iterator[Finding]:
        for index, pattern in enumerate(self.included):
            reached = (name.replace("*", "x") for name in PROTECTED.exclude)
            if not PROTECTED.admits(pattern) or any(map(Namespaces(include=(pattern,)).admits, reached)):
                yield Finding(("included", index), f'"{pattern}" would include a protected namespace')
        if self.included and any(map(PROTECTED.admits, self.excluded)):
            yield from not_both("included", "excluded", both=True)
        elif self.included and self.excluded:
            message = 'these are protected anyway, and OpenShift\'s operator refuses "excluded" beside "included"'
            yield Finding(("excluded",), message, "warning")


class Customizations(Arguments):
    pod_lifetime: Duration | None = None
    threshold_priority: Annotated[int, Meta(le=SYSTEM_CRITICAL_PRIORITY)] | None = None
    threshold_priority_class_name: str = ""
    namespaces: OperatorNamespaces = OperatorNamespaces()
    dev_low_node_utilization_thresholds: Literal["", "Low", "Medium", "High"] = ""
    dev_high_node_utilization_thresholds: Literal["", "Minimal", "Modest", "Moderate"] = ""
    dev_deviation_thresholds: Literal[
        "", "Low", "Medium", "High", "AsymmetricLow", "AsymmetricMedium", "AsymmetricHigh"
    ] = ""
    dev_actual_utilization_profile: Annotated[str, about("query:TEXT, or the name of a query.")] = ""
    dev_enable_evictions_in_background: bool = False
    dev_enable_soft_tainter: bool = False
    dev_migration_cooldown: Duration | None = None
    dev_max_migration_cooldown: Duration | None = None
    dev_migration_history_window: Duration | None = None

    def check(self) -> Iterator[Finding]:
        both = self.threshold_priority is not None and self.threshold_priority_class_name
        yield from not_both("thresholdPriority", "thresholdPriorityClassName", both)
        for name, key in zip(self.__struct_fields__, self.__struct_encode_fields__, strict=True):
            if "Migration" in key and getattr(self, name):
                yield Finding((key,), "has no effect: the KubevirtMigrationAware plugin is left out", "warning")


class OperatorSpec(Arguments):
    profiles: Annotated[tuple[ProfileName, ...], Meta(min_length=1)]
    descheduling_interval_seconds: Annotated[int, Meta(ge=1, le=2**31 - 1)]
    mode: Annotated[Literal["Predictive", "Automatic"], about("Predictive is a dry run.")] = "Predictive"
    eviction_limits: EvictionLimits = EvictionLimits()
    log_level: Literal["", "Normal", "Debug", "Trace", "TraceAll"] = "Normal"
    profile_customizations: Customizations = Customizations()
    management_state: Any = None
    operator_log_level: Any = None
    observed_config: Any = None
    unsupported_config_overrides: Any = None
    image: Any = None

    @property
    def profile_names(self) -> list[str]:
        return [_ALIASES.get(name, name) for name in self.profiles]

    @property
    def dry_run(self) -> bool:
        return self.mode == "Predictive" or self.switched_off

    @property
    def switched_off(self) -> bool:
        """In doubt, as with a misspelt state, it is."""
        return self.management_state not in (None, "", "Managed", "Force")

    @property
    def soft_taints(self) -> bool:
        return self.profile_customizations.dev_enable_soft_tainter

    @property
    def background_evictions(self) -> bool:
        return KUBEVIRT in self.profile_names or self.profile_customizations.dev_enable_evictions_in_background

    @property
    def verbosity(self) -> int:
        return {"Debug": 4, "Trace": 6, "TraceAll": 8}.get(self.log_level, 2)

    def check(self) -> Iterator[Finding]:
        names, custom = self.profile_names, self.profile_customizations
        for index, name in enumerate(names):
            for earlier in dict.fromkeys(names[:index]):
                if earlier == name:
                    yield Finding(("profiles", index), f"{name} is listed twice")
                elif {earlier, name} == _ONCE_ACCEPTED and "DevPreviewLongLifecycle" in self.profiles:
                    message = f"{name} can no longer be combined with {earlier}, so this can't be run; keep one"
                    yield Finding(("profiles", index), message, "unrunnable")
                elif (earlier, name) in _EXCLUSIVE or (name, earlier) in _EXCLUSIVE:
                    yield Finding(("profiles", index), f"{name} can't be combined with {earlier}")
        deviation = ("profileCustomizations", "devDeviationThresholds")
        if KUBEVIRT in names:
            message = "KubevirtMigrationAware is left out of this profile, and soft taints need devEnableSoftTainter"
            yield Finding(("profiles", names.index(KUBEVIRT)), message, "warning")
            if custom.dev_deviation_thresholds and custom.dev_low_node_utilization_thresholds:
                yield Finding(deviation, "can't be set together with devLowNodeUtilizationThresholds")
        elif custom.dev_deviation_thresholds:
            yield Finding(deviation, f"has no effect without the {KUBEVIRT} profile", "warning")


def generate_operator_schema() -> Schema:
    versions = ["operator.openshift.io/v1", "operator.openshift.io/v1beta1"]
    return document_schema("KubeDescheduler", versions, {"spec": schema_of(OperatorSpec), "status": {}}, ["spec"])
