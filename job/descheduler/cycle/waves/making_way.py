"""`placement.makeWay`: moving other pods aside, for those that a plugin wants moved and that have nowhere to go."""

from collections.abc import Callable, Sequence

from descheduler.cluster.pod import Pod
from descheduler.plugins.capacity.room_search import RoomSearch
from descheduler.plugins.interface.cycle import Cycle, Eviction
from descheduler.reasons import Reason


def make_way(
    cycle: Cycle, stuck: Sequence[Eviction], *, others_are_moving: bool, give_up: Callable[[Pod, str], None]
) -> None:
    """Only the pods that are in the way go now. The plugin asks for its own pods again in a later wave."""
    search, served_nodes, wanting = RoomSearch(cycle, cycle.nodes_that_plugins_object_to), set[str](), []
    with cycle.trial() as trial:
        for eviction in stuck:
            if trial.move(eviction.pod, eviction.goal, forecast=False) is None:
                trial.roll_back()
                if trial.move(eviction.pod, eviction.goal):
                    wanting.append(eviction)
                elif others_are_moving:
                    return  # It has a place, and only waits its turn. The pods that make way must not take that.
            trial.roll_back()
    for pod, _, goal in wanting:
        # A plugin may offer all of a node's pods when it wants just one of them moved.
        if pod.node not in served_nodes:
            if why := search.add(pod, goal):
                give_up(pod, why)
            served_nodes.update(each.pod.node for each in search.openings)
    for pod, _, node, victims in search.openings:
        reason = Reason("make-way", f"its move makes way on {node.name} for {pod}, which must leave {pod.node}")
        for victim in victims:
            cycle.evict(victim, reason, search.goal_of(victim))
