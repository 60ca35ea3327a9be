"""The soft taints that send replacements away from nodes where they would mend nothing."""

from collections.abc import Iterable

from descheduler.cluster.node_set import NO_NODES, NodeSet
from descheduler.cycle.gateway import Gateway
from descheduler.cycle.journal.entries import Failure, Journal, Steered
from descheduler.placement.projection import Projection
from descheduler.policy.model import Settings

EMPTIED_NODE_SECONDS = 3600
_SPARE_SECONDS = 600


class Steering:
    def __init__(self, settings: Settings, projection: Projection, gateway: Gateway, journal: Journal) -> None:
        self._projection, self._gateway, self._journal = projection, gateway, journal
        self._wanted = settings.placement.steer
        self._move_seconds = (settings.disruption.wait_seconds if settings.disruption else 0) + _SPARE_SECONDS
        self._set: dict[str, bool] = {}
        """The nodes whose taint this cycle has set, or with False removed. It knows them better than the watch does."""
        self._to_be_emptied: dict[str, set[str]] = {}
        self._worth_keeping: set[str] = set()
        self._steerable = NO_NODES
        self.fault: str | None = None
        """Why a taint could not be set. After that, this cycle steers no more."""

    @property
    def enabled(self) -> bool:
        return self._wanted and self.fault is None

    @property
    def avoided(self) -> NodeSet:
        nodes = self._projection.cluster.nodes
        states = dict.fromkeys(nodes.steering_taints, True) | self._set
        return nodes.named(name for name, tainted in states.items() if tainted)

    def clear_expired(self) -> None:
        """What a killed run left, or what has had its hour. A value that is no time has expired too."""
        taints, now = self._projection.cluster.nodes.steering_taints, self._gateway.now()
        self._remove(
            name
            for name, value in taints.items()
            if not (value.isascii() and value.isdigit() and int(value[:20]) > now)
        )

    def begin_wave(self, steerable: NodeSet) -> None:
        self._steerable = steerable
        if not self._projection.awaited:  # No replacement is counting on them any more.
            self._remove(self._ours() - self._all_to_be_emptied())
        self._tell_projection()

    def plan_to_empty(self, profile: str, names: set[str], already_empty: set[str]) -> None:
        """Their taints stay from wave to wave. A node that the plugin has given up on takes pods again."""
        given_up = self._to_be_emptied.get(profile, set()) - names
        self._to_be_emptied[profile] = names
        self._worth_keeping |= already_empty
        self._remove(given_up & self._ours() - self._all_to_be_emptied())
        self._tell_projection()

    def note_departure(self, node: str) -> None:
        self._worth_keeping.add(node)

    def taint(self, nodes: NodeSet) -> None:
        """Returns once the server has confirmed every taint, or else with `fault` set."""
        now, emptied = self._gateway.now(), self._all_to_be_emptied()
        names = [node.name for node in self._projection.cluster.nodes.members(nodes)]
        self._set |= dict.fromkeys(names, True)  # Noted first, so that a cycle that is cut short still removes them.
        expiries = {
            name: str(int(now + (EMPTIED_NODE_SECONDS if name in emptied else self._move_seconds))) for name in names
        }
        faults = self._gateway.set_steering_taints(expiries)
        if confirmed := tuple(name for name in names if name not in faults):
            self._journal.add(Steered(confirmed, tainted=True))
        if faults:
            self.fault = "cannot taint the node {} for steering: {}".format(*next(iter(faults.items())))
            self._journal.add(Failure("eviction", self.fault))
            self._remove(names)
            self._tell_projection()

    def wind_up(self) -> None:
        """A node that is empty, or has begun to be emptied, keeps its taint until that expires."""
        self._remove(self._ours() - (self._all_to_be_emptied() & self._worth_keeping), winding_up=True)

    def _ours(self) -> set[str]:
        return {name for name, tainted in list(self._set.items()) if tainted}

    def _all_to_be_emptied(self) -> set[str]:
        return set[str]().union(*list(self._to_be_emptied.values()))

    def _remove(self, names: Iterable[str], *, winding_up: bool = False) -> None:
        if not (wanted := dict.fromkeys(sorted(names))):
            return
        faults = self._gateway.set_steering_taints(wanted, winding_up=winding_up)
        if removed := tuple(name for name in wanted if name not in faults):
            self._set |= dict.fromkeys(removed, False)
            self._journal.add(Steered(removed, tainted=False))
        for name, fault in list(faults.items())[:1]:
            self._journal.warn(f"cannot remove the steering taint from {name}: {fault}")

    def _tell_projection(self) -> None:
        self._projection.set_steering(self.avoided, self._steerable if self.enabled else NO_NODES)
