"""How two plans for one cluster differ."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from descheduler.report.decisions import Decision
from descheduler.report.impact import Impact
from descheduler.report.report import Report
from descheduler.views.page import Page
from descheduler.views.plan import MOST_ROWS, add_impacts, add_outage, add_rest
from descheduler.views.policy_changes import PolicyChange
from descheduler.views.summary import circumstances, troubles
from descheduler.wording import plural, some_of


class Change(NamedTuple):
    """`decision` is the eviction: the new one, or the old one if it is no longer made."""

    decision: Decision
    words: str
    old: Decision | None
    new: Decision | None


class Section(NamedTuple):
    key: str
    title: str
    sign: str
    changes: list[Change]


class Diff:
    def __init__(self, old: Report, new: Report, policy_changes: Sequence[PolicyChange] = ()) -> None:
        self.old, self.new, self.policy_changes = old, new, policy_changes
        before, after = ({each.pod.key: each for each in report.decisions if each.goes} for report in (old, new))
        refused = {each.pod.key: each for each in new.decisions if not each.goes}
        added = [Change(each, _why(each), None, each) for key, each in after.items() if key not in before]
        removed = [_no_longer(each, refused.get(key)) for key, each in before.items() if key not in after]
        changed = [
            Change(each, f"{_why(each)}; was {_why(before[key])}", before[key], each)
            for key, each in after.items()
            if key in before and _gist(before[key]) != _gist(each)
        ]
        self.sections = [
            Section("added", "Newly evicted", "+", added),
            Section("removed", "No longer evicted", "-", removed),
            Section("changed", "Evicted for another reason", "~", changed),
        ]
        self.unchanged = len(after) - len(added) - len(changed)

    @property
    def differs(self) -> bool:
        return any(section.changes for section in self.sections)

    @property
    def loosened(self) -> int:
        return sum(change.loosened for change in self.policy_changes)

    @property
    def impacts(self) -> list[Impact]:
        """Under the new policy, for the workloads that it treats otherwise, and for any that goes down."""
        touched = {str(change.decision.move.workload) for section in self.sections for change in section.changes}
        fewest_before = {str(impact.workload): impact.fewest_ready for impact in self.old.impacts}
        return [
            impact
            for impact in self.new.impacts
            if impact.is_an_outage
            or str(impact.workload) in touched
            or impact.fewest_ready != fewest_before.get(str(impact.workload))
        ]

    def summary(self) -> str:
        same = f"both policies evict the same {plural(self.unchanged, 'pod')}"
        counts = ", ".join(f"{len(section.changes):,} {section.title.lower()}" for section in self.sections)
        if not self.policy_changes:
            return f"{counts}, {self.unchanged:,} unchanged." if self.differs else f"No change: {same}."
        meaning = (
            f"The policy is LOOSENED in {plural(self.loosened, 'way')}."
            if self.loosened
            else f"The policy changes in {plural(len(self.policy_changes), 'way')}."
        )
        return f"{meaning} On this cluster, " + (
            f"{counts}, {self.unchanged:,} unchanged." if self.differs else f"as it is today, {same}."
        )

    def as_page(self, *, every_pod: bool = False) -> Page:
        page = Page()
        page.add(self.summary(), tone="danger" if self.loosened else "heading")
        add_outage(page, self.new.impacts)
        for line in [*troubles(self.new), *circumstances(self.new)]:
            page.add(line)
        add_impacts(page, self.impacts, every_one=every_pod)
        if self.policy_changes:
            page.heading("What the policy means now:")
        for each in self.policy_changes:
            page.add(
                f"{'LOOSENED ' if each.loosened else ''}{each.area}: {each.text}",
                2,
                "caution" if each.loosened else "plain",
            )
        for section in (section for section in self.sections if section.changes):
            page.heading(f"{section.title}:")
            groups = list(by_workload(section.changes).items())
            for workload, changes in groups if every_pod else groups[:MOST_ROWS]:
                page.add(f"{section.sign} {workload}: {some_of(change.decision.pod.name for change in changes)}", 2)
                for change in changes if every_pod else changes[:1]:
                    pod = change.decision.pod
                    page.add((f"{pod} on {pod.node}: " if every_pod else "") + change.words, 4)
            add_rest(page, 0 if every_pod else len(groups[MOST_ROWS:]), "workload")
        return page

    def as_json(self) -> dict[str, Any]:
        def row(change: Change) -> dict[str, Any]:
            old, new = (
                each and each.as_json(waves=report.in_waves)
                for each, report in ((change.old, self.old), (change.new, self.new))
            )
            return {
                "pod": str(change.decision.pod),
                "workload": str(change.decision.move.workload),
                "old": old,
                "new": new,
            }

        def side(report: Report) -> dict[str, Any]:
            return {key: value for key, value in report.as_json().items() if key in ("policy", "failures", "workloads")}

        changes = {section.key: [row(change) for change in section.changes] for section in self.sections}
        meaning = [change._asdict() for change in self.policy_changes]
        return {
            "old": side(self.old),
            "new": side(self.new),
            **changes,
            "unchanged": self.unchanged,
            "policyChanges": meaning,
        }


def by_workload(changes: Iterable[Change]) -> dict[str, list[Change]]:
    """The most affected first, so that a list cut short keeps what matters most."""
    groups: dict[str, list[Change]] = defaultdict(list)
    for change in changes:
        groups[str(change.decision.move.workload)].append(change)
    return dict(sorted(groups.items(), key=lambda group: (-len(group[1]), group[0])))


def _no_longer(old: Decision, refusal: Decision | None) -> Change:
    return Change(
        old, f"was {_why(old)}" + (f"; now {refusal.result}: {refusal.detail}" if refusal else ""), old, refusal
    )


def _why(decision: Decision) -> str:
    futile = decision.forecast and decision.forecast.futile
    return f"{decision.move.plugin}: {decision.move.reason}" + (f" (futile: {futile})" if futile else "")


def _gist(decision: Decision) -> tuple[str, str]:
    """Another threshold is not another reason."""
    return decision.move.plugin, decision.move.reason.code
