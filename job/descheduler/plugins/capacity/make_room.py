from collections.abc import Iterator
from typing import Annotated, NamedTuple

from descheduler.cluster.needs import Needs
from descheduler.cluster.node_set import union
from descheduler.cluster.nodes import Node
from descheduler.cluster.pod import Pod
from descheduler.placement.goal import MOVE, Goal
from descheduler.plugins.capacity.cheapest_cover import cheapest_cover, weight_of
from descheduler.plugins.interface.cycle import Cycle, Eviction, Trial
from descheduler.plugins.interface.plugin import BalancePlugin
from descheduler.policy.arguments import Duration, ScopedArguments, about
from descheduler.policy.duration import parse_duration
from descheduler.reasons import Reason
from descheduler.wording import age, plural

_MOST_PENDING_PODS = 30
_MOST_ATTEMPTS = 25


class MakeRoomArgs(ScopedArguments):
    min_pending_time: Annotated[Duration, about("How long a pod must have been unschedulable.")] = "5m"

    def waiting_times(self) -> Iterator[float]:
        yield parse_duration(self.min_pending_time)


class _Plan(NamedTuple):
    pending: Pod
    node: Node
    victims: list[Pod]


class _Setback(NamedTuple):
    why: str
    culprit: Pod | None


class MakeRoomForPendingPods(BalancePlugin[MakeRoomArgs]):
    """Moves pods together, so that a Pending pod fits where the room for it was scattered."""

    Args = MakeRoomArgs

    def __init__(self, args: MakeRoomArgs) -> None:
        super().__init__(args)
        self._plans: list[_Plan] = []
        self._may_move: dict[Pod, bool] = {}

    def needs(self) -> Needs:
        return Needs(affinity_terms=True, placement_queries=True)

    def run(self, cycle: Cycle) -> None:
        waiting = self._waiting_pods(cycle)
        if not waiting:
            cycle.note(f"no pod has been unschedulable for {age(parse_duration(self.args.min_pending_time))}")
        hopeless: dict[object, str] = {}
        attempts = 0
        for pod in waiting:
            likeness = pod.namespace, pod.spec, pod.labels
            if likeness not in hopeless and attempts < _MOST_PENDING_PODS:
                attempts += 1
                if why := self._plan_for(cycle, pod):
                    hopeless[likeness] = why
                    cycle.warn(f"no room can be made for {pod}: {why}")
                    cycle.note(f"no room can be made for {pod}: {why}")
        goal = _goal(self._plans)
        for plan in self._plans:
            cycle.note(f"{plan.pending} fits {plan.node.name} without any move")
            reason = Reason(
                "make-room", f"its move makes room on {plan.node.name} for {plan.pending}, which is Pending"
            )
            cycle.evict_all(Eviction(pod, reason, goal) for pod in plan.victims)

    def explain(self, cycle: Cycle, pod: Pod) -> str:
        return "no Pending pod needs its room, or the room is cheaper to make elsewhere"

    def _waiting_pods(self, cycle: Cycle) -> list[Pod]:
        """The most important first, and then those that have waited longest. A nominated pod has its room."""
        latest, scope = cycle.now - parse_duration(self.args.min_pending_time), self.scope()
        waiting = [
            pod
            for pod in cycle.cluster.unscheduled
            if pod.live and pod in scope and not pod.status.nominated_node_name and not cycle.is_replacement(pod)
            if (since := pod.unschedulable_since) is not None and min(since, cycle.now) <= latest
        ]
        return sorted(waiting, key=lambda pod: (-(pod.spec.priority or 0), pod.unschedulable_since))

    def _plan_for(self, cycle: Cycle, pod: Pod) -> str | None:
        """Adds a plan for the pod, or says why there is none."""
        if not cycle.placement.can_forecast(pod):
            return "where it would fit can't be forecast"
        with cycle.trial() as trial:
            _play(cycle, trial, self._plans)
            feasible = cycle.placement.feasible_nodes(pod)
        for node in [cycle.cluster.nodes.first(feasible)] if feasible else ():
            if self._try(cycle, _Plan(pod, node, [])) is None:
                return None
        permitted = (
            cycle.placement.permitted_nodes(pod) & cycle.node_set & ~union(plan.node.bit for plan in self._plans)
        )
        if not permitted:
            return "no node that is left would take it, however empty"
        options = [
            plan for node in cycle.cluster.nodes.members(permitted) if (plan := self._cheapest_on(cycle, pod, node))
        ]
        why = "on every node that would take it, too much belongs to pods that can't move or are more important"
        for _ in range(_MOST_ATTEMPTS):
            if not options:
                break
            options.remove(plan := min(options, key=_cost))
            if (setback := self._try(cycle, plan)) is None:
                return None
            moves = plural(len(plan.victims), "move")
            why = f"the cheapest ways don't work; with {moves} from {plan.node.name}, {setback.why}"
            if setback.culprit in plan.victims:
                self._may_move[setback.culprit] = False
                options += filter(None, [self._cheapest_on(cycle, pod, plan.node)])
        return why

    def _cheapest_on(self, cycle: Cycle, pod: Pod, node: Node) -> _Plan | None:
        shortfall = cycle.placement.shortfall(pod, node)
        if any(
            amount > node.allocatable.get(name, 0)
            for name, amount in pod.spec.demand.requests.items()
            if name in shortfall
        ):
            return None
        lesser = [each for each in cycle.on_node(node) if (each.spec.priority or 0) <= (pod.spec.priority or 0)]
        # Whether a pod may move is dear to find out, so it is asked only of those that would be chosen.
        while (
            victims := cheapest_cover([each for each in lesser if self._may_move.get(each, each.live)], shortfall, node)
        ) is not None:
            if all(self._check_may_move(cycle, each) for each in victims):
                return _Plan(pod, node, victims)
        return None

    def _check_may_move(self, cycle: Cycle, pod: Pod) -> bool:
        if pod not in self._may_move:
            with cycle.trial() as trial:
                recreated = pod.controller is not None and not pod.belongs_to_its_node
                allowed = recreated and trial.move(pod, MOVE, forecast=False) is None
            self._may_move[pod] = allowed and cycle.placement.can_forecast(pod)
        return self._may_move[pod]

    def _try(self, cycle: Cycle, plan: _Plan) -> _Setback | None:
        """Earlier plans are tried again with it, since their pods must now keep off its node too."""
        with cycle.trial() as trial:
            setback = _play(cycle, trial, [*self._plans, plan])
        if setback is None:
            self._plans.append(plan)
        return setback


def _play(cycle: Cycle, trial: Trial, plans: list[_Plan]) -> _Setback | None:
    goal = _goal(plans)
    for plan in plans:
        for victim in plan.victims:
            if why := trial.move(victim, goal):
                return _Setback(why, victim)
        if not cycle.placement.feasible_nodes(plan.pending) & plan.node.bit:
            return _Setback(f"{plan.pending} would still not fit", None)
        trial.place(plan.pending, plan.node)
    return None


def _cost(plan: _Plan) -> tuple[int, float]:
    return len(plan.victims), sum(weight_of(pod, plan.node) for pod in plan.victims)


def _goal(plans: list[_Plan]) -> Goal:
    cleared = union(plan.node.bit for plan in plans)
    return Goal(
        objection=lambda node, _: "whose room is for a Pending pod" if node.bit & cleared else None, clearing=cleared
    )
