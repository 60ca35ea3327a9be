"""What follows from a move that went wrong: its workload backs off, and two in a row open the breaker."""

from collections.abc import Callable

from descheduler.cluster.workloads import Workload
from descheduler.cycle.admission.rule import Refusal, Rule
from descheduler.cycle.history.history import Backoff, Breaker, History
from descheduler.cycle.journal.entries import BreakerOpen, Journal
from descheduler.cycle.moves.move import Move
from descheduler.placement.projection import Projection
from descheduler.reasons import Reason
from descheduler.wording import rfc3339

BACKOFF_CODE, BREAKER_CODE = "backoff", "breaker"
_DAY = 86400
_REMEMBERED_SECONDS = 7 * _DAY


class Setbacks(Rule):
    def __init__(
        self,
        backoff_seconds: float,
        history: History,
        projection: Projection,
        journal: Journal,
        now: Callable[[], float],
    ) -> None:
        self._backoff_seconds, self._history, self._projection = backoff_seconds, history, projection
        self._journal, self._now = journal, now
        self._halted: dict[Workload, str] = {}
        self._last_failure: tuple[Workload, float] | None = None
        self._breaker: Reason | None = None
        self.tripped = False
        """Whether the breaker opened in this very cycle, which then starts nothing more."""

    def refusal(self, move: Move) -> Refusal | None:
        if self._breaker and (self.tripped or move.pod.serving):
            return Refusal(self._breaker)
        if not move.pod.active:
            return None
        if why := self._halted.get(move.workload):
            return Refusal(Reason("halted", f"no more of its workload goes in this cycle: {why}"), about_this_pod=True)
        backoff = self._history.contents.backoffs.get(str(move.workload))
        if backoff and backoff.until > self._now():
            why = f"its workload backs off until {rfc3339(backoff.until)}: {backoff.why}"
            return Refusal(Reason(BACKOFF_CODE, why), about_this_pod=True)
        return None

    def review(self) -> None:
        """At the start of a cycle, end the back-offs and close the breaker where their cause has passed."""
        contents, workloads = self._history.contents, self._projection.cluster.workloads
        for name, backoff in list(contents.backoffs.items()):
            template_changed = workloads.revisions(workload_named(name)) - set(backoff.templates)
            if template_changed or backoff.until + _REMEMBERED_SECONDS < self._now():
                self._history.set_backoff(name, None)
        if breaker := contents.breaker:
            ends = [contents.backoffs[name].until if name in contents.backoffs else 0 for name in breaker.workloads]
            pods = [pod for name in breaker.workloads for pod in workloads.pods(workload_named(name))]
            # A cluster's clocks can differ by a second or so.
            recovered = any(pod.serving and (pod.created or 0) >= breaker.since - 2 for pod in pods)
            if recovered or min(ends, default=0) <= self._now():
                self._history.set_breaker(None)
            else:
                self._open(breaker, f"nothing Ready is moved until one of them is Ready, or until {rfc3339(min(ends))}")

    def succeeded(self, workload: Workload) -> None:
        self._last_failure = None
        if str(workload) in self._history.contents.backoffs and workload not in self._halted:
            self._history.set_backoff(str(workload), None)

    def was_futile(self, workload: Workload, why: str, templates: set[str]) -> None:
        self._last_failure = None  # Its replacement did start, so the cluster works.
        self._back_off(workload, why, templates)

    def failed(self, workload: Workload, why: str, templates: set[str], started: float) -> None:
        self._back_off(workload, why, templates)
        previous, self._last_failure = self._last_failure, (workload, started)
        if previous and previous[0] != workload and not self.tripped:
            breaker = Breaker(since=int(min(previous[1], started)), workloads=(str(previous[0]), str(workload)))
            self._history.set_breaker(breaker)
            self.tripped = True
            self._open(breaker, "the registry or the cluster may be down, so this cycle moves nothing more")

    def _back_off(self, workload: Workload, why: str, templates: set[str]) -> None:
        if workload in self._halted:
            return
        self._halted[workload] = why
        earlier, now = self._history.contents.backoffs.get(str(workload)), self._now()
        count = earlier.count + 1 if earlier else 1
        seconds = min(self._backoff_seconds * 2 ** min(max(0, count - 1), 40), max(_DAY, self._backoff_seconds))
        known = templates | self._projection.cluster.workloads.revisions(workload)
        backoff = Backoff(
            since=int(now), until=int(now + seconds), count=count, why=why, templates=tuple(sorted(known))
        )
        self._history.set_backoff(str(workload), backoff)

    def _open(self, breaker: Breaker, consequence: str) -> None:
        text = f"the breaker is open, since replacements failed for {' and '.join(breaker.workloads)}: {consequence}"
        self._breaker = Reason(BREAKER_CODE, text)
        self._journal.add(BreakerOpen(text))


def workload_named(text: str) -> Workload:
    namespace, _, rest = text.partition("/")
    kind, _, name = rest.partition("/")
    return Workload(namespace, kind, name)
