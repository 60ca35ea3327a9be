"""From a file to checked policies: every problem is found in one pass."""

import hashlib
import re
from dataclasses import dataclass, replace

from descheduler.errors import InputError
from descheduler.files import MIB, STDIN, as_utf8, read_bytes
from descheduler.policy.checking.advice import advice_on
from descheduler.policy.checking.rules import Rules
from descheduler.policy.checking.schema import Catalog, policy_schema, published
from descheduler.policy.checking.schema_check import SchemaCheck
from descheduler.policy.dialects import openshift, v1alpha1
from descheduler.policy.dialects.openshift_spec import OperatorSpec
from descheduler.policy.loaded import Policy
from descheduler.policy.model import API_VERSION, KIND
from descheduler.policy.reading.chart_values import with_chart_defaults
from descheduler.policy.reading.problems import CheckedFile, PolicyError, Problem, ProblemCollector
from descheduler.policy.reading.tree import Item, Span
from descheduler.policy.reading.wrappers import Found, find_policies
from descheduler.policy.reading.yaml_reader import TEMPLATE_MESSAGE, YamlError, span_at

MAX_POLICY_BYTES = 2 * MIB
NO_POLICY = (
    "no policy here: expected a DeschedulerPolicy or a KubeDescheduler, or a ConfigMap, Helm values, "
    "Flux HelmRelease or Argo CD Application that holds one"
)
_TEMPLATE = re.compile(r"\{\{.*\}\}")


@dataclass
class PolicyFile:
    checked: CheckedFile
    sha256: str
    policies: list[Policy]
    """Those without errors."""
    found: list[Span]
    """Where each policy starts, with errors or without."""

    def runnable(self) -> Policy:
        """The file's one policy. Raises PolicyError unless a cycle can run on it."""
        problems = [replace(p, severity="error") if p.unrunnable else p for p in self.checked.problems]
        if not self.found and self.checked.valid:
            problems.append(Problem("error", Span(1, 1), "", NO_POLICY))
        for span in self.found[1:]:
            message = f"a second policy, after the one at line {self.found[0].line}; keep one in the file"
            problems.append(Problem("error", span, "", message))
        checked = replace(self.checked, problems=problems)
        if not checked.valid:
            raise PolicyError(checked)
        return self.policies[0]


def read_policy_file(
    path: str, catalog: Catalog, prometheus_url: str | None = None, chart_values: str | None = None
) -> PolicyFile:
    """Raises InputError if it can't be read at all."""
    data = read_bytes(path, "policy", MAX_POLICY_BYTES)
    return check_policy_file(data, "<stdin>" if path == STDIN else path, catalog, prometheus_url, chart_values)


def _chart_defaults(path: str) -> Found:
    try:
        found = find_policies(
            policy_text(read_bytes(path, "chart's values", MAX_POLICY_BYTES), path), ProblemCollector()
        )
    except YamlError as error:
        raise InputError(f"{path}:{error.span.line}:{error.span.column}: {error}") from error
    if not found or found[0].form != "helm":
        raise InputError(f'{path}: it has no "deschedulerPolicy"; give what `helm show values` prints for the chart')
    if not isinstance((item := found[0].item).value, dict | None):
        raise InputError(f'{path}:{item.place.line}:{item.place.column}: "deschedulerPolicy" must be a mapping')
    return found[0]


def check_policy_file(
    data: bytes, path: str, catalog: Catalog, prometheus_url: str | None = None, chart_values: str | None = None
) -> PolicyFile:
    text = policy_text(data, path)
    problems = ProblemCollector()
    try:
        found = find_policies(text, problems, are_values=bool(chart_values))
        if chart_values:
            chart = _chart_defaults(chart_values)
            found = [with_chart_defaults(each, chart) if each.form == "helm" else each for each in found]
    except YamlError as error:
        found = []
        problems.append(Problem("error", error.span, "", str(error)))
    policies = []
    for each in found:
        own = ProblemCollector()
        try:
            policy = _check(each, catalog, own, prometheus_url)
        except YamlError as error:
            policy = None
            own.append(Problem("error", error.span, "", str(error)))
        problems += own
        if policy and not own.errors:
            policies.append(policy)
    ordered = sorted(dict.fromkeys(problems), key=lambda problem: problem.span)
    advice = [problem for problem in ordered if problem.severity == "advice"]
    checked = CheckedFile(
        path, text.split("\n"), [problem for problem in ordered if problem.severity != "advice"], advice
    )
    return PolicyFile(checked, hashlib.sha256(data).hexdigest(), policies, [each.item.place for each in found])


def policy_text(data: bytes, path: str, *, lenient: bool = False) -> str:
    """The text with Unix line ends."""
    content = as_utf8(data, path, MAX_POLICY_BYTES)
    try:
        text = content.decode()
    except UnicodeDecodeError as error:
        # Older Windows editors save in a code page. That is harmless where it touches only comments.
        text = content.decode(errors="replace")
        if not lenient and (stray := re.search("^[^#\n]*\ufffd", text, re.MULTILINE)):
            line, column, _ = span_at(text, stray.end() - 1)
            raise InputError(f"{path}:{line}:{column}: not UTF-8 text; save the file as UTF-8") from error
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _check(found: Found, catalog: Catalog, problems: ProblemCollector, prometheus_url: str | None) -> Policy | None:
    root, helm = found.item, found.form == "helm" and not found.complete
    root.name_fields()
    for item in (*found.ancestors, *root.walk()):
        if item.repeats:
            problems.error(item, f"this key is already set at line {item.repeats.line}; keep one", item.key_span)
    if _has_templates(found, problems):
        return None
    if found.form == "helm":
        root = _with_header(found, problems)
    operator = None
    old = root.value_at("apiVersion") == v1alpha1.V1ALPHA1
    if found.form == "operator":
        check = SchemaCheck(published("kubedescheduler"), catalog, problems)
        check.apply(root)
        spec = root.get("spec")
        operator = Rules(catalog, problems, check.faulty, from_chart=False).typed(spec, OperatorSpec) if spec else None
        if spec is None or operator is None or problems.errors:
            return None
        root = openshift.translate(spec, operator, catalog, problems, prometheus_url)
    elif old:
        root = v1alpha1.translate(root, catalog, problems, from_chart=helm)
    check = SchemaCheck(policy_schema(catalog), catalog, problems, from_chart=helm and old)
    check.apply(root)
    settings, profiles = Rules(catalog, problems, check.faulty, from_chart=helm and old).policy(root)
    if settings is None:
        return None
    for place, text in (
        advice_on(root, settings, profiles)
        if not (problems.errors or any(each.unrunnable for each in problems))
        else ()
    ):
        problems.advise(place, text)
    return Policy(
        settings,
        profiles,
        root.plain(),
        found,
        translated=old or found.complete or operator is not None,
        operator=operator,
    )


def _has_templates(found: Found, problems: ProblemCollector) -> bool:
    own = [item for key, item in found.item.entries.items() if key != "metadata" and not key.startswith("x-")]
    texts = [item for top in own for item in top.walk() if isinstance(item.value, str)]
    templates = [item for item in texts if _TEMPLATE.search(item.value)]
    for item in templates:
        problems.error(item, TEMPLATE_MESSAGE)
    return bool(templates)


def _with_header(found: Found, problems: ProblemCollector) -> Item:
    """Helm values leave `apiVersion` and `kind` to the chart."""
    values = found.item
    if not isinstance(values.value, dict | None):
        return values
    has_profiles, has_strategies = (values.get(key) is not None for key in ("profiles", "strategies"))
    if not (has_profiles or has_strategies or found.complete):
        message = (
            "these Helm values have no profiles; the chart supplies them, so they can't be run without --chart-values"
        )
        problems.warn(values, message, unrunnable=True)
    old_keys_only = has_strategies or not values.entries.keys().isdisjoint(v1alpha1.EVICTOR_SWITCHES)
    implied = v1alpha1.V1ALPHA1 if old_keys_only and not has_profiles else API_VERSION
    if found.helm_version:
        found.helm_version.field = "deschedulerPolicyAPIVersion"
    return values.derive({"apiVersion": found.helm_version or implied, "kind": KIND, **values.entries})
