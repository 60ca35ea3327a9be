"""Items that each hold until some total passes a limit, sorted so that the passed ones are found without a scan."""

from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping
from itertools import count
from typing import Generic, TypeVar

T = TypeVar("T", bound=Hashable)
Limits = Mapping[str, float]
"""By resource."""


class Margins(Generic[T]):
    def __init__(self) -> None:
        self._numbers = count()
        self._entries: dict[T, tuple[int, Limits]] = {}
        self._by_limit: dict[str, list[tuple[float, int, T]]] = defaultdict(list)

    def __iter__(self) -> Iterator[T]:
        return iter(self._entries)

    def put(self, item: T, limits: Limits) -> None:
        """An item that is here already keeps its place in the order."""
        number = self._entries[item][0] if item in self._entries else next(self._numbers)
        self.discard(item)
        self._entries[item] = number, dict(limits)
        for resource, limit in limits.items():
            insort(self._by_limit[resource], (limit, number, item))

    def discard(self, item: T) -> None:
        number, limits = self._entries.pop(item, (0, {}))
        for resource, limit in limits.items():
            del self._by_limit[resource][bisect_left(self._by_limit[resource], (limit, number))]

    def passed_by(self, *amounts: Limits) -> list[T]:
        """The items with a limit below the sum of these amounts, in the order in which they came."""
        passed: dict[int, T] = {}
        for resource, entries in self._by_limit.items():
            total = sum(each.get(resource, 0) for each in amounts)
            for _, number, item in entries[: bisect_left(entries, (total,))]:
                passed[number] = item
        return [passed[number] for number in sorted(passed)]
