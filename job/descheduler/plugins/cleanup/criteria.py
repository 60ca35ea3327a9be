"""Tests of a pod that must all hold, each with the words for how it came out."""

from collections.abc import Callable, Collection, Iterable, Set
from typing import NamedTuple, TypeVar

from descheduler.cluster.pod import Pod
from descheduler.plugins.interface.cycle import Cycle
from descheduler.reasons import Reason
from descheduler.wording import plural

T = TypeVar("T", str, int)


class Criterion(NamedTuple):
    met: bool
    words: str
    code: str = ""

    @property
    def reason(self) -> Reason:
        return Reason(self.code, self.words)


def listed(what: str, found: Set[T], wanted: Collection[T]) -> Criterion:
    if shared := sorted(found & set(wanted)):
        return Criterion(True, f"its {what} is {shared[0]}", f"{what} {shared[0]}")
    return Criterion(False, f"its {what} ({', '.join(map(str, sorted(found))) or 'none'}) is not listed")


def verdict(criteria: Iterable[Criterion]) -> Criterion:
    """The first criterion that isn't met, or else all of them as one."""
    met = []
    for criterion in criteria:
        if not criterion.met:
            return criterion
        met.append(criterion)
    return Criterion(
        True, "; ".join(each.words for each in met if each.words), "+".join(each.code for each in met if each.code)
    )


def note_matches_out_of_reach(cycle: Cycle, matches: Callable[[Pod], bool]) -> bool:
    """If the only pods that match can't be evicted where they are, say that rather than that none matches."""
    if count := sum(map(matches, cycle.pods_out_of_reach())):
        where = "on no node, or on one that is not ready or is outside nodeSelector"
        cycle.note(f"{plural(count, 'pod')} would match, but {'is' if count == 1 else 'are'} {where}")
    return count > 0
