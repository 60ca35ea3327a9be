"""Runs cycle after cycle on paper, and moves the clock on to whatever could make a quiet policy act again."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from msgspec import structs

from descheduler.cycle.admission.backoffs import BACKOFF_CODE, BREAKER_CODE
from descheduler.cycle.admission.windows import WINDOW_CODE
from descheduler.cycle.history.contents import Contents
from descheduler.cycle.journal.entries import Journal
from descheduler.paper.simulation import Simulation, moves_of
from descheduler.policy.arguments import Arguments
from descheduler.policy.duration import parse_duration
from descheduler.policy.model import Settings
from descheduler.report.report import Report
from descheduler.runner.console import Progress
from descheduler.runner.paper_cluster import PaperRun

_LIFETIME_PLUGIN = "PodLifeTime"
_DECADE = 10 * 365 * 86400


class Simulator:
    def __init__(self, run: PaperRun, new_journal: Callable[[], Journal], interval: float, progress: Progress) -> None:
        self._run, self._paper, self._new_journal, self._progress = run, run.paper, new_journal, progress
        self._arguments = [
            each.args for profile in run.policy.profiles for listed in profile.plugins.values() for each in listed
        ]
        self._journals: list[Journal] = []
        self._starts: list[float] = []
        self._is_quiet = False
        self._coming_of_age = self._longest_minimum_age()
        # Otherwise a cycle would look quiet only because the replacements are still young.
        self._interval = max(interval, self._coming_of_age)

    def simulate(self, most_cycles: int) -> Simulation:
        began = self._paper.now()
        outlook = self._run.measured(lambda: self._run_cycles(most_cycles))
        reports = [Report(journal) for journal in self._journals]
        starts = [start - began for start in self._starts]
        rotation = self._rotation() if self._is_quiet else {}
        return Simulation(reports, starts, outlook, self._is_quiet, self._paper.times_moved, rotation)

    def _run_cycles(self, most_cycles: int) -> Journal:
        paper, has_waited = self._paper, not self._coming_of_age
        while len(self._journals) < most_cycles and not self._is_quiet:
            self._progress(f"Simulating cycle {len(self._journals) + 1}")
            start, journal = paper.now(), self._run.cycle(self._new_journal())
            paper.settle()
            report = Report(journal)
            moves = moves_of(report)
            resumes_at = _when_time_lifts_a_refusal(report, paper.history.contents, paper.now())
            # A first cycle that is quiet proves nothing while some pods may only be too young. It is run again later.
            if moves or has_waited:
                self._journals.append(journal)
                self._starts.append(start)
                self._is_quiet = not moves and resumes_at is None
            has_waited = True
            paper.move_clock_to(max(paper.now() + self._interval, 0 if moves else resumes_at or 0))
        return self._journals[-1]

    def _longest_minimum_age(self) -> float:
        def seconds(args: Arguments) -> Iterator[float]:
            yield from (
                parse_duration(getattr(args, name, None) or "0") for name in ("min_pod_age", "min_pending_time")
            )
            yield getattr(args, "min_pod_lifetime_seconds", None) or 0

        return min(max((each for args in self._arguments for each in seconds(args)), default=0), _DECADE)

    def _rotation(self) -> dict[str, float]:
        """The workloads that a limit on pods' lifetime restarts again and again, each with the seconds in between."""
        found: dict[str, float] = {}
        limits = {getattr(args, "max_pod_life_time_seconds", None) for args in self._arguments}
        for limit in sorted(min(each, _DECADE) for each in limits if each is not None):
            later = self._run.later(limit + 1)
            later.policy = replace(later.policy, settings=_without_limits(later.policy.settings))
            for each in Report(later.cycle(Journal("plan", ""))).decisions:
                is_due = each.goes or (each.detail is not None and each.detail.code == WINDOW_CODE)
                if each.move.plugin == _LIFETIME_PLUGIN and is_due and each.move.is_recreated and each.pod.serving:
                    found.setdefault(str(each.move.workload), max(limit, self._interval))
        return found


def _without_limits(settings: Settings) -> Settings:
    """A limit only spreads the restarts over more cycles, unless it is 0."""
    names = [name for name in settings.__struct_fields__ if name.startswith("max_no_of") and getattr(settings, name)]
    return structs.replace(settings, **dict.fromkeys(names))


def _when_time_lifts_a_refusal(report: Report, history: Contents, now: float) -> float | None:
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
