"""A plan, a diff or a simulation as one page that works offline. The template escapes all text."""

import base64
import hashlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from importlib.resources import files
from typing import Any, NamedTuple

from descheduler.paper.outlook import Outlook
from descheduler.paper.simulation import Simulation
from descheduler.plugins.interface.cycle import UsageChart
from descheduler.report.decisions import Decision
from descheduler.report.impact import Impact
from descheduler.report.report import Report
from descheduler.views import bars
from descheduler.views import simulation as simulation_words
from descheduler.views.diff import Diff
from descheduler.views.plan import fewest_words, going_words
from descheduler.views.rows import idle_rows, outcome_words, why_words
from descheduler.views.summary import circumstances, outage, summary, troubles, went
from descheduler.wording import percent, plural, printable, some_of

# The page stays under 5 MB, whatever the cluster.
_MOST_BYTES = 4_800_000
_LONGEST_TEXT = 400


class _Row(NamedTuple):
    workload: str
    pod: str
    node: str
    when: str
    why: str
    outcome: str


def plan(report: Report, outlook: Outlook | None) -> str:
    verdict, *details = summary(report)
    sections = {went(report): _rows(report, going=True), "Not evicted": _rows(report, going=False)}
    return _page(
        f"Plan for {report.source}",
        verdict,
        [*details, *circumstances(report)],
        [report],
        report.impacts,
        outlook,
        sections,
    )


def diff(difference: Diff, outlook: Outlook | None) -> str:
    new = difference.new
    sections = {
        section.title: [
            _row(change.decision, f"wave {change.decision.move.wave}")._replace(why=change.words)
            for change in section.changes
        ]
        for section in difference.sections
    }
    changed = {change.decision for section in difference.sections for change in section.changes}
    sections["Evicted by both policies"] = [
        _row(each, f"wave {each.move.wave}") for each in new.decisions if each.goes and each not in changed
    ]
    details = [*troubles(new), *circumstances(new)]
    more = {"policy_changes": difference.policy_changes, "alarming": difference.loosened > 0}
    return _page(
        f"Policy change in {new.source}", difference.summary(), details, [new], new.impacts, outlook, sections, **more
    )


def simulation(result: Simulation) -> str:
    moves = [
        _row(each, f"cycle {number}, wave {each.move.wave}")
        for number, report in enumerate(result.reports, 1)
        for each in report.decisions
        if each.goes
    ]
    sections = {"Moves": moves, "Still not evicted at the end": _rows(result.reports[-1], going=False)}
    restless = [
        (str(workload), simulation_words.restless_words(plugins)) for workload, plugins in result.restless.items()
    ]
    title, details = f"Simulation of {result.reports[0].source}", simulation_words.details(result)
    more = {"restless": restless, "alarming": not result.settles}
    return _page(
        title,
        simulation_words.verdict(result),
        details,
        result.reports,
        result.impacts,
        result.outlook,
        sections,
        **more,
    )


def _page(
    title: str,
    verdict: str,
    details: list[str],
    reports: Sequence[Report],
    impacts: list[Impact],
    outlook: Outlook | None,
    sections: dict[str, list[_Row]],
    **more: Any,
) -> str:
    from jinja2 import Environment

    folder = files("descheduler.views") / "page_files"
    script = (folder / "filter.js").read_text(encoding="utf-8")
    environment = Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True, finalize=_as_text)
    template = environment.from_string((folder / "page.html").read_text(encoding="utf-8"))
    freed = outlook.freed if outlook else []
    context = {
        "title": title,
        "verdict": verdict,
        "outage": outage(impacts),
        "freed": f"{plural(len(freed), 'node')} freed: {some_of(freed, 5)}." if freed else None,
        "details": [*details, *(f"Warning: {text}" for text in reports[0].warnings[:10])],
        "impacts": [(each, going_words(each), fewest_words(each)) for each in impacts],
        "sections": {name: (len(rows), _by_workload(rows)) for name, rows in sections.items() if rows},
        "nodes": _nodes(reports, outlook) if outlook else None,
        "notes": {
            "Light nodes that stay": list(reports[-1].node_notes.items()),
            "Nothing to do": idle_rows(reports[0]),
        },
        "style": (folder / "page.css").read_text(encoding="utf-8"),
        "script": script,
        "script_hash": base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    }
    most = 20_000
    while len((page := template.render(context | more, most=most)).encode()) > _MOST_BYTES and most > 10:
        most = int(most * 0.9 * _MOST_BYTES / len(page.encode())) // 2 * 2
    return page


def _as_text(value: object) -> object:
    """Control characters, such as those that turn the direction of writing, are shown and not obeyed."""
    return printable(value)[:_LONGEST_TEXT] if isinstance(value, str) and not hasattr(value, "__html__") else value


def _row(decision: Decision, when: str) -> _Row:
    pod = decision.pod
    return _Row(str(decision.move.workload), pod.name, pod.node, when, why_words(decision), outcome_words(decision))


def _rows(report: Report, *, going: bool) -> list[_Row]:
    return [_row(each, f"wave {each.move.wave}" if going else "") for each in report.decisions if each.goes == going]


def _by_workload(rows: Iterable[_Row]) -> list[tuple[str, list[_Row]]]:
    groups: dict[str, list[_Row]] = defaultdict(list)
    for row in rows:
        groups[row.workload].append(row)
    return sorted(groups.items(), key=lambda group: (-len(group[1]), group[0]))


def _nodes(reports: Sequence[Report], outlook: Outlook) -> dict[str, Any]:
    """Drawn against the first utilization plugin's thresholds."""
    title, chart = next(iter(bars.charts_of(reports).items()), ("Requests", bars.requests_chart(outlook)))
    resources, freed = list(chart.low)[:3], set(outlook.freed)
    places: dict[tuple[str, str], list[dict[str, Any]]] = defaultdict(list)
    for name in chart.nodes:
        usage = [_rounded(outlook.usage(chart, name, resource)) for resource in resources]
        state = "freed" if name in freed else outlook.class_of(chart, name)
        places[outlook.place_of(name)].append(
            {"name": name, "usage": usage, "state": state, "changed": any(a != b for b, a in usage)}
        )
    return {
        "title": title,
        "count": len(chart.nodes),
        "resources": list(_legend(chart, resources)),
        "places": [
            (zone, pool, sorted(nodes, key=lambda node: not node["changed"]))
            for (zone, pool), nodes in sorted(places.items())
        ],
    }


def _legend(chart: UsageChart, resources: list[str]) -> Iterator[dict[str, Any]]:
    for resource in resources:
        lines = bars.thresholds_of(chart, resource)
        yield {
            "name": resource,
            "lines": [round(line, 1) for line in lines],
            "words": " and ".join(map(percent, lines)),
        }


def _rounded(usage: tuple[float, float | None]) -> tuple[int, int | None]:
    return round(usage[0]), None if usage[1] is None else round(usage[1])
