"""The policy's limits on the evictions of one cycle."""

from collections import Counter
from collections.abc import Iterator

from descheduler.cluster.pod import Pod
from descheduler.cluster.workloads import Workload
from descheduler.cycle.admission.rule import Refusal, Rule
from descheduler.cycle.moves.move import Move
from descheduler.placement.projection import Projection
from descheduler.policy.model import Settings
from descheduler.reasons import Reason

TOTAL_LIMIT = "limit-total"
LIMIT_CODES = (TOTAL_LIMIT, "limit-node", "limit-namespace", "limit-workload")


class Limits(Rule):
    def __init__(self, settings: Settings, projection: Projection) -> None:
        self._settings, self._projection = settings, projection
        self._used: Counter[tuple[str, object]] = Counter()
        self._workload_limits: dict[Workload, int | None] = {}

    def refusal(self, move: Move) -> Refusal | None:
        for scope, subject, most in self._binding(move.pod, move.workload):
            if self._used[scope, subject] >= most:
                key = "maxNoOfPodsToEvict" + ("Total" if scope == "total" else f"Per{scope.title()}")
                return Refusal(Reason(f"limit-{scope}", f"{key} of {most} is reached"), counted=True)
        return None

    def reserve(self, move: Move) -> None:
        self.count(move.pod, move.workload)

    def release(self, move: Move) -> None:
        for scope, subject, _ in self._binding(move.pod, move.workload):
            self._used[scope, subject] -= 1

    def count(self, pod: Pod, workload: Workload) -> None:
        for scope, subject, _ in self._binding(pod, workload):
            self._used[scope, subject] += 1

    def _binding(self, pod: Pod, workload: Workload) -> Iterator[tuple[str, object, int]]:
        settings = self._settings
        for scope, subject, most in (
            ("total", None, settings.max_no_of_pods_to_evict_total),
            ("node", pod.node, settings.max_no_of_pods_to_evict_per_node),
            ("namespace", pod.namespace, settings.max_no_of_pods_to_evict_per_namespace),
            ("workload", workload, self._workload_limit(workload) if pod.owners and pod.active else None),
        ):
            if most is not None:
                yield scope, subject, most

    def _workload_limit(self, workload: Workload) -> int | None:
        """A share is of the replicas that the workload had before this cycle first touched it."""
        if self._settings.max_no_of_pods_to_evict_per_workload is None:
            return None
        if workload not in self._workload_limits:
            replicas = sum(pod.live for pod in self._projection.cluster.workloads.pods(workload))
            self._workload_limits[workload] = self._settings.workload_limit(replicas)
        return self._workload_limits[workload]
