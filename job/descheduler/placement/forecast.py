"""What is expected to become of an evicted pod's replacement."""

from dataclasses import dataclass
from typing import Literal

from descheduler.cluster.pod import Pod
from descheduler.cluster.pod_spec import DEFAULT_SCHEDULER


@dataclass(frozen=True)
class Forecast:
    outcome: Literal["moves", "returns", "pending", "gone", "unknown"]
    node: str | None = None
    detail: str | None = None
    futile: str | None = None
    """Why the eviction would not help."""


def why_not_modelled(pod: Pod) -> str | None:
    if pod.spec.scheduler_name not in ("", DEFAULT_SCHEDULER):
        return f"{pod.spec.scheduler_name} schedules it"
    return "it has resource claims" if pod.spec.resource_claims else None
