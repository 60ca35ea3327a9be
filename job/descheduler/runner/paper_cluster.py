"""The cluster that a command on paper works on, from a snapshot or read live, and the cycles that run on it."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, reduce
from operator import or_

from descheduler.cluster.cluster import Cluster
from descheduler.cluster.needs import Needs
from descheduler.cluster.objects import Inventory
from descheduler.cluster.pod import Pod
from descheduler.cycle.engine import CycleOptions, Engine
from descheduler.cycle.gateway import AskOwner
from descheduler.cycle.journal.entries import Entry, Journal, SnapshotRead, Supposed, Warned
from descheduler.cycle.stop import Stop
from descheduler.cycle.waves.pipeline import Pipeline
from descheduler.errors import InputError
from descheduler.paper.cluster import PaperCluster
from descheduler.paper.outlook import NodeState, Outlook, node_states
from descheduler.paper.what_if import suppose
from descheduler.placement.projection import Projection
from descheduler.policy.loaded import Policy
from descheduler.report.steps import Steps
from descheduler.runner.console import Progress
from descheduler.runner.settings import PaperSettings
from descheduler.snapshot.read import read_snapshot

_YEAR_4000 = 64_060_588_800


@dataclass(frozen=True)
class StartingPoint:
    inventory: Inventory
    now: float
    notes: Sequence[Entry] = ()
    """What every report about it should say: its age, what it lacks, and what was supposed."""
    ask_owner: AskOwner | None = None
    """For a live cluster. A snapshot holds its answers."""


def starting_point(
    settings: PaperSettings, policies: Sequence[Policy], stop: Stop, progress: Progress
) -> StartingPoint:
    needs = reduce(or_, (Pipeline(policy).needs(on_paper=True) for policy in policies), Needs())
    needs |= Needs(affinity_terms=bool(settings.what_if), volumes=bool(settings.what_if))
    notes: list[Entry] = []
    ask_owner = None
    if settings.snapshot:
        progress("Reading the snapshot")
        snapshot = read_snapshot(settings.snapshot, needs)
        inventory, now = snapshot.inventory, time.time() if snapshot.captured_at is None else snapshot.captured_at
        notes += [SnapshotRead(snapshot.captured_at), *map(Warned, snapshot.gaps(needs))]
    else:
        from descheduler.runner.reading import Session

        session = Session(settings.connection, stop, needs)
        inventory = session.read(policies, Steps(), lambda text: notes.append(Warned(text)), progress)
        now, ask_owner = session.client.server_time(), cache(session.owners.ask)
    now = now if settings.now is None else settings.now
    if not 0 <= now < _YEAR_4000:
        source = "--now" if settings.now is not None else f"{settings.snapshot}: its capturedAt"
        raise InputError(f"{source} must be a time between the years 1970 and 4000")
    if settings.what_if and policies:
        projection = Projection(Cluster(inventory), policies[-1].settings.placement)
        notes += map(Supposed, suppose(settings.what_if, projection, now))
    return StartingPoint(inventory, now, notes, ask_owner)


class PaperRun:
    """One policy on its own copy of the cluster, which its cycles change."""

    def __init__(self, policy: Policy, start: StartingPoint, stop: Stop, options: CycleOptions) -> None:
        self.policy, self._start, self._stop, self._options = policy, start, stop, options
        placement, queries = policy.settings.placement, Pipeline(policy).needs(on_paper=True).placement_queries
        self.projection = Projection(Cluster(start.inventory.copy()), placement, placement_queries=queries)
        self.paper = PaperCluster(self.projection, start.now, policy.settings)
        self._before: dict[str, NodeState] | None = None

    def remember_nodes(self) -> None:
        """Call this before the first cycle if an outlook will be wanted."""
        self._before = node_states(self.projection.cluster)

    def cycle(self, journal: Journal, explain: Sequence[Pod] = ()) -> None:
        for note in self._start.notes:
            journal.add(note)
        engine = Engine(
            policy=self.policy,
            projection=self.projection,
            gateway=self.paper.gateway(self._start.ask_owner),
            journal=journal,
            stop=self._stop,
            options=replace(self._options, explain=explain),
        )
        engine.run()
        engine.wind_up()

    def outlook(self) -> Outlook | None:
        if self._before is None:
            return None
        self.paper.settle()
        return Outlook(self._before, node_states(self.projection.cluster), self._start.inventory.prometheus)
