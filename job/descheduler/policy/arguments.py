"""The base of everything that a policy declares, and the argument types that plugins share."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby
from operator import attrgetter
from typing import Annotated, Literal, NamedTuple, dataclass_transform

import msgspec
from msgspec import Meta

from descheduler.cluster.pod import Pod
from descheduler.cluster.records import Labels
from descheduler.cluster.selectors import LABEL_KEY, LABEL_VALUE, LabelSelector, Requirement
from descheduler.policy import duration
from descheduler.policy.reading.tree import Path


def matching(pattern: str, expected: str) -> Meta:
    """A pattern, with the words that an error uses for it."""
    return Meta(pattern=pattern, extra_json_schema={"patternErrorMessage": expected})


def about(description: str) -> Meta:
    return Meta(description=description)


Count = Annotated[int, Meta(ge=0)]
Share = Annotated[str, matching(r"^(?:100|[0-9]{1,2})%$", "a whole number, or a share such as 25%")]
Text = Annotated[str, Meta(min_length=1)]
Duration = Annotated[str, matching(duration.PATTERN, duration.EXPECTED)]
NamespacePattern = Annotated[
    str, matching(r"^(?:[a-z0-9][-a-z0-9.]*\*?|\*)$", "a namespace's name in lower case, or its start and a *")
]
MetricsSource = Literal["KubernetesMetrics", "Prometheus"]


class Finding(NamedTuple):
    """A fault that a schema can't express. `path` leads from the checked arguments to its place."""

    path: Path
    message: str
    severity: Literal["error", "warning", "missing", "unrunnable"] = "error"
    """`missing` is an error unless a Helm chart may supply the value. `unrunnable` stops only a cycle."""


@dataclass_transform(frozen_default=True, field_specifiers=(msgspec.field,))
class Arguments(msgspec.Struct, frozen=True, forbid_unknown_fields=True, rename="camel"):
    """Declares arguments once: their JSON Schema is generated from the fields."""

    def check(self) -> Iterator[Finding]:
        """Further rules. Those of nested `Arguments` are applied too."""
        return iter(())

    def metrics_source(self) -> MetricsSource | None:
        """The `metricsProviders` entry that these arguments rely on."""
        return None

    def waiting_times(self) -> Iterator[float]:
        """For how many seconds a pod may have to stay as it is before these arguments let it go."""
        return iter(())


def not_both(first: str, second: str, both: object) -> Iterator[Finding]:
    if both:
        yield Finding((second,), f'"{first}" and "{second}" can\'t both be set; keep one')


class Namespaces(Arguments):
    """Namespaces by name. A trailing * matches any ending."""

    include: tuple[NamespacePattern, ...] = ()
    exclude: tuple[NamespacePattern, ...] = ()

    def check(self) -> Iterator[Finding]:
        return not_both("include", "exclude", self.include and self.exclude)

    def admits(self, namespace: str) -> bool:
        listed = any(
            namespace.startswith(pattern[:-1]) if pattern.endswith("*") else namespace == pattern
            for pattern in self.include or self.exclude
        )
        return listed if self.include else not listed


class Expression(Arguments):
    key: str
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"]
    values: tuple[str, ...] = ()

    def check(self) -> Iterator[Finding]:
        yield from _label_faults(("key",), self.key, ())
        yield from _label_faults(("values",), None, self.values)
        if bool(self.values) != (self.operator in ("In", "NotIn")):
            yield Finding(("values",), f"{self.operator} {'takes no' if self.values else 'needs'} values")


class Selector(Arguments):
    """A Kubernetes label selector. An empty one matches everything."""

    match_labels: dict[str, str] = msgspec.field(default_factory=dict)
    match_expressions: tuple[Expression, ...] = ()

    def check(self) -> Iterator[Finding]:
        for key, value in self.match_labels.items():
            yield from _label_faults(("matchLabels", key), key, (value,))

    def compiled(self) -> LabelSelector:
        expressions = tuple(Requirement(each.key, each.operator, each.values) for each in self.match_expressions)
        return LabelSelector(Labels(self.match_labels), expressions)


def _label_faults(path: Path, key: str | None, values: tuple[str, ...]) -> Iterator[Finding]:
    if key is not None and not LABEL_KEY.fullmatch(key):
        yield Finding(path, f'"{key}" is not a label key')
    for value in values:
        if not LABEL_VALUE.fullmatch(value):
            yield Finding(path, f'"{value}" is not a label value')


class Scope:
    """The pods that a plugin's own `namespaces` and `labelSelector` let it evict."""

    def __init__(self, namespaces: Namespaces | None = None, selector: Selector | None = None) -> None:
        self._namespaces = namespaces or Namespaces()
        self._selector = (selector or Selector()).compiled()
        self._admitted: dict[str, bool] = {}
        self.unlimited = self._selector.empty and self._namespaces == Namespaces()

    @property
    def named_namespaces(self) -> list[str] | None:
        """The only namespaces in scope, in order, if they are all listed by their whole names."""
        listed = self._namespaces.include
        return sorted(set(listed)) if listed and not any(name.endswith("*") for name in listed) else None

    def __contains__(self, pod: Pod) -> bool:
        admitted = self._admitted.get(pod.namespace)
        if admitted is None:
            admitted = self._admitted[pod.namespace] = self._namespaces.admits(pod.namespace)
        return admitted and self._selector.matches(pod.labels)

    def select(self, pods: Iterable[Pod]) -> list[Pod]:
        """Those in scope, of pods that are in order of namespace."""
        selected: list[Pod] = []
        for namespace, neighbours in groupby(pods, attrgetter("namespace")):
            if self._namespaces.admits(namespace):
                selected += neighbours
        return selected if self._selector.empty else [pod for pod in selected if self._selector.matches(pod.labels)]

    def why_outside(self, pod: Pod) -> str:
        if self._namespaces.admits(pod.namespace):
            return "its labels don't match the plugin's labelSelector"
        return f"the plugin's namespaces leave out {pod.namespace}"


class ScopedArguments(Arguments, kw_only=True):
    """The base for a plugin that takes `namespaces` and `labelSelector`."""

    namespaces: Namespaces | None = None
    label_selector: Selector | None = None


Point = Literal["deschedule", "balance", "filter", "preEvictionFilter"]


@dataclass(frozen=True)
class PluginSpec:
    """What checking a policy needs to know of a plugin."""

    name: str
    arguments: type[Arguments]
    points: tuple[Point, ...]
    summary: str
    built_in: bool
