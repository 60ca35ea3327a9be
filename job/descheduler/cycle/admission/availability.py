"""A Ready pod goes only if its workload can spare it."""

from collections import Counter
from collections.abc import Callable

from descheduler.cluster.workloads import Workload
from descheduler.cycle.admission.rule import Refusal, Rule
from descheduler.cycle.admission.surge import why_no_surge
from descheduler.cycle.moves.move import Move, Strength
from descheduler.placement.projection import Projection
from descheduler.policy.disruption import Disruption
from descheduler.reasons import Reason


class Availability(Rule):
    """Without a `disruption` block it refuses nothing, but still counts, so that reports can show the impact."""

    def __init__(
        self, disruption: Disruption | None, projection: Projection, under_way: Callable[[Workload], int]
    ) -> None:
        """`under_way` counts a workload's moves that are waiting for their replacements."""
        self._disruption, self._projection, self._under_way = disruption, projection, under_way
        self._at_wave_start: dict[Workload, Strength] = {}
        self._taken: Counter[Workload] = Counter()
        self._most_seen: dict[Workload, int] = {}
        self._gone_before = frozenset(projection.gone)

    def strength_of(self, workload: Workload) -> Strength:
        if workload not in self._at_wave_start:
            self._at_wave_start[workload] = self._count(workload)
        wanted, ready = self._at_wave_start[workload]
        return Strength(wanted, ready - self._taken[workload])

    def refusal(self, move: Move) -> Refusal | None:
        disruption, (wanted, ready) = self._disruption, move.strength
        if disruption is None or not move.costs_a_ready_pod:
            return None
        if wanted == 1:
            return self._lone_replica_refusal(move, disruption)
        needed = max(1, wanted - disruption.allowed_down(wanted))
        if ready > needed:
            return None
        why = f"{move.workload.kind} {move.workload.name} has {ready} of {wanted} pods Ready, and must keep {needed}"
        returning = self._taken[move.workload] + self._under_way(move.workload)
        return Refusal(Reason("availability", why), counted=True, passing=ready + returning > needed)

    def reserve(self, move: Move) -> None:
        self._taken[move.workload] += move.costs_a_ready_pod

    def release(self, move: Move) -> None:
        self._taken[move.workload] -= move.costs_a_ready_pod

    def begin_wave(self) -> None:
        self._at_wave_start.clear()
        self._taken.clear()
        self._gone_before = frozenset(self._projection.gone)

    def _lone_replica_refusal(self, move: Move, disruption: Disruption) -> Refusal | None:
        if disruption.lone_replica == "Evict":
            return None
        cause = "loneReplica is Keep"
        if disruption.lone_replica == "Surge":
            cause = f"it can't be surged: {why_no_surge(self._projection.cluster, move.pod, move.workload)}"
        return Refusal(Reason("lone-replica", f"it is the only replica, and {cause}"), about_this_pod=True)

    def _count(self, workload: Workload) -> Strength:
        workloads = self._projection.cluster.workloads
        live = [pod for pod in workloads.pods(workload) if pod.live and pod not in self._gone_before]
        wanted = workloads.declared_replicas(workload)
        if wanted is None:
            # Pods are all there is to go by, and one that this cycle evicted may not have been recreated yet.
            wanted = self._most_seen[workload] = max(len(live), self._most_seen.get(workload, 0))
        return Strength(wanted, sum(pod.status.ready for pod in live))
