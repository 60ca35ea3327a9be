"""What a set of moves means for each workload: how many of its replicas go, and how few are left serving."""

from collections.abc import Iterable, Mapping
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
    services_down: dict[str, None] = field(default_factory=dict)
    """The Services, as NAMESPACE/NAME, whose last Ready pod one of its moves takes."""
    moves: list[Move] = field(default_factory=list)

    @property
    def is_an_outage(self) -> bool:
        return self.goes_down or bool(self.services_down)

    @property
    def going(self) -> int:
        """Finished pods are not replicas."""
        return sum(move.pod.active for move in self.moves)

    def as_json(self) -> dict[str, Any]:
        figures = {"replicas": self.replicas, "going": self.going, "fewestReady": self.fewest_ready}
        return {"workload": str(self.workload), **figures, "goesDown": self.goes_down} | (
            {"servicesDown": list(self.services_down)} if self.services_down else {}
        )


def impacts_of(moves: Iterable[Move], ready_left: Mapping[Move, int | None] | None = None) -> list[Impact]:
    """The worst hit first. `ready_left` has what was really seen after the moves that failed."""
    found: dict[Workload, Impact] = {}
    for move in moves:
        wanted, left = move.replicas.wanted, move.replicas.ready - move.costs_a_ready_pod
        if (seen := (ready_left or {}).get(move)) is not None:
            left = min(left, seen)
        impact = found.get(move.workload) or found.setdefault(move.workload, Impact(move.workload, wanted, left))
        impact.moves.append(move)
        impact.fewest_ready = min(impact.fewest_ready, left)
        impact.goes_down |= move.pod.serving and left <= 0
        impact.services_down |= dict.fromkeys(move.services_down)
    return sorted(
        found.values(),
        key=lambda each: (
            not each.is_an_outage,
            -each.going / max(1, each.replicas),
            -len(each.moves),
            str(each.workload),
        ),
    )
