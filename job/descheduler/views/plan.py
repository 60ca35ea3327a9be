"""A report as text: the verdict, what it means for each workload, and then the reasons."""

from collections.abc import Sequence

from descheduler.paper.outlook import Outlook
from descheduler.report.decisions import Decision
from descheduler.report.impact import Impact
from descheduler.report.report import Report
from descheduler.views import bars
from descheduler.views.page import Page, Tone
from descheduler.views.rows import grouped, idle_rows, outcome_words, why_words
from descheduler.views.summary import circumstances, outage, summary, went
from descheduler.wording import plural, some_of

MOST_ROWS = 25


def plan_page(report: Report, outlook: Outlook | None = None, *, every_pod: bool = False) -> Page:
    page, (verdict, *rest) = Page(), summary(report)
    page.add(verdict, tone="heading")
    add_outage(page, report.impacts)
    add_freed_nodes(page, outlook)
    for line in [*rest, *circumstances(report)]:
        page.add(line, tone="danger" if line.startswith("Failed") else "plain")
    add_impacts(page, report.impacts, every_one=every_pod)
    add_decisions(page, f"{went(report)}:", [each for each in report.decisions if each.goes], every_pod=every_pod)
    add_decisions(page, "Not evicted:", [each for each in report.decisions if not each.goes], every_pod=every_pod)
    _add_notes(page, "Light nodes that stay:", list(report.node_notes.items()), every_pod)
    _add_notes(page, "Nothing to do:", idle_rows(report), every_pod)
    if outlook:
        bars.add_charts(page, bars.charts_of([report]), outlook)
    return page


def add_outage(page: Page, impacts: list[Impact]) -> None:
    if text := outage(impacts):
        page.add(text, tone="danger")


def add_freed_nodes(page: Page, outlook: Outlook | None) -> None:
    if outlook and outlook.freed:
        page.add(f"{plural(len(outlook.freed), 'node')} freed: {some_of(outlook.freed, 5)}.", tone="good")


def add_impacts(page: Page, impacts: list[Impact], *, every_one: bool, column: str = "REPLICAS GOING") -> None:
    shown = impacts if every_one else impacts[:MOST_ROWS]
    if not shown:
        return
    rows = [
        [str(each.workload), going_words(each), fewest_words(each) + (" GOES DOWN" if each.goes_down else "")]
        for each in shown
    ]
    tones: list[Tone] = ["heading", *("danger" if each.goes_down else "plain" for each in shown)]
    page.gap()
    page.table([["WORKLOAD", column, "FEWEST READY"], *rows], 0, tones)
    add_rest(page, len(impacts) - len(shown), "workload")


def going_words(impact: Impact) -> str:
    finished = len(impact.moves) - impact.going
    replicas = f"{impact.going:,} of {impact.replicas:,}" if impact.going or not finished else ""
    return ", ".join(filter(None, (replicas, f"{finished:,} finished" if finished else "")))


def fewest_words(impact: Impact) -> str:
    """A workload that had no Ready pod to begin with is not taken down."""
    return f"{impact.fewest_ready:,}" if impact.fewest_ready or impact.goes_down else "0, as before"


def add_decisions(
    page: Page, title: str, decisions: Sequence[Decision], *, every_pod: bool, tone: Tone = "plain"
) -> None:
    if not decisions:
        return
    page.heading(title)
    groups = grouped(decisions)
    for group in groups if every_pod else groups[:MOST_ROWS]:
        if every_pod:
            for each in group.decisions:
                wave = f", wave {each.move.wave}" if each.replacement else ""
                page.add(f"{each.pod} on {each.pod.node}{wave}", 2, tone)
                page.add("; ".join(filter(None, (why_words(each), outcome_words(each)))), 4)
        else:
            count = f"{plural(len(group.decisions), 'pod')}: " if len(group.decisions) > 1 else ""
            page.add(f"{group.subject}: {count}{group.names}", 2, tone)
            page.add(group.why, 4, "plain" if group.decisions[0].goes else "caution")
            if group.decisions[0].goes and group.outcome:
                page.add(group.outcome, 4, "quiet")
    add_rest(page, 0 if every_pod else sum(len(group.decisions) for group in groups[MOST_ROWS:]), "pod")


def add_rest(page: Page, count: int, noun: str) -> None:
    if count:
        page.add(f"... and {plural(count, f'more {noun}')}; --all-pods lists every one", 2, "quiet")


def _add_notes(page: Page, title: str, notes: Sequence[tuple[str, str]], every_one: bool) -> None:
    if notes:
        page.heading(title)
        for subject, why in notes if every_one else notes[:MOST_ROWS]:
            page.add(f"{subject}: {why}", 2)
        add_rest(page, 0 if every_one else max(0, len(notes) - MOST_ROWS), "line")
