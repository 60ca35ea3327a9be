"""A plan, a diff or a simulation as Markdown that fits a pull-request comment."""

import re
from itertools import accumulate

from descheduler.paper.outlook import Outlook
from descheduler.paper.simulation import Simulation
from descheduler.report.decisions import Decision
from descheduler.report.impact import Impact
from descheduler.report.report import Report
from descheduler.views import bars
from descheduler.views import simulation as simulation_words
from descheduler.views.diff import Change, Diff, by_workload
from descheduler.views.page import Page
from descheduler.views.plan import fewest_words, going_words
from descheduler.views.rows import idle_rows, why_words
from descheduler.views.summary import circumstances, forecast_words, outage, summary, went
from descheduler.wording import plural, printable, some_of

# GitHub takes 65,536 characters. Five tables and the blocks stay below that together.
_TABLE_BYTES = 9_000
_BLOCK_BYTES = 4_500
_LONGEST_CELL = 400


def plan(report: Report, outlook: Outlook | None = None) -> str:
    def change(decision: Decision) -> Change:
        forecast = forecast_words(decision.forecast) if decision.goes else f"chosen by {decision.move.plugin}"
        return Change(decision, why_words(decision) + (f" ({forecast})" if forecast else ""), None, None)

    parts = [f"### Descheduler plan for {_code(report.source)}", *_outage(report.impacts)]
    parts += [_block([*summary(report), *_freed(outlook), *circumstances(report)]), *_impacts(report.impacts)]
    parts += _table(went(report), [change(decision) for decision in report.decisions if decision.goes])
    parts += _table("Not evicted", [change(decision) for decision in report.decisions if not decision.goes])
    parts += _folded("Warnings", report.warnings)
    parts += _folded("Light nodes that stay", [": ".join(row) for row in report.node_notes.items()])
    parts += _folded("Nothing to do", [": ".join(row) for row in idle_rows(report)])
    return "\n\n".join([*parts, *_charts([report], outlook)])


def diff(difference: Diff) -> str:
    new = difference.new
    parts = [
        f"### Descheduler policy change in {_code(new.source)}",
        f"**{difference.summary()}**",
        *_outage(new.impacts),
    ]
    parts += _impacts(difference.impacts)
    if changes := difference.policy_changes:
        rows = [f"| {'**Loosened**' if each.loosened else ''} | {each.area} | {_code(each.text)} |" for each in changes]
        parts += [
            "#### What the policy means now",
            _fitting("| | Area | Change |\n| --- | --- | --- |", rows, "change"),
        ]
    if difference.old.failures:
        parts += _folded("The old policy's plan is incomplete", summary(difference.old))
    parts.append(_block([*summary(new), *circumstances(new), *new.warnings]))
    for section in difference.sections:
        parts += _table(section.title, section.changes)
    return "\n\n".join(parts)


def simulation(result: Simulation) -> str:
    parts = [
        f"### Descheduler simulation of {_code(result.reports[0].source)}",
        f"**{simulation_words.verdict(result)}**",
    ]
    parts += [
        *_outage(result.impacts),
        _block([*_freed(result.outlook), *simulation_words.details(result)]),
        *_impacts(result.impacts),
    ]
    if rows := [
        f"| {_code(str(workload))} | {_code(', '.join(plugins))} |" for workload, plugins in result.restless.items()
    ]:
        parts += ["#### Keep moving", _fitting("| Workload | Moved by |\n| --- | --- |", rows, "workload")]
    return "\n\n".join([*parts, *_charts(result.reports, result.outlook)])


def _outage(impacts: list[Impact]) -> list[str]:
    text = outage(impacts)
    return [f"> [!CAUTION]\n> {_code(text)}"] if text else []


def _freed(outlook: Outlook | None) -> list[str]:
    return (
        [f"{plural(len(outlook.freed), 'node')} freed: {some_of(outlook.freed, 5)}."]
        if outlook and outlook.freed
        else []
    )


def _impacts(impacts: list[Impact]) -> list[str]:
    def row(impact: Impact) -> str:
        fewest = fewest_words(impact) + (" **GOES DOWN**" if impact.goes_down else "")
        return f"| {_code(str(impact.workload))} | {going_words(impact)} | {fewest} |"

    head = "| Workload | Replicas going | Fewest Ready |\n| --- | --- | --- |"
    return [_fitting(head, list(map(row, impacts)), "workload")] if impacts else []


def _charts(reports: list[Report], outlook: Outlook | None) -> list[str]:
    page = Page()
    if outlook:
        bars.add_charts(page, bars.charts_of(reports), outlook)
    return _folded("Node usage", page.plain().splitlines())


def _fitting(head: str, rows: list[str], noun: str) -> str:
    sizes = accumulate(len(row.encode()) + 1 for row in rows)
    shown = sum(size <= _TABLE_BYTES for size in sizes)
    rest = [f"\n... and {plural(len(rows) - shown, f'more {noun}')}; `-o json` lists all."] if shown < len(rows) else []
    return "\n".join([head, *rows[:shown], *rest])


def _table(title: str, changes: list[Change]) -> list[str]:
    rows = []
    for workload, members in by_workload(changes).items():
        names = some_of(each.decision.pod.name for each in members)
        rows.append(f"| {_code(workload)} | {len(members):,} | {_code(names)} | {_code(members[0].words)} |")
    head = "| Workload | Pods | Which | Why (the first pod) |\n| --- | ---: | --- | --- |"
    return [f"#### {title}: {plural(len(changes), 'pod')}", _fitting(head, rows, "workload")] if changes else []


def _folded(title: str, lines: list[str]) -> list[str]:
    return [f"<details><summary>{title}</summary>", _block(lines), "</details>"] if lines else []


def _block(lines: list[str]) -> str:
    whole = "\n".join(map(printable, lines))
    text = whole.encode()[:_BLOCK_BYTES].decode(errors="ignore")
    fence = _fence(text, 3)
    return f"{fence}text\n{text}{'' if text == whole else '...'}\n{fence}"


def _code(text: str) -> str:
    """In a code span nothing is markup, a link or a mention. Only the table's bar needs escaping."""
    text = printable(text)[:_LONGEST_CELL].replace("\\|", "\\ |").replace("|", "\\|")
    fence, padding = _fence(text, 1), " " if "`" in text else ""
    return f"{fence}{padding}{text}{padding}{fence}"


def _fence(text: str, shortest: int) -> str:
    return "`" * max([shortest, *(len(run) + 1 for run in re.findall("`+", text))])
