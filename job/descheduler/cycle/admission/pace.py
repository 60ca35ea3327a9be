"""How many moves may be waiting for their replacements at once."""

from descheduler.cluster.workload import Workload
from descheduler.cycle.admission.rule import AskAgain, Refusal, Rule
from descheduler.cycle.moves.move import Move
from descheduler.cycle.state import CycleState
from descheduler.reasons import Reason
from descheduler.wording import age

MARGIN_SECONDS = 2
"""What a move needs beyond `waitForReady`: time to be sent, and to be judged."""
_MIN_CONCURRENCY_CAP, _NODES_PER_MOVE = 32, 10
_PROOF_SECONDS = 3600


class Pace(Rule):
    """A cycle starts with one move, adds one for each success, and halves that after a failure."""

    def __init__(self, state: CycleState) -> None:
        super().__init__(state)
        self._cap = max(_MIN_CONCURRENCY_CAP, len(state.projection.cluster.nodes.by_name) // _NODES_PER_MOVE)
        self._width, self._last_failed, self._endings_counted = 1, False, 0
        self._proven: set[Workload] = set()

    def refusal(self, move: Move) -> Refusal | None:
        if not (move.pod.serving and move.expects_replacement):
            return None
        has_room = self.has_room()
        if self._table.paced_by_workload[move.workload] and move.workload not in self._proven:
            why = Reason("first-move", "it waits for its workload's first move to succeed")
            return Refusal(why, ask_again=AskAgain.AFTER_OTHER_MOVES)
        if not has_room:
            why = Reason("wave-full", "it waits for earlier moves to finish")
            return Refusal(why, ask_again=AskAgain.WHEN_ANSWERED | AskAgain.AFTER_OTHER_MOVES, concerns="wave")
        return None

    def has_room(self) -> bool:
        """One slow workload must not hold up the rest, so while every move is slow, one more may start."""
        self._count_endings()
        under_way = self._table.paced.values()
        if len(under_way) != self._width or self._last_failed:
            return len(under_way) < self._width
        latest = max(row.record.sent_at for row in under_way)
        return self._state.now() - latest > min(30, self._state.disruption.wait_seconds / 3)

    def _count_endings(self) -> None:
        for row in self._table.ended[self._endings_counted :]:
            record = row.record
            if record.failed:
                self._width, self._last_failed = max(1, self._width // 2), True
            # An old success of a run that was killed says nothing about the cluster today.
            elif record.is_paced and record.outcome == "ready" and self._state.now() - record.deadline < _PROOF_SECONDS:
                self._width, self._last_failed = min(self._cap, self._width + 1), False
                self._proven.add(row.workload)
        self._endings_counted = len(self._table.ended)


class TimeLeft(Rule):
    """No move starts that the --timeout could cut short."""

    def refusal(self, move: Move) -> Refusal | None:
        if move.expects_replacement and self.has_run_out():
            wait = age(self._state.disruption.wait_seconds)
            why = f"less than waitForReady ({wait}) is left of --timeout; it waits for the next run"
            return Refusal(Reason("out-of-time", why))
        return None

    def has_run_out(self) -> bool:
        state = self._state
        return (
            state.deadline is not None and state.now() + state.disruption.wait_seconds + MARGIN_SECONDS > state.deadline
        )
