"""Everything that a cycle does to a cluster, or learns from it once it has been read."""

from abc import ABC, abstractmethod
from collections.abc import Mapping

from descheduler.cluster.changes import Changes
from descheduler.cluster.cluster import Cluster
from descheduler.cluster.pod import Pod
from descheduler.cluster.workloads import Workload
from descheduler.cycle.history.history import History
from descheduler.cycle.moves.move import Answer, Move, Restart

MAX_REQUESTS_IN_FLIGHT = 12


class Gateway(ABC):
    """There are two: the live cluster, and the paper one. The defaults suit a cluster that answers at once."""

    answers_at_once = True
    """If not, moves are sent from several threads, and `carry_out` and its helpers must be safe for that."""

    @abstractmethod
    def now(self) -> float:
        """The cluster's time, in Unix seconds."""

    @abstractmethod
    def elapsed(self) -> float:
        """Seconds on a clock that never jumps."""

    @abstractmethod
    def carry_out(self, move: Move) -> Answer:
        """Evict the pod, or begin its surge."""

    @abstractmethod
    def wait_for_changes(self) -> Changes:
        """What has happened since the last call. If nothing has, a little time passes."""

    @abstractmethod
    def set_steering_taints(self, values: Mapping[str, str | None], *, winding_up: bool = False) -> dict[str, str]:
        """Sets the taint on each node, or with None removes it. Returns why it failed, by node."""

    def take_back(self, workload: Workload, restart: Restart) -> str | None:
        """Undoes a surge, unless someone has restarted the workload since. Returns why it could not."""
        return None

    def budget_names(self, pod: Pod) -> list[str] | None:
        """The PodDisruptionBudgets that select the pod, or None if that isn't known."""
        return None

    def wait_for_turn(self) -> None:  # noqa: B027
        """Blocks while the rate limit binds. May raise Stopped."""

    def has_changed_for(self, move: Move, cluster: Cluster) -> bool:
        """Whether something has happened since `cluster` was last updated that the move's admission didn't know."""
        return False

    def was_replaced(self, pod: Pod) -> bool:
        """Whether another pod now has its name."""
        return False

    def catch_up(self, *, relist: bool = False) -> None:  # noqa: B027
        """Blocks until `wait_for_changes` has everything up to this moment. May raise Stopped."""

    def is_current(self) -> bool:
        """Whether there is recent proof that changes are getting through."""
        return True

    def is_ready(self, pod: Pod) -> bool:
        """Asks about the pod itself, whatever the watch has shown."""
        return False

    def trouble_of(self, pod: Pod) -> str | None:
        """The scheduler's or the kubelet's own words for why a pod isn't running."""
        return None

    def save(self, history: History) -> str | None:
        """Stores the history's latest changes. Returns why it could not."""
        return None
