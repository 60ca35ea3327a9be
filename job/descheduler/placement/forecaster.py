"""What becomes of an evicted pod's replacement, and whether that helps."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import islice
from typing import Literal, NamedTuple

from descheduler.cluster.cluster import Cluster
from descheduler.cluster.nodes import Node, NodeSet
from descheduler.cluster.pod import Pod
from descheduler.cluster.pod_spec import DEFAULT_SCHEDULER
from descheduler.placement.contention import Contention
from descheduler.placement.scheduler import Options, Scheduler
from descheduler.placement.volumes import UnknownVolumeError, reachable_nodes
from descheduler.placement.world import World
from descheduler.policy.model import Placement

Objection = Callable[[Node, World], str | None]
# Past this many ties, any one node is too unlikely to be worth a look.
_TIES_EXAMINED = 100


@dataclass(frozen=True)
class Forecast:
    outcome: Literal["moves", "returns", "pending", "gone", "unknown"]
    node: str | None = None
    detail: str | None = None
    futile: str | None = None
    """Why the eviction would not help."""


class Move(NamedTuple):
    destination: Node | None
    after_original: bool = False
    """Whether the replacement is placed only once the evicted pod is gone."""
    options: Options | None = None


class Prospect(NamedTuple):
    forecast: Forecast
    moves: list[Move]
    """One for each world. None at all for a pod that takes up no room."""


class Forecaster:
    """Neither the timing of terminations nor the scheduler's tie-breaks can be known.

    So `Enforce` follows the cycle through two worlds that differ in both, and an eviction is
    futile if it is so in either. `Report` follows only the first.
    """

    def __init__(self, cluster: Cluster, settings: Placement) -> None:
        self._cluster, self._settings = cluster, settings
        self._scheduler = Scheduler(cluster)
        kinds = (True, False) if settings.mode == "Enforce" else (True,)
        packing = settings.scoring == "MostAllocated"
        self._worlds = [World(cluster, packing=packing, lingering=lingering) for lingering in kinds]
        cautious = settings.mode == "Enforce" and not settings.allow_pending
        self._contention = Contention(self._worlds[-1]) if cautious else None
        self._vacated: dict[str, list[Node]] = defaultdict(list)

    def forecast(self, pod: Pod, *, must_move: bool, objection: Objection | None) -> Prospect:
        owner, own = pod.controller, self._cluster.nodes.by_name[pod.node]
        nowhere = [Move(None)] * len(self._worlds)
        if not pod.active or owner is None:
            return Prospect(Forecast("gone"), nowhere if pod.active else [])
        if owner.kind == "DaemonSet" and not self._cluster.nodes.schedulable_for(pod.spec) & own.bit:
            return Prospect(Forecast("gone", detail="its DaemonSet no longer belongs on this node"), nowhere)
        if owner.kind in ("DaemonSet", "Node"):  # A Node owns the mirror of a static pod.
            futile = f"would return to {own.name}: a {owner.kind} owns it" if must_move else None
            return Prospect(Forecast("returns", own.name, futile=futile), [Move(own, True)] * len(self._worlds))
        if pod.spec.scheduler_name not in ("", DEFAULT_SCHEDULER):
            return Prospect(Forecast("unknown", detail=f"{pod.spec.scheduler_name} schedules it"), nowhere)
        if pod.spec.resource_claims:
            return Prospect(Forecast("unknown", detail="it has resource claims"), nowhere)
        try:
            reachable = reachable_nodes(self._cluster, pod)
        except UnknownVolumeError as error:
            return Prospect(Forecast("unknown", detail=str(error)), nowhere)
        forecasts, moves = [], []
        for world in self._worlds:
            forecast, move = self._in_world(world, pod, reachable, must_move, objection)
            if forecast.futile and self._settings.mode == "Enforce":
                return Prospect(forecast, [])
            forecasts.append(forecast)
            moves.append(move)
        if futile := self._contested(pod, moves[-1]):
            return Prospect(replace(forecasts[0], futile=futile), [])
        return Prospect(forecasts[0], moves)

    def commit(self, pod: Pod, prospect: Prospect) -> None:
        last = prospect.moves[-1] if prospect.moves else Move(None)
        if self._contention and last.destination and last.options:
            self._contention.add(pod, last.destination, last.options)
        for world, move in zip(self._worlds, prospect.moves, strict=False):
            world.move(pod, move.destination, vanished=move.after_original)
        if prospect.forecast.outcome == "moves" and pod.controller:
            self._vacated[pod.controller.uid].append(self._cluster.nodes.by_name[pod.node])

    def undo(self, pod: Pod, prospect: Prospect) -> None:
        for world in self._worlds[: len(prospect.moves)]:
            world.undo(pod)
        if self._contention:
            self._contention.remove(pod)
        if prospect.forecast.outcome == "moves" and pod.controller:
            self._vacated[pod.controller.uid].remove(self._cluster.nodes.by_name[pod.node])

    def expects_arrivals(self, node: Node) -> bool:
        return any(world.arriving_on(node) for world in self._worlds)

    def _contested(self, pod: Pod, move: Move) -> str | None:
        if not (self._contention and move.destination and move.options):
            return None
        endangered = self._contention.endangered_by(pod, move.destination, move.options)
        if endangered is pod:
            return "may stay Pending: this cycle's other replacements could take the room that it needs"
        return f"may take the room that the replacement of {endangered} needs" if endangered else None

    def _in_world(
        self, world: World, pod: Pod, reachable: NodeSet, must_move: bool, objection: Objection | None
    ) -> tuple[Forecast, Move]:
        index = self._cluster.nodes
        # Most controllers replace a pod while it still holds its place. If that leaves the replacement
        # no node, the scheduler tries again once the pod is gone.
        for vanished in (True,) if pod.owned_by_any(("StatefulSet",)) else (False, True):
            with world.without(pod, vanished=vanished):
                options = self._scheduler.options(world, pod, reachable)
                best = self._scheduler.best(world, pod, options.feasible)
                if vanished and not best:
                    why = self._scheduler.why_pending(world, pod, reachable)
                    futile = None if self._settings.allow_pending else f"would stay Pending: {why}"
                    return Forecast("pending", detail=why, futile=futile), Move(None)
            if best:
                break
        own, ties = index.by_name[pod.node], best.bit_count()
        detail = f"{ties:,} nodes tie for the best score" if ties > 1 else None
        verb = "may" if ties > 1 else "would"
        if best & own.bit:
            futile = f"{verb} return to {own.name}" if must_move else None
            return Forecast("returns", own.name, detail, futile), Move(own, vanished, options)
        chosen = index.first(best) if world.lingering else index.last(best)
        forecast = Forecast("moves", chosen.name, detail)
        vacated = self._vacated.get(pod.controller.uid, ()) if must_move and pod.controller else ()
        for node in islice(index.members(best), _TIES_EXAMINED):
            why_not = objection(node, world) if objection else None
            if why_not or node in vacated:
                futile = f"{verb} land on {node.name}, {why_not or 'which another of its replicas just left'}"
                return replace(forecast, node=node.name, futile=futile), Move(node, vanished)
        return forecast, Move(chosen, vanished, options)
