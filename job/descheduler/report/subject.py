"""What `explain` is asked about: a pod, a pod that is gone, or a workload."""

from typing import NamedTuple

from descheduler.cluster.cluster import Cluster
from descheduler.cluster.pod import Pod
from descheduler.cluster.workload import Workload
from descheduler.cycle.history.contents import Backoff, parse_history
from descheduler.cycle.moves.record import MoveRecord
from descheduler.errors import InputError
from descheduler.wording import did_you_mean

_SHORT_KINDS = {"deploy": "deployment", "sts": "statefulset", "rs": "replicaset", "ds": "daemonset"}


class Subject(NamedTuple):
    name: str
    workload: Workload
    is_workload: bool
    pods: list[Pod]
    """None of them, for a pod that is gone."""
    history: list[MoveRecord]
    backoff: Backoff | None


def find_subject(cluster: Cluster, text: str, now: float) -> Subject:
    """`text` is NAMESPACE/POD, NAMESPACE/KIND/NAME, or NAMESPACE/NAME for a workload whose name no pod has."""
    namespace, *rest = text.split("/")
    if len(rest) not in (1, 2):
        raise InputError(f'name a pod as NAMESPACE/POD, or a workload as NAMESPACE/KIND/NAME, not "{text}"')
    history = parse_history(cluster.inventory.history)
    recorded, workloads = history.moves.values(), cluster.workloads

    def subject(workload: Workload, pods: list[Pod], moves: list[MoveRecord], *, is_workload: bool) -> Subject:
        backoff = history.backoffs.get(str(workload))
        return Subject(
            str(workload) if is_workload else text,
            workload,
            is_workload,
            pods,
            moves,
            backoff if backoff and backoff.until > now else None,
        )

    of_pod = [move for move in recorded if text in (move.pod, move.replacement)]
    if len(rest) == 1 and (pod := cluster.find(namespace, rest[0])):
        return subject(workloads.of(pod), [pod], of_pod, is_workload=False)
    if of_pod:
        return subject(workloads.named(of_pod[-1].workload), [], of_pod, is_workload=False)
    known = {
        *map(workloads.of, cluster.pods_in(namespace)),
        *(workloads.named(move.workload) for move in recorded),
    }
    kind = _SHORT_KINDS.get(rest[0].lower(), rest[0].lower()) if len(rest) == 2 else None
    alike = (each for each in known if (each.namespace, each.name) == (namespace, rest[-1]))
    named = sorted((each for each in alike if kind in (None, each.kind.lower())), key=str)
    if len(named) > 1:
        raise InputError(f"several workloads have that name; write {' or '.join(map(str, named))}")
    if not named:
        near = [str(pod) for pod in cluster.pods if namespace == pod.namespace or rest[-1] == pod.name]
        hint = did_you_mean(text, near if kind is None else map(str, known))
        raise InputError(
            f"the cluster has no {'pod' if kind is None else 'workload'} {text}, and nor has the history{hint}"
        )
    moves = [move for move in recorded if move.workload == str(named[0])]
    return subject(named[0], list(named[0].pods), moves, is_workload=True)
