"""What is wrong with a policy, and how that is said."""

import gzip
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from descheduler.errors import InputError
from descheduler.policy.duration import parse_duration
from descheduler.views.problems import as_text
from schemas.generate import derived_files
from tests.support import builders as b
from tests.support.paper import checked

POLICY = """\
apiVersion: descheduler/v1alpha2
kind: DeschedulerPolicy
maxNoOfPodsToEvictTotal: 10 # caf\u00e9
profiles:
  - name: default
    pluginConfig:
      - name: LowNodeUtilization
        args:
          useDeviationThresholds: true
          thresholds: {cpu: 20}
          targetThresholds: {cpu: 20}
    plugins:
      balance:
        enabled: [LowNodeUtilization]
"""


def problems(source):
    return [(p.severity, p.span.line, p.span.column, p.message) for p in checked(source).checked.problems]


def test_the_published_schemas_are_those_of_the_typed_arguments():
    assert [path.name for path, text in derived_files() if path.read_text() != text] == [], "run `make schemas`"


def test_an_error_shows_its_place_field_cause_and_fix():
    file = checked(POLICY.replace(" thresholds", " treshold")).checked
    assert [as_text(file, problem) for problem in file.problems] == [
        "policy.yaml:10:11: error: profiles[0].pluginConfig[0].args.treshold: "
        'unknown key "treshold" in LowNodeUtilization args; did you mean "thresholds"?\n'
        "   10 |           treshold: {cpu: 20}\n"
        "      |           ^^^^^^^^"
    ]


def test_every_problem_is_reported_at_once():
    text = (
        POLICY.replace("Total: 10", "Totl: 10")
        .replace("s: true", "s: maybe")
        .replace("s: {cpu: 20}", "s: {cpu: 30}", 1)
    )
    text = text.replace("[LowNodeUtilization]", "[LowNodeUtilization, RemoveDupes]") + "nodeSelector: a in b\n"
    assert [line for _, line, _, _ in problems(text)] == [3, 9, 10, 14, 15]


@pytest.mark.parametrize(
    ("old", "new", "line", "words"),
    [
        (" thresholds: {cpu: 20}", ' thresholds: {cpu: "20%"}', 10, "write 20, without the percent sign"),
        (" thresholds: {cpu: 20}", " thresholds: {cpu: 120}", 10, "must be at most 100"),
        (" thresholds: {cpu: 20}", " thresholds: {cpu: .nan}", 10, "expected a number"),
        ("Total: 10", 'Total: "10"', 3, "write 10, without quotes"),
        ("Total: 10", "Total: -1", 3, "must be at least 0"),
        ("Total: 10", "Total: true", 3, "expected a whole number"),
        ("Total: 10", "Total: {{ .Values.limit }}", 3, "unexpanded {{ }} template"),
        ("Total: 10", "Total: 10\nmaxNoOfPodsToEvictTotal: 20", 4, "already set at line 3"),
        ("maxNoOfPodsToEvictTotal: 10", "nodeFit: true", 3, "it belongs in DefaultEvictor args"),
        ("s: true", 's: "yes"', 9, "remove the quotes"),
        ("useDeviationThresholds: true", "bogus:", 9, 'unknown key "bogus"'),
        ("profiles", "Profiles", 4, 'case-sensitive: did you mean "profiles"'),
        ("kind", "Kind", 2, "case-sensitive"),
        ("v1alpha2", "v1alpha3", 1, 'did you mean "descheduler/v1alpha2"'),
        ("    plugins", "\tplugins", 12, "does not allow a tab"),
        ("apiVersion: ", "apiVersion:\xa0", 1, "non-breaking space"),
        ("[LowNodeUtilization]", "LowNodeUtilization", 14, "write [LowNodeUtilization]"),
        ("balance", "deschedule", 14, 'enable it under "balance"'),
        ("[LowNodeUtilization]", "[*low]", 14, "names no finished anchor"),
    ],
)
def test_one_mistake_is_one_error(old, new, line, words):
    ((severity, found_line, _, message),) = problems(POLICY.replace(old, new))
    assert (severity, found_line) == ("error", line)
    assert words in message


LOW = {"thresholds": {"cpu": 20}, "targetThresholds": {"cpu": 50}}
KUBERNETES = {"source": "KubernetesMetrics"}
QUERY = {"source": "Prometheus", "prometheus": {"query": "up"}}


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"PodLifeTime": {}}, "needs one of"),
        ({"PodLifeTime": {"conditions": [{}]}}, "at least one of type"),
        ({"PodLifeTime": {"states": ["running"]}}, 'did you mean "Running"'),
        ({"PodLifeTime": {"exitCodes": [1], "ownerKinds": {"include": ["a"], "exclude": ["b"]}}}, "both"),
        ({"RemovePodsHavingTooManyRestarts": None}, 'needs "podRestartThreshold"'),
        ({"RemovePodsHavingTooManyRestarts": {"podRestartThreshold": 0}}, "at least 1"),
        ({"RemovePodsViolatingNodeAffinity": {"nodeAffinityType": []}}, "must not be empty"),
        ({"RemovePodsViolatingNodeTaints": {"excludedTaints": ["a"], "includedTaints": ["b"]}}, "both"),
        ({"RemoveDuplicates": {"namespaces": {"include": ["a"], "exclude": ["b"]}}}, "both"),
        ({"RemoveDuplicates": {"namespaces": {"exclude": ["*-system"]}}}, "its start and a *"),
        ({"RemoveDuplicates": {"namespaces": {"include": [None]}}}, "it is empty"),
        (
            {"RemoveFailedPods": {"labelSelector": {"matchExpressions": [{"key": "a", "operator": "In"}]}}},
            "needs values",
        ),
        ({"LowNodeUtilization": LOW | {"thresholds": {"cpu": 60}}}, "above its target"),
        ({"LowNodeUtilization": LOW | {"thresholds": {"cpu": 1, "pods": 1}}}, "same keys"),
        (
            {"LowNodeUtilization": LOW | {"metricsUtilization": KUBERNETES}},
            "no entry of the top-level metricsProviders",
        ),
        ({"LowNodeUtilization": LOW | {"metricsUtilization": QUERY}}, 'the only key is "MetricResource"'),
        ({"HighNodeUtilization": {"thresholds": {}}}, "at least one resource"),
        ({"DefaultEvictor": {"minPodAge": "2d"}}, "no unit for days"),
        ({"DefaultEvictor": {"priorityThreshold": {"value": 1, "name": "a"}}}, "both"),
        ({"DefaultEvictor": {"ignorePvcPods": True, "podProtections": {"extraEnabled": ["PodsWithoutPDB"]}}}, "beside"),
        ({"DefaultEvictor": {"podProtections": {"extraEnabled": ["PodsWithPVC"] * 2}}}, "listed twice"),
        ({"metricsProviders": [KUBERNETES] * 2}, "listed twice"),
        ({"metricsProviders": [KUBERNETES], "metricsCollector": {"enabled": True}}, "old spelling"),
        ({"metricsProviders": [{"source": "Prometheus"}]}, "prometheus.url"),
        ({"metricsProviders": [{"source": "Prometheus", "prometheus": {"url": "https://a:b@c"}}]}, "credentials"),
        ({"maxNoOfPodsToEvictPerWorkload": "150%"}, "a share such as 25%"),
    ],
)
def test_errors(keywords, words):
    assert any(severity == "error" and words in message for severity, _, _, message in problems(b.policy(**keywords)))


def with_profile(**changes):
    return b.policy(b.profile(RemoveDuplicates={}) | changes)


ENABLED = {"balance": {"enabled": ["RemoveDuplicates"]}}


@pytest.mark.parametrize(
    ("policy", "words"),
    [
        (b.policy(), "enables no plugin"),
        (with_profile(pluginConfig=[{"name": "RemoveFailedPods"}]), "configured but not enabled"),
        (with_profile(pluginConfig=[{"name": "RemoveDuplicates"}] * 2), "configured twice"),
        (with_profile(plugins=ENABLED | {"filter": {"disabled": ["DefaultEvictor"]}}), "has no effect"),
        (with_profile(plugins=ENABLED | {"evict": {"enabled": ["DefaultEvictor"]}}), "no extension point"),
        (
            b.restart_policy(DefaultEvictor={"evictSystemCriticalPods": True, "priorityThreshold": {"value": 1}}),
            "no effect",
        ),
        (b.policy(LowNodeUtilization=LOW, HighNodeUtilization={"thresholds": {"cpu": 1}}), "both enabled"),
        (b.policy(HighNodeUtilization={"thresholds": {"mem": 1}}), 'did you mean "memory"'),
    ],
)
def test_warnings(policy, words):
    ((severity, _, _, message),) = problems(policy)
    assert severity == "warning"
    assert words in message


CLEAN = checked(POLICY).runnable()
ANCHORED = POLICY.replace("targetThresholds: {cpu: 20}", "targetThresholds: {<<: *low}").replace(
    "s: {cpu", "s: &low {cpu"
)


@pytest.mark.parametrize(
    "saved",
    [
        POLICY.encode("utf-8-sig"),
        POLICY.replace("\n", "\r\n").encode("utf-16"),
        POLICY.encode("utf-16-be"),
        POLICY.encode("cp1252"),
        gzip.compress(POLICY.encode()),
        json.dumps(CLEAN.data, indent="\t"),
        f"---\n---\n# nothing\n---\nkind: Service\n---\n{POLICY}...\n",
        ANCHORED,
        POLICY.replace("true", "yes").replace("10", "012"),
        POLICY.replace("10", "10.0") + "metadata: {name: a}\nx-notes: [b]\nstrategies:\nnodeSelector:\n",
    ],
)
def test_files_as_people_save_them(saved):
    file = checked(saved)
    assert (file.runnable().settings, file.runnable().profiles, file.checked.problems) == (
        CLEAN.settings,
        CLEAN.profiles,
        [],
    )


def test_no_stays_a_string_where_one_is_expected():
    assert checked(POLICY.replace("name: default", "name: no")).runnable().profiles[0].name == "no"


def test_the_limits_on_nesting_aliases_and_size():
    laughs = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12))
    tower = "a0: &a0 []\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(99))
    assert "aliases expand to more than" in problems(laughs)[0][3]
    assert "nested deeper" in problems("[" * 100_000)[0][3]
    assert "nested deeper" in problems(tower)[0][3]
    with pytest.raises(InputError, match="larger than the limit of 2 MiB"):
        checked(gzip.compress(b" " * (3 << 20)))


@given(st.integers(0, len(POLICY)), st.integers(0, 12), st.text(" \n\t:-[]{}#&*!|>'\"%a1,?", max_size=4))
def test_a_damaged_policy_runs_or_has_a_located_error(at, removed, inserted):
    try:
        assert checked(POLICY[:at] + inserted + POLICY[at + removed :]).runnable().settings
    except InputError as error:
        assert str(error).startswith("policy.yaml:")


@pytest.mark.parametrize(("text", "seconds"), [("0", 0), ("90s", 90), ("1h30m", 5400), ("1.5h", 5400), ("500ms", 0.5)])
def test_durations(text, seconds):
    assert parse_duration(text) == seconds
