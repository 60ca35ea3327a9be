"""Waits, between two waves, until another is worth running and the view of the cluster is fit for it."""

from descheduler.cycle.acting.aftermath import Aftermath
from descheduler.cycle.acting.follower import Follower
from descheduler.cycle.acting.mover import Mover
from descheduler.cycle.admission.admission import Admission
from descheduler.cycle.gateway import Gateway
from descheduler.cycle.stop import Stop
from descheduler.placement.projection import Projection

_BEHIND_SECONDS = 2.0
_GATHERING_SECONDS = 0.25
_PLACEMENT_SECONDS = 1.0
# A budget that our own moves spent is whole again a moment after their replacements are Ready.
_BUDGET_LAG_SECONDS = 10


class BetweenWaves:
    def __init__(
        self,
        admission: Admission,
        mover: Mover,
        follower: Follower,
        aftermath: Aftermath,
        projection: Projection,
        gateway: Gateway,
        stop: Stop,
        wait_seconds: float,
    ) -> None:
        self._admission, self._mover, self._follower, self._aftermath = admission, mover, follower, aftermath
        self._projection, self._gateway, self._stop, self._wait_seconds = projection, gateway, stop, wait_seconds
        self._last_end = 0.0

    def wait(self, wave_seconds: float) -> bool:
        """Returns whether to run another wave. If not, every move has been followed to its end."""
        follower, gateway, left = self._follower, self._gateway, self._mover.unfinished
        began, due_since = gateway.elapsed(), None
        while True:
            self._stop.check()
            self.update_view()
            self._mend_a_lagging_view(began)
            any_ended = self._take_in_endings()
            may_start = not left.wave_was_full or self._admission.pace.has_room() or not follower.under_way
            unblocked = self._mover.retry_where_budgets_recovered() or left.view_changed
            if due_since is None and (unblocked or (left.waiting and (any_ended or left.wave_was_full) and may_start)):
                due_since = gateway.elapsed()
            if due_since is not None and self._is_time_for_a_wave(due_since, wave_seconds):
                self.bring_view_up_to_date()
                self._take_in_endings()
                return True
            if due_since is None and not follower.under_way and not self._awaits_a_budget():
                return False

    def update_view(self) -> None:
        self._follower.see(self._projection.apply(self._gateway.wait_for_changes()))

    def bring_view_up_to_date(self) -> None:
        if not self._gateway.is_current():
            self._gateway.catch_up()
            self.update_view()

    def _mend_a_lagging_view(self, began: float) -> None:
        """Our own evictions are the test: a view that doesn't show them is behind, and no wave may rest on it."""

        def is_behind(seconds: float) -> bool:
            return min(self._follower.seconds_behind(), self._gateway.elapsed() - began) > seconds

        if is_behind(_BEHIND_SECONDS):
            self._gateway.catch_up()
            self.update_view()
        if is_behind(_BEHIND_SECONDS):
            self._gateway.catch_up(relist=True)
            self.update_view()
            self._follower.trust_the_view()

    def _take_in_endings(self) -> bool:
        overdue = self._follower.has_overdue()
        if overdue:  # A silent watch must not be taken for a failed replacement.
            self._gateway.catch_up()
            self.update_view()
            if any(
                not pod.status.ready and self._gateway.is_ready(pod) for pod in self._follower.overdue_replacements()
            ):
                self._gateway.catch_up(relist=True)
                self.update_view()
        endings = self._follower.ended(judge_overdue=overdue and not self._follower.seconds_behind())
        for trail, end in endings:
            self._aftermath.take_in(trail, end)
            self._last_end = self._gateway.elapsed()
        return bool(endings)

    def _is_time_for_a_wave(self, due_since: float, wave_seconds: float) -> bool:
        """Moves tend to finish together, and one wave after them all costs less than a wave after each."""
        if self._follower.seconds_behind():
            return False
        gathered = self._gateway.elapsed() - due_since >= max(_GATHERING_SECONDS, wave_seconds)
        return not self._follower.under_way or (gathered and not self._follower.awaits_placement(_PLACEMENT_SECONDS))

    def _awaits_a_budget(self) -> bool:
        admission, now = self._admission, self._gateway.elapsed()
        if admission.pace.is_out_of_time() or admission.setbacks.tripped:
            return False
        return any(
            (admission.budgets.is_short_of_pods(move.pod) and now < since + self._wait_seconds)
            or (
                admission.budgets.was_drawn_on(move.pod)
                and now < self._last_end + min(_BUDGET_LAG_SECONDS, self._wait_seconds)
            )
            for move, _, since in self._mover.held_by_budgets.values()
        )
