"""What controllers, the scheduler and kubelets do with a new pod, done on paper."""

from msgspec import structs

from descheduler.cluster.cluster import PodChange
from descheduler.cluster.pod import EVICTION_IN_PROGRESS, PAPER_UID_PREFIX, Condition, Pod, PodStatus, priority_order
from descheduler.cluster.records import Labels
from descheduler.placement.forecast import why_not_modelled
from descheduler.placement.projection import Projection
from descheduler.placement.volumes import UnknownVolumeError, reachable_nodes

_READY = PodStatus("Running", (Condition("Ready", "True"),))
_WAITING = PodStatus("Pending", (Condition("PodScheduled", "False", reason="Unschedulable"),))


def replacement_for(pod: Pod, serial_number: int, now: float) -> Pod:
    owner = pod.controller
    keeps_its_name = owner is None or owner.kind == "StatefulSet"
    annotations = pod.annotations
    if EVICTION_IN_PROGRESS in annotations:
        annotations = Labels({key: value for key, value in annotations.items() if key != EVICTION_IN_PROGRESS})
    return structs.replace(
        pod,
        name=pod.name if keeps_its_name or not owner else f"{owner.name}-(new-{serial_number})",
        uid=f"{PAPER_UID_PREFIX}{serial_number}",
        node="",
        annotations=annotations,
        created=int(now),
        started=None,
        status=_WAITING,
    )


def running_on(pod: Pod, node: str, now: float) -> Pod:
    return structs.replace(pod, node=node, started=pod.created if pod.is_on_paper else int(now), status=_READY)


def schedule_waiting_pods(projection: Projection, now: float, *, autoscaled: bool) -> list[PodChange]:
    """Gives a node to each unschedulable pod that now fits one, the most important first."""
    cluster = projection.cluster
    waiting = [pod for pod in cluster.unscheduled if pod.live and pod.unschedulable_since is not None]
    if not waiting:
        return []
    forecaster, changes = projection.forecaster, []
    world, scheduler, placed = forecaster.worlds[-1], forecaster.scheduler, []
    for pod in sorted(waiting, key=lambda pod: -priority_order(pod)):
        is_ours, unknown = pod.is_on_paper, why_not_modelled(pod) is not None
        try:
            reachable = reachable_nodes(cluster, pod)
        except UnknownVolumeError:
            reachable, unknown = cluster.nodes.all, True
        if (unknown and not is_ours) or forecaster.quotas.refusal(pod, beside_original=False):
            continue
        feasible = scheduler.options(world, pod, reachable).feasible
        if best := scheduler.best(world, pod, feasible, forecaster.avoided):
            world.expect(pod, node := cluster.nodes.first(best))
            placed.append(pod)
            changes.append(PodChange(pod, running_on(pod, node.name, now)))
        elif is_ours and (autoscaled or unknown):
            changes.append(PodChange(pod, running_on(pod, "", now)))
    for pod in placed:
        world.stop_expecting(pod)
    return changes
