"""Acts on how moves end: those of this cycle, and those that a killed cycle left open."""

from descheduler.cluster.workloads import Workload
from descheduler.cycle.acting.follower import Follower, Trail
from descheduler.cycle.admission.admission import Admission
from descheduler.cycle.admission.setbacks import workload_named
from descheduler.cycle.gateway import Gateway
from descheduler.cycle.history.history import History, RecordedMove
from descheduler.cycle.journal.entries import Followed, Journal
from descheduler.cycle.moves.move import Replacement, Restart
from descheduler.placement.projection import Projection


class Aftermath:
    def __init__(
        self,
        admission: Admission,
        projection: Projection,
        follower: Follower,
        gateway: Gateway,
        history: History,
        journal: Journal,
    ) -> None:
        self._pace, self._setbacks, self._projection = admission.pace, admission.setbacks, projection
        self._follower, self._gateway, self._history, self._journal = follower, gateway, history, journal

    def take_in(self, trail: Trail, end: Replacement) -> None:
        move = trail.move
        self._journal.add(Followed(move, end))
        self._pace.ended(move, end)
        if end.failed:
            self._setbacks.failed(
                move.workload, f"the replacement of {move.pod.name} {end.detail}", trail.templates, move.at
            )
            if move.method == "surge":
                self._take_back(move.workload, move.restart)
                self._follower.forget(trail)
        elif end.outcome == "futile":
            self._setbacks.was_futile(
                move.workload, f"the replacement of {move.pod.name} {end.detail}", trail.templates
            )
        elif end.outcome == "ready" and move.pod.serving:
            self._setbacks.succeeded(move.workload)
        if end.failed or end.outcome == "futile":
            self._gateway.save(self._history)  # A back-off must survive a kill. The cycle's end reports any fault.

    def close_open_moves(self, wait_seconds: float) -> None:
        """Judges them by the cluster as it is now. One that still has time may belong to a job that is running."""
        for recorded in [each for each in self._history.contents.moves if each.outcome == "started"]:
            self._close(recorded, overdue=self._gateway.now() - recorded.at > wait_seconds)

    def _close(self, recorded: RecordedMove, *, overdue: bool) -> None:
        workload, workloads = workload_named(recorded.workload), self._projection.cluster.workloads
        live = [pod for pod in workloads.pods(workload) if pod.live]
        newer = [pod for pod in live if pod.key != recorded.uid and (pod.created or 0) >= recorded.at - 2]
        still_there = any(pod.key == recorded.uid for pod in live)
        troubled = next((pod for pod in newer if not pod.status.ready), None)
        if newer and not troubled and not (still_there and recorded.method == "evict"):
            self._history.note_end(recorded.uid, "ready", to_node=newer[0].node, replacement=str(newer[0]))
        elif not overdue:
            return
        elif still_there and not (troubled and recorded.restart):
            if recorded.restart:
                self._take_back(workload, Restart(*recorded.restart))
            self._history.forget(recorded.uid)
        elif troubled or len(live) < (workloads.declared_replicas(workload) or 0):
            outcome = "missing" if not troubled else "unready" if troubled.node else "pending"
            detail = "was still not Ready when a later cycle looked"
            self._history.note_end(recorded.uid, outcome, detail, replacement=str(troubled) if troubled else None)
            rolled = len(workloads.revisions(workload) - set(recorded.templates)) > (recorded.method == "surge")
            if recorded.was_ready and not rolled:
                why = f"the replacement of {recorded.pod} {detail}"
                self._setbacks.failed(workload, why, set(recorded.templates), recorded.at)
                if recorded.restart:
                    self._take_back(workload, Restart(*recorded.restart))
        else:
            self._history.note_end(recorded.uid, "evicted", "its cycle ended before the replacement was seen")

    def _take_back(self, workload: Workload, restart: Restart) -> None:
        if fault := self._gateway.take_back(workload, restart):
            self._journal.warn(f"cannot take back the surge of {workload}; its old pod keeps serving: {fault}")
