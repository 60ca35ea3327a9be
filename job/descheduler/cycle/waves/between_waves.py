"""Waits, between two waves, until another is worth running and the view of the cluster is fit for it."""

from dataclasses import dataclass

from descheduler.cycle.acting.follower import Follower
from descheduler.cycle.acting.mover import Mover
from descheduler.cycle.admission.admission import Admission
from descheduler.cycle.admission.pace import MARGIN_SECONDS
from descheduler.cycle.state import CycleState

_GATHERING_SECONDS = 0.25
_PLACEMENT_SECONDS = 1.0
_IDLE_SECONDS = 5.0


@dataclass(kw_only=True)
class BetweenWaves:
    state: CycleState
    admission: Admission
    mover: Mover
    follower: Follower
    _last_move_ended: float = 0

    def wait(self, wave_seconds: float) -> bool:
        """Returns whether to run another wave. If not, nothing is left that this run can wait for."""
        state, left = self.state, self.mover.unfinished
        due_since, any_ended, seconds = None, False, 0.0
        while True:
            state.stop.check()
            if self.follower.follow(seconds):
                any_ended, self._last_move_ended = True, state.now()
            may_go_on = self.admission.has_room() if left.wave_was_full else left.waiting and any_ended
            if (self.mover.retry_where_budgets_recovered() or left.view_changed or may_go_on) and due_since is None:
                due_since = state.now()
            if due_since is not None and self._is_time_for_a_wave(due_since, wave_seconds):
                self.bring_view_up_to_date()
                return True
            if due_since is None and not (self._awaits_a_move() or self._awaits_a_budget()):
                return False
            seconds = _IDLE_SECONDS if due_since is None else _GATHERING_SECONDS

    def bring_view_up_to_date(self) -> None:
        if not self.state.feed.is_current():
            self.follower.catch_up()
        self.follower.adopt()
        self.follower.advance_all()
        self.state.projection.reindex_changed_nodes()

    def _is_time_for_a_wave(self, due_since: float, wave_seconds: float) -> bool:
        """Moves tend to finish together, and one wave after them all costs less than a wave after each."""
        now, awaited = self.state.now(), [row.record for row in self.state.table.awaited()]
        gathered = now - due_since >= max(_GATHERING_SECONDS, wave_seconds)
        being_placed = any(not each.to_node and now - each.sent_at <= _PLACEMENT_SECONDS for each in awaited)
        return not awaited or (gathered and not being_placed)

    def _awaits_a_move(self) -> bool:
        """Another run's move may need more time than this run has. It is then left to the next."""
        state = self.state
        out_of_time = state.deadline is not None and state.now() + MARGIN_SECONDS > state.deadline
        return any(row.move or not out_of_time for row in state.table.awaited())

    def _awaits_a_budget(self) -> bool:
        return not self.admission.is_closed() and self.mover.budget_waits.are_worth_waiting_for(self._last_move_ended)
