"""What all the parts of one cycle share."""

from dataclasses import dataclass

from descheduler.cluster.workloads import Workloads
from descheduler.cycle.gateway import Actions, Clock, Feed
from descheduler.cycle.history.history import History
from descheduler.cycle.journal.entries import Journal
from descheduler.cycle.moves.record import Maker
from descheduler.cycle.moves.table import MoveTable
from descheduler.cycle.stop import Stop
from descheduler.placement.projection import Projection
from descheduler.policy.disruption import Disruption
from descheduler.policy.model import Settings


@dataclass(frozen=True, kw_only=True)
class CycleState:
    settings: Settings
    projection: Projection
    table: MoveTable
    history: History
    journal: Journal
    stop: Stop
    now: Clock
    feed: Feed
    actions: Actions
    maker: Maker
    deadline: float | None
    """When the --timeout passes."""

    @property
    def disruption(self) -> Disruption:
        """The policy's block, or else the defaults."""
        return self.settings.disruption or Disruption()

    @property
    def workloads(self) -> Workloads:
        return self.projection.cluster.workloads
