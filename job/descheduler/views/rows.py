"""A report's rows in words, with the repeated ones gathered into groups."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from descheduler.cycle.admission.limits import LIMIT_CODES
from descheduler.cycle.moves.record import UNDER_WAY
from descheduler.report.decisions import Decision
from descheduler.report.report import Report
from descheduler.views.summary import forecast_words
from descheduler.wording import plural, some_of

# These reasons say nothing about any one workload, so their pods are gathered whatever they belong to.
_GENERAL_CODES = (*LIMIT_CODES, "out-of-time", "breaker", "stopped")


class Group(NamedTuple):
    """Pods that go, or stay, for the same kind of reason. The first one's words stand for all."""

    decisions: list[Decision]

    @property
    def subject(self) -> str:
        workloads = list(dict.fromkeys(str(each.move.workload) for each in self.decisions))
        return workloads[0] if len(workloads) == 1 else plural(len(workloads), "workload")

    @property
    def why(self) -> str:
        return why_words(self.decisions[0])

    @property
    def names(self) -> str:
        return some_of(each.pod.name for each in self.decisions)

    @property
    def outcome(self) -> str:
        first, going = self.decisions[0], [each for each in self.decisions if each.goes]
        if len(going) < 2:
            return outcome_words(first)
        waves, places = (
            sorted({each.move.wave for each in going}),
            dict.fromkeys(filter(None, map(_destination, going))),
        )
        parts = [
            f"waves {waves[0]} to {waves[-1]}" if len(waves) > 1 else "",
            f"to {some_of(places)}" if places else "",
        ]
        if futile := [each.forecast.futile for each in going if each.forecast and each.forecast.futile]:
            parts.append(f"{len(futile):,} futile: {futile[0]}")
        ends = Counter(
            each.replacement.outcome for each in going if each.replacement and each.replacement.outcome != "ready"
        )
        return "; ".join(filter(None, [*parts, *(f"{count:,} {outcome}" for outcome, count in ends.items())]))


def grouped(decisions: Iterable[Decision]) -> list[Group]:
    """The largest first, so that a list cut short keeps what matters most."""
    groups: dict[tuple[object, ...], list[Decision]] = defaultdict(list)
    for each in decisions:
        move, code = each.move, each.detail.code if each.detail and not each.goes else None
        workload = None if code in _GENERAL_CODES else move.workload
        groups[(workload, each.result, code) if code else (workload, move.plugin, move.reason.code)].append(each)
    return sorted(map(Group, groups.values()), key=lambda group: -len(group.decisions))


def why_words(decision: Decision) -> str:
    move = decision.move
    return f"{move.plugin}: {move.reason}" if decision.goes else f"{decision.result}: {decision.detail}"


def outcome_words(decision: Decision) -> str:
    if not decision.goes:
        return f"chosen by {decision.move.plugin}: {decision.move.reason}"
    end, surge = decision.replacement, "surged; " if decision.move.method == "surge" else ""
    if end and end.outcome == "ready" and decision.result == "evicted":
        return f"{surge}replacement Ready on {end.node} after {end.seconds:.0f}s"
    if end and end.outcome == UNDER_WAY:
        return f"{surge}still under way; the next run judges it"
    if end and end.outcome != "ready":
        return f"{surge}replacement {end.outcome}: {end.detail}"
    return surge + forecast_words(decision.forecast)


def idle_rows(report: Report) -> list[tuple[str, str]]:
    profiles = Counter(plugin for plugin, _ in {(run.plugin, run.profile) for run in report.runs})
    return [
        (run.plugin + (f" ({run.profile})" if profiles[run.plugin] > 1 else ""), run.idle or "")
        for run in report.idle_runs
    ]


def _destination(decision: Decision) -> str | None:
    return decision.replacement.node if decision.replacement else decision.forecast.node if decision.forecast else None
