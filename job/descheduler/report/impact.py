"""What a set of moves means for each workload: how many of its replicas go, and how few are left serving."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from descheduler.cluster.workload import Workload
from descheduler.cycle.moves.move import Move


@dataclass(slots=True)
class Impact:
    workload: Workload
    replicas: int
    fewest_ready: int
    goes_down: bool = False
    """Whether a move takes its last Ready pod."""
    moves: list[Move] = field(default_factory=list)

    @property
    def going(self) -> int:
        """Finished pods are not replicas."""
        return sum(move.pod.active for move in self.moves)

    def as_json(self) -> dict[str, Any]:
        figures = {"replicas": self.replicas, "going": self.going, "fewestReady": self.fewest_ready}
        return {"workload": str(self.workload), **figures, "goesDown": self.goes_down}


def impacts_of(moves: Iterable[Move]) -> list[Impact]:
    """The worst hit first."""
    found: dict[Workload, Impact] = {}
    for move in moves:
        wanted, left = move.replicas.wanted, move.replicas.ready - move.costs_a_ready_pod
        impact = found.get(move.workload) or found.setdefault(move.workload, Impact(move.workload, wanted, left))
        impact.moves.append(move)
        impact.fewest_ready = min(impact.fewest_ready, left)
        impact.goes_down |= move.costs_a_ready_pod and left <= 0
    return sorted(
        found.values(),
        key=lambda each: (
            not each.goes_down,
            -each.going / max(1, each.replicas),
            -len(each.moves),
            str(each.workload),
        ),
    )
