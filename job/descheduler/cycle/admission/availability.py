"""A Ready pod goes only if its workload can spare it."""

from collections.abc import Hashable, Iterable

from descheduler.cluster.pod import Pod
from descheduler.cluster.workload import Workload
from descheduler.cycle.admission.rule import AskAgain, Refusal, Rule
from descheduler.cycle.admission.surge import why_no_surge
from descheduler.cycle.moves.move import Move, ReplicaCounts
from descheduler.cycle.moves.timing import has_been_ready_for
from descheduler.cycle.state import CycleState
from descheduler.policy.disruption import Disruption
from descheduler.reasons import Reason


class Availability(Rule):
    """Without a `disruption` block it refuses nothing, but still counts, so that reports can show the impact."""

    def __init__(self, state: CycleState) -> None:
        super().__init__(state)
        self._at_wave_start: dict[Workload, ReplicaCounts] = {}
        self._wave_began = state.began

    def begin_wave(self, number: int) -> None:
        self._at_wave_start.clear()
        self._wave_began = self._state.now()

    def replicas_of(self, workload: Workload) -> ReplicaCounts:
        if workload not in self._at_wave_start:
            self._at_wave_start[workload] = self._count(workload)
        wanted, ready, unproven = self._at_wave_start[workload]
        return ReplicaCounts(wanted, ready - self._table.charged_in_wave[workload], unproven)

    def refusal(self, move: Move) -> Refusal | None:
        disruption, (wanted, ready, unproven) = self._state.settings.disruption, move.replicas
        if disruption is None or not move.costs_a_ready_pod:
            return None
        if wanted == 1:
            return self._lone_replica_refusal(move, disruption)
        needed = max(1, wanted - disruption.allowed_down(wanted))
        if ready - unproven - self._is_available(move.pod, move.workload) >= needed:
            return None
        why = f"{move.workload.kind} {move.workload.name} has {ready} of {wanted} pods Ready, and must keep {needed}"
        if unproven:
            why += f"; {unproven} of them only just became Ready, and so can't be counted on"
        ask_again = AskAgain.WHEN_ANSWERED
        if ready + self._table.paced_by_workload[move.workload] > needed:
            ask_again |= AskAgain.AFTER_OTHER_MOVES
        return Refusal(Reason("availability", why), ask_again=ask_again)

    def charges(self, move: Move) -> Iterable[Hashable]:
        return [move.workload] if move.costs_a_ready_pod else []

    def _lone_replica_refusal(self, move: Move, disruption: Disruption) -> Refusal | None:
        if disruption.lone_replica == "Evict":
            return None
        cause = "loneReplica is Keep"
        if disruption.lone_replica == "Surge":
            cause = f"it can't be surged: {why_no_surge(self._state.projection.cluster, move.pod)}"
        return Refusal(Reason("lone-replica", f"it is the only replica, and {cause}"), concerns="pod")

    def _count(self, workload: Workload) -> ReplicaCounts:
        staying = [pod for pod in workload.live.values() if not self._table.takes(pod)]
        wanted = workload.declared_replicas
        if wanted is None:
            # Pods are all there is to go by, and one that was moved may not have been recreated yet.
            first = self._table.first_of(workload)
            wanted = max(len(staying), first.wanted if first else 0)
        ready = [pod for pod in staying if pod.status.ready]
        return ReplicaCounts(wanted, len(ready), sum(not self._is_available(pod, workload) for pod in ready))

    def _is_available(self, pod: Pod, workload: Workload) -> bool:
        """A crash loop is Ready now and then, so a pod that has restarted must have soaked since."""
        seconds: float = workload.min_ready_seconds
        if pod.status.restarts and pod.ready_since is not None:
            seconds = max(seconds, self._state.disruption.soak_seconds)
        # A replacement that this run saw soak needs no timestamp, so a node whose clock is ahead holds nothing up.
        return not seconds or str(pod) in self._table.succeeded or has_been_ready_for(pod, seconds, self._wave_began)
