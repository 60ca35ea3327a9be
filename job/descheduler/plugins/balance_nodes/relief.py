"""Plans the moves that bring the fullest nodes down to their lines, and makes those whose turn has come.

Most moves help at once: they take a pod from a node above its line to one that stays within its own. Each lowers the
sum of all excess, which is why it settles. The others only make way, and need the whole plan to work on paper.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache

import numpy as np

from descheduler.cluster.node_set import NO_NODES, NodeSet, union
from descheduler.cluster.nodes import Node
from descheduler.cluster.pod import Pod, priority_order
from descheduler.placement.goal import Arrivals, Goal
from descheduler.plugins.balance_nodes.levels import Levels, Vector
from descheduler.plugins.balance_nodes.pools import Reach
from descheduler.plugins.balance_nodes.search import Mask, Search
from descheduler.plugins.capacity.room_search import why_it_cannot_move
from descheduler.plugins.interface.cycle import Cycle, Outcome
from descheduler.reasons import Reason

_NODES_IN_A_GROUP, _PARTNERS_OF_A_GROUP, _PARTNERS_OF_A_NODE = 16, 32, 12
_GROUPS_SEARCHED_THOROUGHLY, _THOROUGH_ROUNDS = 3, 2
_MOST_PLANS_FOR_A_GROUP = 6


Plan = dict[Pod, Node]
"""Where the pods that have yet to move are meant to go."""


@dataclass
class _Memory:
    """What one wave leaves for the next."""

    thorough_plan: Plan = field(default_factory=Plan)
    stuck_nodes: set[str] = field(default_factory=set)
    """Those that no single move could help."""
    why_immovable: dict[Pod, str] = field(default_factory=dict)


class Relief:
    def __init__(self, cycle: Cycle, levels: Levels, unwanted: Callable[[Pod], NodeSet], *, one_per_node: bool) -> None:
        """`unwanted` gives the nodes where another plugin would object to a pod."""
        self._cycle, self._levels, self._unwanted, self._one_per_node = cycle, levels, unwanted, one_per_node
        self._reach = cache(Reach(cycle.cluster.nodes))
        self._places: dict[Pod, NodeSet] = {}
        self._asked_for: set[Pod] = set()
        self._memory = cycle.remembered(_Memory)
        self.why_kept: dict[Pod, str] = {}
        self._is_busy = False
        """Whether some pod has gone in this wave, or waits for its turn."""

    def run(self) -> None:
        """The thorough search is dear, so where many nodes are too full it waits until nothing else helps."""
        cycle, over = self._cycle, self._levels.over()
        if over:
            cycle.ask_again()
        if len(over) > _NODES_IN_A_GROUP or self._one_per_node:
            stuck = self._memory.stuck_nodes
            for node in sorted(over, key=lambda node: node.name in stuck):
                if cycle.has_reached_its_limit() or (node.name in stuck and (self._is_busy or cycle.awaited)):
                    return
                self._relieve([node], rounds=0)
            if cycle.awaited or self._one_per_node:
                return
        for start in range(0, len(over), _NODES_IN_A_GROUP)[:_GROUPS_SEARCHED_THOROUGHLY]:
            if not (self._is_busy or cycle.has_reached_its_limit()):
                self._relieve(over[start : start + _NODES_IN_A_GROUP], rounds=_THOROUGH_ROUNDS)

    def tenants(self, node: Node) -> list[Pod]:
        pods = (pod for pod in self._cycle.on_node(node) if pod.live and not pod.belongs_to_its_node)
        return sorted(pods, key=priority_order)

    def reason(self, node: Node) -> Reason:
        return Reason("over-the-mean", f"its node has {self._levels.describe(node)}")

    def obstacle(self, node: Node) -> str:
        """What holds back the pod that would relieve the node most."""
        levels = self._levels
        if self._cycle.has_reached_its_limit():
            return "maxNoOfPodsToEvictTotal is reached"
        if self._is_busy:
            return "the rest waits for other moves"
        if not (helpful := list(filter(self._helps_its_node, self.tenants(node)))):
            return "no pod is known to add to that, apart from those of the node itself, such as DaemonSets'"
        pod = min(helpful, key=lambda pod: levels.points_over(node, -levels.size_of(pod)))
        if not self._places_for(pod) & levels.with_room_for(levels.size_of(pod)):
            return self.why_kept.setdefault(pod, f"no node that could take {pod} would stay within the tolerance")
        return "no further move would be worth a restart"

    def _relieve(self, group: list[Node], rounds: int) -> None:
        """A plan rests on numbers alone. Where the forecast or a rule then refuses a move, another plan is made."""
        for _ in range(_MOST_PLANS_FOR_A_GROUP):
            plan = self._plan(group, rounds)
            if rounds:  # Now, since a full wave ends the plugin at any move.
                self._memory.thorough_plan = plan
            if not plan:
                self._memory.stuck_nodes.update(node.name for node in group)
            has_held = self._make_helpful_moves(plan)
            if has_held and plan and rounds and not (self._is_busy or self._cycle.awaited):
                has_held = self._make_way(plan, group[0])
            if has_held:
                return

    def _plan(self, group: list[Node], rounds: int) -> Plan:
        cycle, levels = self._cycle, self._levels
        earlier = {pod: node for pod, node in self._memory.thorough_plan.items() if rounds and node.bit & levels.nodes}
        reaches = {self._reach(pod.spec) for node in group for pod in self.tenants(node)}
        involved = levels.roomiest(reaches, _PARTNERS_OF_A_GROUP if rounds else _PARTNERS_OF_A_NODE)
        involved |= union(node.bit for node in [*group, *earlier.values()])
        involved |= cycle.cluster.nodes.named(pod.node for pod in earlier) & levels.nodes
        nodes = list(cycle.cluster.nodes.members(involved))
        row = {node.name: number for number, node in enumerate(nodes)}
        pods = [pod for node in (nodes if rounds else group) for pod in self.tenants(node) if cycle.evictable(pod)]
        if not pods:
            return Plan()

        def may_go_to(number: int) -> Mask:
            places = self._places_for(pods[number])
            return np.array([bool(node.bit & places) for node in nodes])

        homes, sizes = np.array([row[pod.node] for pod in pods]), np.array([levels.size_of(pod) for pod in pods])
        search = Search(levels.rooms_on(nodes), levels.capacities_of(nodes), homes, sizes, may_go_to)
        still_meant = {
            pod: node.name for pod, node in earlier.items() if pod in pods and self._places_for(pod) & node.bit
        }
        found = search.destinations(np.array([row[still_meant.get(pod, pod.node)] for pod in pods]), rounds)
        return Plan((pod, nodes[at]) for pod, at, home in zip(pods, found, homes, strict=True) if at != home)

    def _make_helpful_moves(self, plan: Plan) -> bool:
        """Says whether the plan has held. The pods that go are taken out of it."""
        cycle, failed, relieved = self._cycle, list[Pod](), set[str]()
        for pod in list(plan):
            home = cycle.nodes[pod.node]
            if self._one_per_node and (home.name in relieved or cycle.evicted_in_earlier_waves(home)):
                continue
            if self._helps_its_node(pod) and self._has_room(pod, plan):
                relieved.add(home.name)
                if not self._move(pod, self.reason(home), plan, self._goal(pod, plan)):
                    failed.append(pod)
        if cycle.steers and (self._is_busy or cycle.awaited):
            return True  # The taints that these pods need may only be at odds with other moves.
        # Any node with room will do where the plan's can't be had, though that may spoil the plan for others.
        failed = [
            pod
            for pod in failed
            if not self._move(pod, self.reason(cycle.nodes[pod.node]), plan, self._goal(pod, Plan()))
        ]
        for pod in failed:
            self._give_up(pod)
        return not failed

    def _make_way(self, plan: Plan, fullest: Node) -> bool:
        """Says whether the plan has held."""
        first, *others = order = list(self._in_order(plan))
        with self._cycle.trial() as trial:
            for pod in order:
                if why := trial.move(pod, self._goal(pod, plan)):
                    self.why_kept[pod], self._places[pod] = why, self._places_for(pod) & ~plan[pod].bit
                    return False
                trial.end_wave()
        why = f"its move makes way for pods of {fullest.name}, which has {self._levels.describe(fullest)}"

        def move(pod: Pod) -> bool:
            reason = self.reason(self._cycle.nodes[pod.node]) if self._helps_its_node(pod) else Reason("make-way", why)
            return self._move(pod, reason, plan, self._goal(pod, plan))

        if not move(first):
            self._give_up(first)
            return False
        for pod in others:
            if self._has_room(pod, plan):
                move(pod)
        return True

    def _helps_its_node(self, pod: Pod) -> bool:
        levels, home = self._levels, self._cycle.nodes[pod.node]
        return levels.points_over(home, -levels.size_of(pod)) < levels.points_over(home)

    def _has_room(self, pod: Pod, plan: Plan) -> bool:
        size = self._levels.size_of(pod)
        return bool(((self._levels.room_on(plan[pod]) >= size) | (size <= 0)).all())

    def _in_order(self, plan: Plan) -> Iterator[Pod]:
        """A pod whose destination has room comes first. Where two trade places, one node is too full in between."""
        levels, left = self._levels, dict(plan)
        changes: dict[str, Vector | float] = {}

        def overshoot(pod: Pod) -> float:
            return levels.points_over(left[pod], changes.get(left[pod].name, 0) + levels.size_of(pod))

        while left:
            yield (pod := min(left, key=overshoot))
            for name, change in (pod.node, -levels.size_of(pod)), (left.pop(pod).name, levels.size_of(pod)):
                changes[name] = changes.get(name, 0) + change

    def _places_for(self, pod: Pod) -> NodeSet:
        """Where it could go if there were room. That is dear to find out."""
        if pod not in self._places:
            if why := self._memory.why_immovable.get(pod) or why_it_cannot_move(self._cycle, pod):
                self.why_kept[pod] = self._memory.why_immovable[pod] = why
                self._places[pod] = NO_NODES
            else:
                others = self._reach(pod.spec) & ~self._cycle.nodes[pod.node].bit
                self._places[pod] = others & self._cycle.placement.permitted_nodes(pod) & ~self._unwanted(pod)
        return self._places[pod]

    def _give_up(self, pod: Pod) -> None:
        """Its twins on the node would fare no better."""
        for each in self.tenants(self._cycle.nodes[pod.node]):
            if (each.spec, each.labels) == (pod.spec, pod.labels):
                self._places[each] = NO_NODES
                self.why_kept.setdefault(each, f"the scheduler would not put {each} where it helps")

    def _move(self, pod: Pod, reason: Reason, plan: Plan, goal: Goal) -> bool:
        """Says whether it went or only waits. No move is made against the forecast, even without Enforce."""
        is_asked_again = pod in self._asked_for  # The report needs only one refusal of it.
        with self._cycle.trial() as trial:
            if (is_asked_again or not self._cycle.enforcing) and trial.move(pod, goal):
                return False
        self._asked_for.add(pod)
        if outcome := self._cycle.evict(pod, reason, goal):
            self._levels.note_departure(pod)
            del plan[pod]
        self._is_busy |= outcome is not Outcome.FUTILE
        return outcome is not Outcome.FUTILE

    def _goal(self, pod: Pod, plan: Plan) -> Goal:
        """The node that the plan names, or any other with room that the plan doesn't count on."""
        planned, unwanted = dict(plan), self._unwanted(pod) | ~self._reach(pod.spec)

        def objection(node: Node, arrivals: Arrivals) -> str | None:
            if node.bit & unwanted:
                return "where a soft taint or another plugin objects to it"
            if node is planned.get(pod):
                return None
            expected = [each for each, destination in planned.items() if destination is node]
            return self._levels.why_too_full(pod, node, {*expected, *arrivals.arriving_on(node)})

        return Goal(objection=objection, is_optional=True)
