"""How many moves may be waiting for their replacements at once, and which must prove themselves first."""

from descheduler.cluster.workload import Workload
from descheduler.cycle.admission.rule import AskAgain, Refusal, Rule
from descheduler.cycle.moves.move import Move
from descheduler.cycle.moves.record import SUCCESSES
from descheduler.cycle.moves.table import Row
from descheduler.cycle.state import CycleState
from descheduler.reasons import Reason

_MIN_CONCURRENCY_CAP, _NODES_PER_MOVE = 32, 10
# Another run's success counts only while it is this recent. After that it says nothing about the cluster today.
_PROOF_SECONDS = 900


class Pace(Rule):
    """A cycle starts with one move, adds one for each success, and halves that after a failure."""

    def __init__(self, state: CycleState) -> None:
        super().__init__(state)
        self.cap = max(_MIN_CONCURRENCY_CAP, len(state.projection.cluster.nodes.by_name) // _NODES_PER_MOVE)
        self._width, self._last_failed, self._endings_counted = 1, False, 0
        self._has_any_soaked = self._others_were_tried = False
        self._proven: set[Workload] = set()
        self._wave, self._crashed_at = 0, 0.0

    def begin_wave(self, number: int) -> None:
        self._wave = number
        self._count_endings()

    def is_proven(self, workload: Workload) -> bool:
        return workload in self._proven

    def is_at_full_speed(self) -> bool:
        return self._width == self.cap

    def refusal(self, move: Move) -> Refusal | None:
        if not (move.pod.serving and move.expects_replacement):
            return None
        table, later = self._table, AskAgain.AFTER_OTHER_MOVES
        if table.paced_by_workload[move.workload] and move.workload not in self._proven:
            return Refusal(Reason("first-move", "it waits for its workload's first move to succeed"), ask_again=later)
        if table.soaking_by_workload[move.workload]:
            return Refusal(Reason("soak", "it waits for its workload's last replacement to soak"), ask_again=later)
        is_lone = move.replicas.wanted == 1 or any(each.replicas.wanted == 1 for each in move.services)
        if is_lone and not (move.migrates or self._has_any_soaked) and (refusal := self._lone_replica_refusal()):
            return refusal
        if not self.has_room():
            why = Reason("wave-full", "it waits for earlier moves to finish")
            return Refusal(why, ask_again=AskAgain.WHEN_ANSWERED | later, concerns="wave")
        return None

    def has_room(self) -> bool:
        """One slow workload must not hold up the rest, so while every move is slow to start, one more may."""
        self._count_endings()
        paced, soaking = self._table.paced, self._table.soaking
        if not self._has_any_soaked and any(map(self._holds_the_others_up, soaking.values())):
            return False
        starting = len(paced) - len(soaking)
        if starting != self._width or self._last_failed:
            return starting < self._width
        latest = max(row.record.sent_at for row in paced.values())
        return self._state.now() - latest > min(30, self._state.disruption.wait_seconds / 3)

    def _holds_the_others_up(self, row: Row) -> bool:
        """Another run's move does so only for `soak`, however long its workload's `minReadySeconds` is."""
        return (
            row.move is not None or self._state.now() < (row.record.ready_at or 0) + self._state.disruption.soak_seconds
        )

    def _lone_replica_refusal(self) -> Refusal | None:
        """If new pods crash, a lone replica is lost for good. So any workload that can spare a pod finds out first."""
        text = "it is the only replica, so it waits until another workload's replacement has stayed Ready"
        why = Reason("lone-replica-last", text)
        if self._wave == 1:
            return Refusal(why, ask_again=AskAgain.AFTER_OTHER_MOVES | AskAgain.AT_ONCE_IF_NOTHING_MOVES)
        crash = self._state.history.contents.last_crash()
        if self._table.paced or self._others_were_tried or (crash and crash.until >= self._state.began):
            return Refusal(why, ask_again=AskAgain.AFTER_OTHER_MOVES)
        return None

    def _count_endings(self) -> None:
        for row in self._table.ended[self._endings_counted :]:
            record = row.record
            if record.failed:
                self._width, self._last_failed = max(1, self._width // 2), True
                self._others_were_tried |= record.wanted != 1
                if record.outcome == "crashed":  # The soaks so far may have been too short, so it all begins again.
                    self._width, self._has_any_soaked, self._crashed_at = 1, False, self._state.now()
            elif record.is_paced and record.outcome in SUCCESSES:
                self._proven.update([row.workload] if row.move and record.outcome == "ready" else [])
                if record.sent_at >= self._crashed_at and self._state.began - record.soak_ends < _PROOF_SECONDS:
                    self._has_any_soaked = True
                    if record.outcome == "ready":
                        self._width, self._last_failed = min(self.cap, self._width + 1), False
        self._endings_counted = len(self._table.ended)
