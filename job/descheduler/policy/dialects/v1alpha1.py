"""Translates a `descheduler/v1alpha1` policy. Each value keeps its place, for the checks that follow."""

from typing import Any

from descheduler.policy.arguments import Arguments, PluginSpec
from descheduler.policy.checking.schema import Catalog, Schema, document_schema, schema_of
from descheduler.policy.checking.schema_check import SchemaCheck
from descheduler.policy.model import API_VERSION, DEFAULT_EVICTOR, KIND
from descheduler.policy.reading.problems import ProblemCollector
from descheduler.policy.reading.tree import Item

V1ALPHA1 = "descheduler/v1alpha1"
_SETTINGS = ("nodeSelector", "maxNoOfPodsToEvictPerNode", "maxNoOfPodsToEvictPerNamespace")
EVICTOR_SWITCHES = (
    "evictFailedBarePods",
    "evictLocalStoragePods",
    "evictSystemCriticalPods",
    "evictDaemonSetPods",
    "ignorePvcPods",
)
_EVICTOR_PARAMS = ("nodeFit", "thresholdPriority", "thresholdPriorityClassName")
_BLOCKS = {
    "LowNodeUtilization": "nodeResourceUtilizationThresholds",
    "HighNodeUtilization": "nodeResourceUtilizationThresholds",
    "RemovePodsHavingTooManyRestarts": "podsHavingTooManyRestarts",
    "PodLifeTime": "podLifeTime",
    "RemoveDuplicates": "removeDuplicates",
    "RemoveFailedPods": "failedPods",
}
_NOT_STRATEGIES = (DEFAULT_EVICTOR, "RemovePodsViolatingInterPodAffinity", "MakeRoomForPendingPods", "BalanceNodes")
_RENAMED = {"namespaces": "evictableNamespaces", "includeSoftConstraints": "constraints"}


class _Params(Arguments):
    """Values of type Any are checked once they are v1alpha2 arguments."""

    namespaces: Any = None
    label_selector: Any = None
    node_affinity_type: Any = None
    include_prefer_no_schedule: Any = None
    excluded_taints: Any = None
    included_taints: Any = None
    threshold_priority: Any = None
    threshold_priority_class_name: Any = None
    node_fit: bool = False
    include_soft_constraints: bool = False
    node_resource_utilization_thresholds: dict[str, Any] | None = None
    pods_having_too_many_restarts: dict[str, Any] | None = None
    pod_life_time: dict[str, Any] | None = None
    remove_duplicates: dict[str, Any] | None = None
    failed_pods: dict[str, Any] | None = None


class _Strategy(Arguments):
    enabled: bool = False
    weight: int = 0
    params: _Params | None = None


def translate(root: Item, catalog: Catalog, problems: ProblemCollector, *, from_chart: bool) -> Item:
    schema = _schema(catalog)
    check = SchemaCheck(schema, catalog, problems)
    check.apply(root)
    strategies = root.get("strategies") or root.derive({})
    message = "v1alpha1 is obsolete; `descheduler convert` rewrites it as v1alpha2"
    if from_chart:
        message += ". The chart's own default strategies are not seen here"
    problems.warn(root.get("apiVersion") or strategies, message)
    profiles = []
    for name, strategy in strategies.entries.items():
        if strategy.value is None or (strategy in check.faulty and not strategy.get("params")):
            continue
        if strategy.value_at("enabled"):
            profiles.append(_profile(root, strategy, catalog[name], problems))
            continue
        if strategy.get("enabled") is None and strategy not in check.faulty:
            cause = "the Helm chart decides whether it runs" if from_chart else "it does not run"
            problems.warn(strategy, f'{name} has no "enabled", so {cause}', unrunnable=from_chart)
        args = _args(strategy, catalog[name], ProblemCollector())
        SchemaCheck(schema_of(catalog[name].arguments), catalog, problems).apply(args, complete=False)
    settings = {key: root.get(key) for key in _SETTINGS}
    return root.derive({"apiVersion": API_VERSION, "kind": KIND, **settings, "profiles": profiles})


def _schema(catalog: Catalog) -> Schema:
    strategy = schema_of(_Strategy) | {"type": ["object", "null"]}
    names = [name for name, spec in catalog.items() if spec.built_in and name not in _NOT_STRATEGIES]
    body: Schema = {key: {} for key in _SETTINGS}
    body |= {key: {"type": ["boolean", "null"]} for key in EVICTOR_SWITCHES}
    body["strategies"] = strategy | {"properties": dict.fromkeys(names, strategy)}
    return document_schema(KIND, [V1ALPHA1], body)


def _profile(root: Item, strategy: Item, spec: PluginSpec, problems: ProblemCollector) -> Item:
    evictor: dict[str, Any] = {key: root.get(key) for key in EVICTOR_SWITCHES}
    if spec.name != "PodLifeTime":
        evictor["nodeFit"] = strategy.get("params", "nodeFit")
    value, name = (strategy.get("params", key) for key in _EVICTOR_PARAMS[1:])
    if name and name.value == "":
        name = None
    if value or name:
        evictor["priorityThreshold"] = {"value": value, "name": name}
    config = [{"name": DEFAULT_EVICTOR, "args": evictor}, {"name": spec.name, "args": _args(strategy, spec, problems)}]
    plugins = {spec.points[0]: {"enabled": [spec.name]}}
    return strategy.derive({"name": f"strategy-{spec.name}-profile", "pluginConfig": config, "plugins": plugins})


def _args(strategy: Item, spec: PluginSpec, problems: ProblemCollector) -> Item:
    params = strategy.get("params") or strategy.derive({})
    # The anti-affinity plugin's argument of this name is ours. In v1alpha1 it has always had no effect there.
    accepted = set(spec.arguments.__struct_encode_fields__) - {"includeSoftConstraints"}
    args: dict[str, Any] = {}
    for key, item in params.entries.items():
        target = key if key in accepted else _RENAMED.get(key)
        if item.value is None or key in _EVICTOR_PARAMS:
            continue
        if key == _BLOCKS.get(spec.name):
            args |= item.entries
        elif target not in accepted:
            problems.warn(item, f'{spec.name} does not use "{key}", so it has no effect')
        elif target != "constraints":
            args[target] = item
        elif item.value:
            args[target] = item.derive(["DoNotSchedule", "ScheduleAnyway"])
    if spec.name == "PodLifeTime" and (phases := args.pop("podStatusPhases", None)):
        if "states" in args:
            problems.error(phases, '"podStatusPhases" is the old spelling of "states"; keep one')
        args.setdefault("states", phases)
    return params.derive(args)
