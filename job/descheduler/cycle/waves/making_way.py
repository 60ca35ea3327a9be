"""`placement.makeWay`: moving other pods aside, for those that a plugin wants moved and that have nowhere to go."""

from collections.abc import Callable, Sequence

from descheduler.cluster.node_set import NodeSet, union
from descheduler.cluster.nodes import Node
from descheduler.cluster.pod import Pod
from descheduler.plugins.capacity.room_search import RoomSearch
from descheduler.plugins.interface.cycle import Cycle, Eviction
from descheduler.reasons import Reason


def make_way(
    cycle: Cycle,
    stuck: Sequence[Eviction],
    begun: dict[str, tuple[Pod, Node]],
    *,
    others_are_moving: bool,
    give_up: Callable[[Pod, str], None],
) -> None:
    """Only the pods that are in the way go now. The plugin asks for its own pods again in a later wave.

    `begun` holds the openings of earlier waves. They are finished first, and the new ones are added to it.
    """

    def nodes_to_avoid(pod: Pod) -> NodeSet:
        return cycle.nodes_that_plugins_object_to(pod) | ~cycle.cluster.nodes.tolerated(pod.spec.tolerations, None)

    search, served_nodes, wanting = RoomSearch(cycle, nodes_to_avoid), set[str](), []
    with cycle.trial() as trial:
        for eviction in stuck:
            if trial.move(eviction.pod, eviction.goal, forecast=False) is None:
                trial.roll_back()
                if trial.move(eviction.pod, eviction.goal):
                    wanting.append(eviction)
                elif others_are_moving:
                    return  # It has a place, and only waits its turn. The pods that make way must not take that.
            trial.roll_back()
    for pod, _, goal in sorted(wanting, key=lambda each: each.pod.key not in begun):
        # A plugin may offer all of a node's pods when it wants just one of them moved.
        if pod.node not in served_nodes:
            others = union(node.bit for key, (_, node) in begun.items() if key != pod.key)
            if why := search.add(pod, goal, among=begun[pod.key][1].bit if pod.key in begun else ~others):
                give_up(pod, why)
                if not others_are_moving:
                    begun.pop(pod.key, None)
            served_nodes.update(each.pod.node for each in search.openings)
    for pod, _, node, victims in search.openings:
        reason = Reason("make-way", f"its move makes way on {node.name} for {pod}, which must leave {pod.node}")
        for victim in victims:
            if cycle.evict(victim, reason, search.goal_of(victim)):
                begun[pod.key] = pod, node
