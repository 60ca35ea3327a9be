"""Cycle after cycle on paper: whether a policy settles, and where."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from descheduler.cluster.quantity import CPU, MEMORY, PODS
from descheduler.cluster.workload import Workload
from descheduler.cycle.admission.backoffs import BACKOFF_CODE, BREAKER_CODE
from descheduler.cycle.admission.windows import WINDOW_CODE
from descheduler.cycle.history.contents import Contents
from descheduler.cycle.moves.move import Move
from descheduler.paper.outlook import NodeState, Outlook
from descheduler.policy.duration import parse_duration
from descheduler.policy.loaded import Policy
from descheduler.report.impact import Impact, impacts_of
from descheduler.report.report import Report


def moves_of(report: Report) -> list[Move]:
    return [decision.move for decision in report.decisions if decision.goes]


@dataclass(frozen=True)
class Simulation:
    reports: list[Report]
    """One for each cycle that ran, the last quiet one included."""
    outlook: Outlook
    settles: bool

    @cached_property
    def moves(self) -> list[Move]:
        return [move for report in self.reports for move in moves_of(report)]

    @property
    def busy_cycles(self) -> int:
        return max((number for number, report in enumerate(self.reports, 1) if moves_of(report)), default=0)

    @cached_property
    def impacts(self) -> list[Impact]:
        return impacts_of(self.moves)

    @cached_property
    def restless(self) -> dict[Workload, list[str]]:
        """The workloads whose replacements were moved again in the later cycles, with the plugins that moved them."""
        later = [move for report in self.reports[len(self.reports) // 2 :] for move in moves_of(report)]
        moved_again = {move.workload for move in later if move.pod.is_on_paper and not self.settles}
        plugins: dict[Workload, set[str]] = defaultdict(set)
        for move in later:
            if move.workload in moved_again:
                plugins[move.workload].add(move.plugin)
        return {workload: sorted(names) for workload, names in sorted(plugins.items(), key=lambda item: str(item[0]))}

    @property
    def exit_code(self) -> int:
        return max(report.exit_code for report in self.reports)

    def as_json(self) -> dict[str, Any]:
        def requested(state: NodeState) -> dict[str, float]:
            return {resource: round(state.percent(resource), 1) for resource in (CPU, MEMORY, PODS)}

        reports, before, after = [report.as_json() for report in self.reports], self.outlook.before, self.outlook.after
        return {
            "settles": self.settles,
            "cycles": [
                {
                    "evictions": len(moves_of(report)),
                    **({"duration": report.duration.as_json()} if report.duration else {}),
                }
                for report in self.reports
            ],
            "restless": [{"workload": str(workload), "plugins": names} for workload, names in self.restless.items()],
            "workloads": [impact.as_json() for impact in self.impacts],
            "nodes": [
                {"name": name, "before": requested(before[name]), "after": requested(after[name])} for name in before
            ],
            "nodesFreed": self.outlook.freed,
            **{key: reports[0][key] for key in ("policy", "snapshot", "whatIf") if key in reports[0]},
            "warnings": list(dict.fromkeys(text for report in reports for text in report["warnings"])),
            "failures": [failure for report in reports for failure in report["failures"]],
        }


def time_between_cycles(policy: Policy, interval: float) -> float:
    """At least the longest `minPodAge`, or a cycle would look quiet only because the replacements are still young."""
    filters = (each.args for profile in policy.profiles for each in profile.plugins["filter"])
    return max([interval, *(parse_duration(getattr(args, "min_pod_age", None) or "0") for args in filters)])


def when_time_lifts_a_refusal(report: Report, history: Contents, now: float) -> float | None:
    """A cycle is not the last if a pod stayed only for a back-off or a closed window. Returns when the first ends."""
    held = [decision for decision in report.decisions if decision.detail]
    codes, moments = {decision.detail.code for decision in held if decision.detail}, list[float]()
    if codes & {BACKOFF_CODE, BREAKER_CODE}:
        workloads = {str(decision.move.workload) for decision in held}
        moments += [each.until for name, each in history.backoffs.items() if name in workloads or BREAKER_CODE in codes]
    if WINDOW_CODE in codes and report.settings.disruption:
        pods = [decision.pod for decision in held if decision.detail and decision.detail.code == WINDOW_CODE]
        for window in report.settings.disruption.windows:
            if any(map(window.scope().__contains__, pods)):
                moments += filter(None, [window.next_opening(now)])
    return min((moment for moment in moments if moment > now), default=None)
