"""Follows each move until its replacement is Ready, or until it is clear that it won't be."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from descheduler.cluster.cluster import PodChange
from descheduler.cluster.nodes import NodeIndex
from descheduler.cluster.pod import Pod
from descheduler.cluster.workloads import Workload, revision_of
from descheduler.cycle.gateway import Gateway
from descheduler.cycle.moves.move import Answer, Move, Replacement
from descheduler.placement.goal import Arrivals
from descheduler.placement.projection import EarlierMove, Projection
from descheduler.wording import age


@dataclass(eq=False)
class Trail:
    """A move that was made, and what has been seen of it since."""

    move: Move
    started: float
    templates: set[str]
    """The template revisions of its workload's pods when it began."""
    nodes: NodeIndex
    """The nodes as its plugin knew them."""
    had_object: bool
    must_be_seen: bool
    """Whether its pod is sure to be terminating, so that a view which shows it running must be behind."""
    replacement: Pod | None = None


class Follower:
    def __init__(self, projection: Projection, gateway: Gateway, wait_seconds: float) -> None:
        self._projection, self._gateway, self._wait_seconds = projection, gateway, wait_seconds
        self._made: dict[Trail, None] = {}
        self._unseen: list[Trail] = []
        self.under_way: list[Trail] = []
        self._moved_workloads: dict[Workload, set[str]] = {}
        self._unclaimed: dict[Workload, list[tuple[float, Pod]]] = defaultdict(list)
        self._lost_other_pods: set[Workload] = set()

    def start(self, move: Move, answer: Answer, templates: set[str]) -> None:
        cluster = self._projection.cluster
        had_object = cluster.workloads.object_of(move.workload) is not None
        surely_deleted = answer.goes and move.method == "evict" and not answer.background and move.expects_replacement
        trail = Trail(move, self._gateway.elapsed(), templates, cluster.nodes, had_object, surely_deleted)
        self._made[trail] = None
        self._moved_workloads.setdefault(move.workload, set()).add(move.pod.key)
        if trail.must_be_seen:
            self._unseen.append(trail)
        if move.expects_replacement:
            self.under_way.append(trail)

    def earlier_moves(self) -> Iterator[EarlierMove]:
        under_way = set(self.under_way)
        for trail in self._made:
            move, landed = trail.move, trail.replacement and trail.replacement.node
            awaited = trail in under_way and not landed
            destination = landed or (move.forecast.node if awaited and move.forecast else None)
            yield EarlierMove(move.pod, destination, awaited, (move.profile, move.plugin))

    def see(self, changes: list[PodChange]) -> None:
        cluster, now = self._projection.cluster, self._gateway.elapsed()
        for old, new in changes:
            if (
                new
                and not (old and old.uid == new.uid)
                and (workload := cluster.workloads.of(new)) in self._moved_workloads
            ):
                self._projection.replacements.add(new.key)
                self._unclaimed[workload].append((now, new))
            if old and old.live and not (new and new.uid == old.uid and new.live):
                workload = cluster.workloads.of(old)
                if old.key not in self._moved_workloads.get(workload, (old.key,)):
                    self._lost_other_pods.add(workload)
        self._unseen = [trail for trail in self._unseen if (pod := cluster.latest(trail.move.pod)) and pod.live]
        for trail in self.under_way:
            trail.replacement = self._replacement_of(trail)

    def seconds_behind(self) -> float:
        """For how long the view has failed to show an eviction of our own."""
        return self._gateway.elapsed() - self._unseen[0].started + 1e-9 if self._unseen else 0

    def trust_the_view(self) -> None:
        """It has just been listed afresh, so a pod that it shows running really is."""
        self._unseen.clear()

    def has_overdue(self) -> bool:
        return bool(self.under_way) and self._gateway.elapsed() - self.under_way[0].started >= self._wait_seconds

    def overdue_replacements(self) -> list[Pod]:
        latest_start = self._gateway.elapsed() - self._wait_seconds
        return [trail.replacement for trail in self.under_way if trail.replacement and trail.started <= latest_start]

    def awaits_placement(self, within_seconds: float) -> bool:
        """Whether a move that has only just been made has no replacement on a node yet."""
        since = self._gateway.elapsed() - within_seconds
        return any(
            trail.started > since and not (trail.replacement and trail.replacement.node) for trail in self.under_way
        )

    def ended(self, *, judge_overdue: bool) -> list[tuple[Trail, Replacement]]:
        ended = [(trail, end) for trail in self.under_way if (end := self._end_of(trail, judge_overdue))]
        for trail, _ in ended:
            self.under_way.remove(trail)
        return ended

    def forget(self, trail: Trail) -> None:
        """Its surge was taken back, so the pod hasn't gone after all."""
        del self._made[trail]

    def _replacement_of(self, trail: Trail) -> Pod | None:
        cluster, original = self._projection.cluster, trail.move.pod
        if trail.replacement and (latest := cluster.latest(trail.replacement)) and _may_yet_serve(latest):
            return latest
        unclaimed = self._unclaimed[trail.move.workload]
        for position, (seen_at, pod) in enumerate(unclaimed):
            same_identity = pod.name == original.name or not original.owned_by_any(("StatefulSet",))
            if (
                seen_at >= trail.started
                and same_identity
                and (latest := cluster.latest(pod))
                and _may_yet_serve(latest)
            ):
                del unclaimed[position]
                return latest
        return None

    def _end_of(self, trail: Trail, judge_overdue: bool) -> Replacement | None:
        pod, seconds = trail.replacement, self._gateway.elapsed() - trail.started
        name, node = (str(pod), pod.node or None) if pod else (None, None)
        if pod and (pod.status.ready or pod.status.phase == "Succeeded"):
            futile = _why_futile(trail, pod)
            return Replacement("futile" if futile else "ready", name, node, seconds, futile)
        outcome: Literal["missing", "unready", "pending"] = (
            "missing" if pod is None else "unready" if node else "pending"
        )
        overdue = judge_overdue and seconds >= self._wait_seconds
        if excuse := self._excuse(trail, overdue):
            return Replacement(outcome, name, node, seconds, excuse)
        if not overdue:
            return None
        state = {"missing": "was not created", "pending": "was not placed", "unready": "was not Ready"}[outcome]
        words = (pod and (self._gateway.trouble_of(pod) or ", ".join(sorted(pod.status.reasons(init=True))))) or ""
        detail = f"{state} within {age(self._wait_seconds)}" + (f": {words}" if words else "")
        # A pod that was not Ready before it went proves nothing by staying so.
        return Replacement(outcome, name, node, seconds, detail, failed=trail.move.pod.serving)

    def _excuse(self, trail: Trail, overdue: bool) -> str | None:
        """What its owner did to the workload meanwhile, so that no replacement is owed."""
        move, workloads = trail.move, self._projection.cluster.workloads
        own = workloads.object_of(move.workload)
        if trail.had_object and (own is None or own.metadata.deletion_timestamp):
            return "its workload was deleted meanwhile"
        declared = workloads.declared_replicas(move.workload)
        if trail.replacement is None and declared is not None and declared < move.strength.wanted:
            others = sum(pod.live and pod.key != move.pod.key for pod in workloads.pods(move.workload))
            if others >= declared:
                return "its workload was scaled down meanwhile"
        if not overdue:
            return None
        expected = {revision_of(trail.replacement)} if trail.replacement and move.method == "surge" else set()
        if workloads.revisions(move.workload) - trail.templates - expected:
            return "its workload was rolled meanwhile"
        if trail.replacement is None and declared is None and move.workload in self._lost_other_pods:
            return "its workload was scaled down or deleted meanwhile"
        return None


def _may_yet_serve(pod: Pod) -> bool:
    return not pod.terminating and pod.status.phase != "Failed"


def _why_futile(trail: Trail, replacement: Pod) -> str | None:
    goal, node = trail.move.goal, trail.nodes.by_name.get(replacement.node)
    if goal.must_move and replacement.node == trail.move.pod.node:
        return f"returned to {replacement.node}"
    try:
        objection = goal.objection(node, Arrivals()) if node and goal.objection else None
    except Exception:  # A plugin's own code. It has had its say, and must not stop the following.
        return None
    return f"landed on {replacement.node}, {objection}" if objection else None
