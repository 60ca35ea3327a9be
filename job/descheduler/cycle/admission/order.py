"""The order in which to start moves when there are more workloads than may move at once."""

from collections import Counter

from descheduler.cluster.workload import Workload
from descheduler.cluster.workloads import Workloads
from descheduler.cycle.admission.pace import Pace
from descheduler.plugins.interface.cycle import Eviction

# Quicker starts than this are all alike, and the plugin's own order stands.
_NOTABLE_START_UP_SECONDS = 5


def quickest_order(evictions: list[Eviction], workloads: Workloads, pace: Pace) -> list[Eviction]:
    """Quick workloads go first while the cycle gathers speed. Then the longest do, so that none is left for last."""
    owners = [workloads.of(each.pod) for each in evictions]
    pods_left = Counter(owners)
    if len(pods_left) <= pace.cap or any(each.goal.clearing for each in evictions):
        return evictions

    def rank(workload: Workload) -> float:
        seconds = max(_NOTABLE_START_UP_SECONDS, workload.start_up_seconds or 0) - _NOTABLE_START_UP_SECONDS
        return -seconds * pods_left[workload] if pace.is_at_full_speed() else seconds

    ranks = {workload: rank(workload) for workload in pods_left}
    return [each for _, each in sorted(zip(owners, evictions, strict=True), key=lambda pair: ranks[pair[0]])]
