"""Decides whether a move may be made. It sends nothing."""

from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from descheduler.cycle.admission.availability import Availability
from descheduler.cycle.admission.budgets import Budgets
from descheduler.cycle.admission.exemptions import Exemptions
from descheduler.cycle.admission.limits import Limits
from descheduler.cycle.admission.pace import Pace
from descheduler.cycle.admission.rule import Refusal, Rule
from descheduler.cycle.admission.setbacks import Setbacks
from descheduler.cycle.admission.surge import why_no_surge
from descheduler.cycle.admission.windows import Windows
from descheduler.cycle.gateway import Gateway
from descheduler.cycle.history.history import History
from descheduler.cycle.journal.entries import Journal
from descheduler.cycle.moves.move import Method, Move
from descheduler.placement.projection import Projection
from descheduler.plugins.interface.cycle import Eviction
from descheduler.policy.disruption import Disruption
from descheduler.policy.model import Settings
from descheduler.reasons import Reason, as_reason

if TYPE_CHECKING:
    from descheduler.placement.forecaster import Prospect

FUTILE_CODE = "futile"


class Verdict(NamedTuple):
    move: Move
    """With its forecast, if it got that far."""
    refusal: Refusal | None = None
    prospect: "Prospect | None" = None


class Admission:
    def __init__(
        self,
        settings: Settings,
        projection: Projection,
        gateway: Gateway,
        history: History,
        journal: Journal,
        deadline: float | None,
    ) -> None:
        self._settings, self._projection, self._gateway = settings, projection, gateway
        self.following = settings.follows_moves
        self.enforcing = settings.placement.mode == "Enforce"
        disruption = settings.disruption or Disruption()
        self.pace = Pace(disruption.wait_seconds, len(projection.cluster.nodes.by_name), gateway.elapsed, deadline)
        self.setbacks = Setbacks(disruption.backoff_seconds, history, projection, journal, gateway.now)
        self.limits, self.budgets = Limits(settings, projection), Budgets(projection)
        self._windows = Windows(disruption.windows, gateway.now)
        self._availability = Availability(settings.disruption, projection, self.pace.under_way)
        cautions: list[Rule] = [Exemptions(projection), self._windows, self.setbacks] if settings.disruption else []
        self.rules: list[Rule] = [*cautions, self.limits, self._availability, self.budgets]
        """In the order in which they are asked. The pace and the forecast come after them."""
        self.wave = 0

    def begin_wave(self) -> None:
        self.wave += 1
        for rule in self.rules:
            rule.begin_wave()

    def move_for(self, eviction: Eviction, profile: str, plugin: str) -> Move:
        pod, disruption, cluster = eviction.pod, self._settings.disruption, self._projection.cluster
        workload = cluster.workloads.of(pod)
        strength = self._availability.strength_of(workload)
        surges = disruption is not None and disruption.lone_replica == "Surge" and strength.wanted == 1 and pod.serving
        method: Method = "surge" if surges and not why_no_surge(cluster, pod, workload) else "evict"
        reason = as_reason(eviction.reason, plugin)
        return Move(
            pod, workload, profile, plugin, reason, eviction.goal, self.wave, self._gateway.now(), strength, method
        )

    def judge(self, move: Move) -> Verdict:
        for rule in self.rules:
            # A cycle of one wave leaves budgets to the server, whose view of them is the latest.
            if (rule is not self.budgets or self.following) and (refusal := rule.refusal(move)):
                return Verdict(move, refusal)
        if self.following and (refusal := self.pace.refusal(move)):
            return Verdict(move, refusal)
        prospect = self._projection.forecast(move.pod, move.goal, surge=move.method == "surge")
        if prospect is None:
            return Verdict(move, self._refusal_without_forecast(move))
        forecast = prospect.forecast
        if self._settings.placement.mode != "Disabled":
            move = replace(move, forecast=forecast)
        no_room_for_both = move.method == "surge" and forecast.outcome == "pending"
        if forecast.futile and (self.enforcing or no_room_for_both):
            return Verdict(move, Refusal(Reason(FUTILE_CODE, forecast.futile), passing=True, about_this_pod=True))
        return Verdict(move, None, prospect)

    def refusal_at_sending(self, move: Move) -> Refusal | None:
        """The rules that time alone can turn, asked again after the wait for the rate limit."""
        return self._windows.refusal(move) or (self.pace.too_late(move) if self.following else None)

    def reserve(self, verdict: Verdict) -> None:
        for rule in self.rules:
            rule.reserve(verdict.move)
        if self.following:
            self.pace.reserve(verdict.move)
        self._projection.reserve(verdict.move.pod, verdict.prospect)

    def release(self, move: Move, *, vanished: bool = False) -> None:
        """With `vanished`, something else had removed the pod, so its workload is one short all the same."""
        for rule in (*self.rules, self.pace):
            if not (vanished and rule is self._availability):
                rule.release(move)
        self._projection.release(move.pod, vanished=vanished)

    def _refusal_without_forecast(self, move: Move) -> Refusal | None:
        if self._projection.fault and (self.enforcing or move.method == "surge"):
            return Refusal(Reason("no-forecast", f"the forecast failed, so it stays ({self._projection.fault})"))
        return None
