"""A cluster that applies budgets as the API server would, and puts each replacement where the forecast says."""

from collections import Counter
from collections.abc import Mapping
from itertools import count

from msgspec import structs

from descheduler.cluster.changes import Changes, Name, name_of
from descheduler.cluster.cluster import PodChange
from descheduler.cluster.constraints import AVOID, PREFER_NO_SCHEDULE, Taint
from descheduler.cluster.nodes import without_steering_taint
from descheduler.cluster.objects import BUDGET, NODE, POD, Budget
from descheduler.cluster.pod import Pod
from descheduler.cycle.admission.budgets import Budgets
from descheduler.cycle.gateway import Gateway
from descheduler.cycle.history.history import History, as_text
from descheduler.cycle.moves.move import Answer, Move
from descheduler.paper.measurements import carry_measurements_along
from descheduler.paper.pods import replacement_for, running_on, schedule_waiting_pods
from descheduler.placement.projection import Projection

_IDLE_STEP_SECONDS = 10


class PaperCluster(Gateway):
    def __init__(self, projection: Projection, now: float, *, autoscaled: bool = False) -> None:
        """With `autoscaled`, a replacement that fits nowhere becomes Ready all the same, on a node yet to come."""
        self._projection, self._now, self._autoscaled = projection, now, autoscaled
        self._waited = 0.0
        self._budgets = Budgets(projection)
        self._moves: list[Move] = []
        self._taints: dict[str, str | None] = {}
        self._serial_numbers = count(1)
        self._replaced: list[tuple[Pod, Pod]] = []
        self._budgets_as_read: dict[Name, Budget] = {}
        self._healthy_gained: Counter[Name] = Counter()
        self._history: History | None = None
        self._may_schedule = False

    def now(self) -> float:
        return self._now

    def elapsed(self) -> float:
        return self._waited

    def move_clock_to(self, now: float) -> None:
        self._now = max(self._now, now)

    def carry_out(self, move: Move) -> Answer:
        if refusal := self._budgets.refusal(move):
            return Answer("blocked", refusal.why)
        self._budgets.reserve(move)
        self._moves.append(move)
        return Answer("planned")

    def set_steering_taints(self, values: Mapping[str, str | None], *, winding_up: bool = False) -> dict[str, str]:
        self._taints |= values
        return {}

    def save(self, history: History) -> str | None:
        self._history = history
        history.unsaved.clear()
        return None

    def wait_for_changes(self) -> Changes:
        changes = self._next_changes()
        self._waited += 0 if changes else _IDLE_STEP_SECONDS
        return changes

    def settle(self, *, schedule: bool = False) -> None:
        """Brings the projection's cluster to where the cycle leaves it, ready for another."""
        self._projection.end_wave()
        self._may_schedule |= schedule
        while changes := self._next_changes():
            self._projection.apply(changes)
        cluster = self._projection.cluster
        carry_measurements_along(cluster, self._replaced)
        self._replaced = []
        if self._history:
            cluster.inventory.history = as_text(self._history.contents)

    def recreate(self, pods: list[Pod]) -> None:
        """These pods are lost, and their controllers make new ones, which wait for the scheduler.

        The new pods are as old as the lost ones, or `minPodAge` would hide what the policy makes of them.
        """
        recreated = (pod for pod in pods if pod.live and pod.controller and not pod.belongs_to_its_node)
        made = {pod: replacement_for(pod, next(self._serial_numbers), pod.created or self._now) for pod in recreated}
        self._replaced += made.items()
        self._projection.apply(self._as_changes([PodChange(pod, made.get(pod)) for pod in pods]))
        self._may_schedule = True

    def _next_changes(self) -> Changes:
        if self._moves or self._taints:
            moves, self._moves, self._may_schedule = self._moves, [], self._may_schedule or bool(self._moves)
            self._budgets.begin_wave()
            changes = self._as_changes([PodChange(move.pod, self._replacement(move)) for move in moves])
            self._add_taints(changes)
            return changes
        if self._may_schedule:
            self._may_schedule = False
            return self._as_changes(schedule_waiting_pods(self._projection, self._now, autoscaled=self._autoscaled))
        return Changes()

    def _replacement(self, move: Move) -> Pod | None:
        if not move.expects_replacement:
            return None
        pod = replacement_for(move.pod, next(self._serial_numbers), self._now)
        node = move.pod.node if move.pod.belongs_to_its_node else move.forecast and move.forecast.node
        self._replaced.append((move.pod, pod))
        return running_on(pod, node, self._now) if node else pod

    def _as_changes(self, pod_changes: list[PodChange]) -> Changes:
        changes, touched = Changes(), set[Name]()
        for old, new in pod_changes:
            if old:
                changes.delete(POD, old)
            if new:
                changes.put(POD, new)
            for pod, gain in ((old, -1), (new, 1)):
                for budget in self._projection.cluster.budgets_of(pod) if pod and pod.serving else ():
                    self._budgets_as_read.setdefault(name_of(budget), budget)
                    self._healthy_gained[name_of(budget)] += gain
                    touched.add(name_of(budget))
        for name in sorted(touched):
            changes.put(BUDGET, _recounted(self._budgets_as_read[name], self._healthy_gained[name]))
        return changes

    def _add_taints(self, changes: Changes) -> None:
        for source in self._projection.cluster.inventory.objects[NODE] if self._taints else ():
            if source.metadata.name in self._taints:
                node, value = without_steering_taint(source), self._taints[source.metadata.name]
                ours = () if value is None else (Taint(AVOID, value, PREFER_NO_SCHEDULE),)
                changes.put(
                    NODE, structs.replace(node, spec=structs.replace(node.spec, taints=node.spec.taints + ours))
                )
        self._taints = {}


def _recounted(budget: Budget, gained: int) -> Budget:
    status = budget.status
    healthy, allowed = status.current_healthy + gained, status.disruptions_allowed + gained
    if gained > 0 and not status.disruptions_allowed:  # It may have been more than one pod short.
        allowed = min(allowed, healthy - status.desired_healthy)
    recounted = structs.replace(status, current_healthy=healthy, disruptions_allowed=max(0, allowed))
    return structs.replace(budget, status=recounted)
