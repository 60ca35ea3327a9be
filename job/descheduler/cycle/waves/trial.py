"""Moves that a plugin tries out before it asks for them. Nothing is sent, and nothing is recorded."""

from collections.abc import Callable

from descheduler.cluster.nodes import Node
from descheduler.cluster.pod import Pod
from descheduler.cycle.admission.admission import Admission
from descheduler.cycle.moves.move import Move
from descheduler.placement.goal import Goal
from descheduler.placement.projection import Projection
from descheduler.plugins.interface.cycle import Eviction, Trial


class AdmissionTrial(Trial):
    """With waves, it supposes that each move waits its turn, so only what would still hold then refuses it."""

    def __init__(self, admission: Admission, projection: Projection, obstacle: Callable[[Pod], str | None]) -> None:
        self._admission, self._projection, self._obstacle = admission, projection, obstacle
        self._undo_steps: list[Callable[[], None]] = []

    def move(self, pod: Pod, goal: Goal, *, forecast: bool = True) -> str | None:
        if obstacle := self._obstacle(pod):
            return obstacle
        admission, in_turn = self._admission, self._admission.following
        move = admission.move_for(Eviction(pod, "", goal), "", "")
        for rule in admission.rules:
            if (refusal := rule.refusal(move)) and not (in_turn and refusal.passing):
                return str(refusal.why) if rule is admission.limits else f"for {pod}, {refusal.why}"
        if forecast and self._projection.forecasting:
            forecaster = self._projection.forecaster
            prospect = forecaster.forecast(pod, goal, surge=move.method == "surge", in_turn=in_turn)
            if prospect.forecast.futile:
                return f"{pod} {prospect.forecast.futile}"
            forecaster.commit(pod, prospect, in_turn=in_turn)
            self._undo_steps.append(lambda: forecaster.undo(pod, in_turn=in_turn))
        for rule in admission.rules:
            rule.reserve(move)
        self._undo_steps.append(lambda: self._release(move))
        return None

    def place(self, pod: Pod, node: Node) -> None:
        world = self._projection.forecaster.worlds[-1]
        world.expect(pod, node)
        self._undo_steps.append(lambda: world.stop_expecting(pod))

    def mark(self) -> int:
        return len(self._undo_steps)

    def roll_back(self, mark: int = 0) -> None:
        while len(self._undo_steps) > mark:
            self._undo_steps.pop()()

    def _release(self, move: Move) -> None:
        for rule in self._admission.rules:
            rule.release(move)
