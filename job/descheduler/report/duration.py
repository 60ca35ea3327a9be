"""How long a cycle took, or on paper is likely to take, and which workload took longest."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

from descheduler.report.decisions import Decision
from descheduler.wording import age


class CycleTime(NamedTuple):
    seconds: float
    slowest: str
    slowest_seconds: float
    """For how long that workload had a move under way."""

    def as_json(self) -> dict[str, Any]:
        return {
            "seconds": round(self.seconds, 1),
            "slowestWorkload": self.slowest,
            "slowestSeconds": round(self.slowest_seconds, 1),
        }

    @property
    def words(self) -> str:
        return f"{age(round(self.seconds))}; {self.slowest} takes longest, {age(round(self.slowest_seconds))}"


def duration_of(seconds: float, decisions: Iterable[Decision]) -> CycleTime | None:
    """None if no move was followed."""
    busy: dict[str, float] = defaultdict(float)
    busy_until: dict[str, float] = {}
    for decision in decisions:
        if end := decision.replacement:
            name, began = str(decision.move.workload), decision.move.at
            ended, counted_until = began + end.seconds + end.soak_seconds, max(began, busy_until.get(name, began))
            busy[name] += max(0, ended - counted_until)
            busy_until[name] = max(ended, counted_until)
    return CycleTime(seconds, *max(busy.items(), key=lambda item: item[1])) if busy else None
