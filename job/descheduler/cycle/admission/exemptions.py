"""The pods that are left alone: those that opted out, and those that a move would interrupt."""

from descheduler.cluster.pod import DO_NOT_DISRUPT, EVICT, PREFER_NO_EVICTION, SAFE_TO_EVICT, Pod
from descheduler.cycle.admission.rule import Refusal, Rule
from descheduler.cycle.moves.move import Move
from descheduler.reasons import Reason

_DRAINING_TAINTS = ("karpenter.sh/disrupted", "ToBeDeletedByClusterAutoscaler")


class Exemptions(Rule):
    def refusal(self, move: Move) -> Refusal | None:
        pod = move.pod
        if not pod.active or EVICT in pod.annotations:
            return None
        why = self._opted_out(pod) or (self._interrupted(move) if move.goal.must_move else None)
        return Refusal(why, concerns="pod") if why else None

    def _opted_out(self, pod: Pod) -> Reason | None:
        for key, value in ((DO_NOT_DISRUPT, "true"), (SAFE_TO_EVICT, "false")):
            if pod.annotations.get(key) == value:
                return Reason("opted-out", f'it is annotated {key}: "{value}"')
        if PREFER_NO_EVICTION in pod.annotations:
            return Reason("opted-out", f"it is annotated {PREFER_NO_EVICTION}")
        for taint in self._state.projection.cluster.nodes.by_name[pod.node].taints:
            if taint.key in _DRAINING_TAINTS:
                return Reason("autoscaler-draining", f"an autoscaler is already draining its node ({taint.key})")
        return None

    def _interrupted(self, move: Move) -> Reason | None:
        pod, workload = move.pod, move.workload
        if workload.runs_to_completion:
            return Reason("job", "it belongs to a Job, whose work would be lost")
        if pod.status.phase == "Running" and not pod.status.ready and not pod.status.restarts:
            return Reason("starting", "it is still starting: running, not yet Ready, and never restarted")
        if workload.is_rolling_out:
            return Reason("rollout", f"{workload.kind} {workload.name} is in a rollout")
        return None
