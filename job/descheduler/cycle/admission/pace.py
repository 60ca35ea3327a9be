"""How many moves may be waiting for their replacements at once."""

from collections import Counter
from collections.abc import Callable

from descheduler.cluster.workloads import Workload
from descheduler.cycle.admission.rule import Refusal, Rule
from descheduler.cycle.moves.move import Move, Replacement
from descheduler.reasons import Reason
from descheduler.wording import age

WAVE_FULL, OUT_OF_TIME = "wave-full", "out-of-time"
MARGIN_SECONDS = 2
"""What a move needs beyond `waitForReady`: time to be sent, and to be judged."""
_LEAST_GREATEST_WIDTH, _NODES_PER_MOVE = 32, 10


class Pace(Rule):
    """A cycle starts with one move, adds one for each success, and halves that after a failure."""

    def __init__(
        self, wait_seconds: float, node_count: int, elapsed: Callable[[], float], deadline: float | None
    ) -> None:
        """`deadline` is the time, on the clock of `elapsed`, at which the --timeout passes."""
        self._wait_seconds, self._elapsed, self._deadline = wait_seconds, elapsed, deadline
        self._width, self._greatest_width = 1, max(_LEAST_GREATEST_WIDTH, node_count // _NODES_PER_MOVE)
        self._started: dict[Move, float] = {}
        self._by_workload: Counter[Workload] = Counter()
        self._proven: set[Workload] = set()
        self._last_failed = False

    def refusal(self, move: Move) -> Refusal | None:
        if late := self.too_late(move):
            return late
        if not _is_paced(move):
            return None
        if self._by_workload[move.workload] and move.workload not in self._proven:
            return Refusal(Reason("first-move", "it waits for its workload's first move to succeed"), passing=True)
        if not self.has_room():
            return Refusal(Reason(WAVE_FULL, "it waits for earlier moves to finish"), counted=True, passing=True)
        return None

    def too_late(self, move: Move) -> Refusal | None:
        if move.expects_replacement and self.is_out_of_time():
            why = f"less than waitForReady ({age(self._wait_seconds)}) is left of --timeout; it waits for the next run"
            return Refusal(Reason(OUT_OF_TIME, why))
        return None

    def is_out_of_time(self) -> bool:
        return self._deadline is not None and self._elapsed() + self._wait_seconds + MARGIN_SECONDS > self._deadline

    def has_room(self) -> bool:
        """One slow workload must not hold up the rest, so while every move is slow, one more may start."""
        if len(self._started) != self._width or self._last_failed:
            return len(self._started) < self._width
        return self._elapsed() - next(reversed(self._started.values())) > min(30, self._wait_seconds / 3)

    def under_way(self, workload: Workload) -> int:
        return self._by_workload[workload]

    def reserve(self, move: Move) -> None:
        if _is_paced(move):
            self._started[move] = self._elapsed()
            self._by_workload[move.workload] += 1

    def release(self, move: Move) -> None:
        if self._started.pop(move, None) is not None:
            self._by_workload[move.workload] -= 1

    def ended(self, move: Move, replacement: Replacement) -> None:
        if move not in self._started:
            return
        self.release(move)
        if replacement.failed:
            self._width, self._last_failed = max(1, self._width // 2), True
        elif replacement.outcome == "ready":
            self._width, self._last_failed = min(self._greatest_width, self._width + 1), False
            self._proven.add(move.workload)


def _is_paced(move: Move) -> bool:
    """A pod that isn't Ready costs nothing, and what becomes of its replacement proves nothing."""
    return move.pod.serving and move.expects_replacement
