"""The one way that a pod goes: admitted, steered, sent and followed, and each pod at most once."""

from collections.abc import Iterable
from dataclasses import dataclass

from descheduler.cluster.objects import Budget
from descheduler.cluster.pod import EVICTION_IN_PROGRESS, REQUEST_EVICT_ONLY, Pod
from descheduler.cycle.acting.dispatcher import Dispatcher
from descheduler.cycle.acting.follower import Follower
from descheduler.cycle.acting.steering import Steering
from descheduler.cycle.admission.admission import Admission, Verdict
from descheduler.cycle.admission.budgets import BUDGET_CODE
from descheduler.cycle.admission.limits import TOTAL_LIMIT
from descheduler.cycle.admission.pace import WAVE_FULL
from descheduler.cycle.admission.rule import Refusal
from descheduler.cycle.gateway import Gateway
from descheduler.cycle.history.history import History
from descheduler.cycle.journal.entries import Declined, Journal
from descheduler.cycle.moves.move import Answer, Move
from descheduler.cycle.stop import Stop
from descheduler.placement.projection import Projection
from descheduler.plugins.interface.cycle import Eviction, Outcome
from descheduler.reasons import Reason


class TotalLimitReached(BaseException):
    """Ends the plugin that asked."""


class WaveFull(BaseException):
    """Ends the wave. The plugins run again once a move has finished."""


@dataclass
class Unfinished:
    """What a wave left for a later one."""

    waiting: bool = False
    """Some pod may be admitted once a move has finished."""
    wave_was_full: bool = False
    view_changed: bool = False


class Mover:
    """A request in flight counts as a success until it is known not to be one.

    Whatever would be refused on that count waits for the answers first, so overlapping changes no decision.
    """

    def __init__(
        self,
        admission: Admission,
        projection: Projection,
        steering: Steering,
        follower: Follower,
        gateway: Gateway,
        history: History | None,
        journal: Journal,
        stop: Stop,
    ) -> None:
        self._admission, self._projection, self._steering, self._follower = admission, projection, steering, follower
        self._gateway, self._history, self._journal, self._stop = gateway, history, journal, stop
        self._dispatcher = Dispatcher(gateway, journal, stop, self._last_look)
        self._in_progress: set[str] = set()
        self._templates: dict[Move, set[str]] = {}
        self.unfinished = Unfinished()
        self.settled: dict[str, tuple[Move, Answer]] = {}
        """The pods, by key, that the cluster has answered for, and that are not asked about again."""
        self.held_by_budgets: dict[str, tuple[Move, list[Budget], float]] = {}
        """The moves that a budget refused, with the budgets as they were then, and when it first did."""

    def count_background_evictions(self) -> None:
        """Those that an earlier cycle began, and that are still going on, count against the limits."""
        cluster, marks = self._projection.cluster, {REQUEST_EVICT_ONLY, EVICTION_IN_PROGRESS}
        for pod in cluster.placed:
            if marks <= pod.annotations.keys():
                self._in_progress.add(pod.key)
                self._admission.limits.count(pod, cluster.workloads.of(pod))

    def request(self, evictions: Iterable[Eviction], profile: str, plugin: str) -> dict[Pod, Outcome]:
        outcomes: dict[Pod, Outcome] = {}
        try:
            for eviction in evictions:
                self._stop.check()
                if eviction.pod not in outcomes:
                    fresh = eviction.pod.key not in self.settled
                    outcomes[eviction.pod] = self._consider(eviction, profile, plugin) if fresh else Outcome.KEPT
        finally:
            self._take_in(self._dispatcher.wait_for_all())
        if self._stop.seen:
            self._stop.check()
        return {pod: Outcome.EVICTED if pod in self._projection.gone else kept for pod, kept in outcomes.items()}

    def retry_where_budgets_recovered(self) -> bool:
        """Makes those pods eligible again, and says whether there are any."""
        cluster, recovered = self._projection.cluster, False
        for key, (move, budgets, _) in list(self.held_by_budgets.items()):
            if cluster.latest(move.pod) is None:
                del self.held_by_budgets[key]
            elif (current := cluster.budgets_of(move.pod)) != budgets and all(
                b.status.disruptions_allowed for b in current
            ):
                del self.held_by_budgets[key]
                self.settled.pop(key, None)
                recovered = True
        return recovered

    def close(self) -> None:
        self._dispatcher.close()

    def _consider(self, eviction: Eviction, profile: str, plugin: str) -> Outcome:
        admission = self._admission
        self._take_in(self._dispatcher.wait_for_room())
        self._stop.check()
        move = admission.move_for(eviction, profile, plugin)
        if move.pod.key in self._in_progress:
            answer = Answer("skipped", why := Reason("in-progress", "its eviction is in progress"))
            self.settled[move.pod.key] = move, answer
            self._projection.reserve(move.pod, None)
            self._journal.add(Declined(move, "skipped", why))
            return Outcome.KEPT
        verdict = admission.judge(move)
        if verdict.refusal and verdict.refusal.counted and self._dispatcher.busy:
            self._take_in(self._dispatcher.wait_for_all())
            self._stop.check()
            verdict = admission.judge(admission.move_for(eviction, profile, plugin))
        if refusal := verdict.refusal or self._steer(verdict):
            return self._decline(verdict.move, refusal)
        self._send(verdict)
        return Outcome.KEPT

    def _steer(self, verdict: Verdict) -> Refusal | None:
        steering, to_taint = self._steering, verdict.prospect and verdict.prospect.to_taint
        if to_taint:
            steering.taint(to_taint)
        # A plan to clear nodes counted on steering, so without it none of its moves is worth making.
        if steering.fault and (to_taint or verdict.move.goal.clearing):
            return Refusal(Reason("no-steering", steering.fault))
        return None

    def _decline(self, move: Move, refusal: Refusal) -> Outcome:
        self._journal.add(Declined(move, refusal.result, refusal.why))
        self.unfinished.waiting |= refusal.passing
        if refusal.why.code == BUDGET_CODE:
            self._hold_for_budget(move)
        elif refusal.why.code == TOTAL_LIMIT:
            raise TotalLimitReached
        elif refusal.why.code == WAVE_FULL:
            self.unfinished.wave_was_full = True
            raise WaveFull
        return Outcome.FUTILE if refusal.about_this_pod else Outcome.KEPT

    def _send(self, verdict: Verdict) -> None:
        move = verdict.move
        refusal_is_likely = not self._admission.following and self._admission.budgets.refusal(move)
        self._admission.reserve(verdict)
        self.held_by_budgets.pop(move.pod.key, None)
        if self._history or self._admission.following:
            self._templates[move] = self._projection.cluster.workloads.revisions(move.workload)
        if self._history:
            self._history.note_start(move, self._templates[move])
        self._dispatcher.send(move)
        if refusal_is_likely:  # The next forecast must not assume that this pod went.
            self._take_in(self._dispatcher.wait_for_all())

    def _last_look(self, move: Move) -> Answer | None:
        """It runs on the thread that is about to send the move."""
        # A finished pod's eviction can't go wrong, so its note can wait for the next write.
        if self._history and move.pod.active and (fault := self._gateway.save(self._history)):
            return Answer("failed", Reason("no-history", f"it was not sent, since {fault}"), lasting=True)
        if refusal := self._admission.refusal_at_sending(move):
            return Answer("skipped", refusal.why, withdrawn=True)
        if self._gateway.has_changed_for(move, self._projection.cluster):
            self.unfinished.view_changed = True
            why = Reason("view-changed", "its workload changed, or the watch broke, just before it was to be sent")
            return Answer("skipped", why, withdrawn=True)
        return None

    def _take_in(self, answers: Iterable[tuple[Move, Answer | None]]) -> None:
        for move, answer in answers:
            templates = self._templates.pop(move, set())
            if answer is None or answer.withdrawn:
                self._admission.release(move)
                continue
            self.settled[move.pod.key] = move, answer
            if answer.goes or answer.unsure:
                self._steering.note_departure(move.pod.node)
                if self._admission.following:
                    self._follower.start(move, answer, templates)
            else:
                # A pod that the server skipped is gone, or going with its namespace.
                self._admission.release(move, vanished=answer.result == "skipped" and move.method == "evict")
                if answer.detail and answer.detail.code == BUDGET_CODE:
                    self._hold_for_budget(move)

    def _hold_for_budget(self, move: Move) -> None:
        since = (
            self.held_by_budgets[move.pod.key][2] if move.pod.key in self.held_by_budgets else self._gateway.elapsed()
        )
        self.held_by_budgets[move.pod.key] = move, self._projection.cluster.budgets_of(move.pod), since
