"""The two changes that the job makes to objects that aren't its own: a node's steering taint, and a surge."""

from collections.abc import Callable
from typing import Any
from urllib.parse import quote

import msgspec

from descheduler.cluster.constraints import AVOID, PREFER_NO_SCHEDULE
from descheduler.cluster.decoding import JsonDecoder
from descheduler.cluster.objects import DEPLOYMENT, Deployment
from descheduler.cluster.pod import RESTARTED_AT
from descheduler.cluster.workloads import Workload
from descheduler.cycle.admission.surge import why_its_rollout_would_not_do
from descheduler.cycle.moves.move import Answer, Move, Restart
from descheduler.errors import ClusterError
from descheduler.kube.client import Client
from descheduler.kube.replies import NoReplyError, Reply, StatusError
from descheduler.reasons import Reason

Json = dict[str, Any]
_ATTEMPTS = 6
_FAULTS = (NoReplyError, StatusError, ClusterError)


def set_steering_taint(client: Client, node: str, value: str | None) -> str | None:
    """Returns why it could not. A node that is gone has no taint."""

    def patch_for(stored: Json) -> Json | None:
        taints = stored.get("spec", {}).get("taints") or []
        ours = [] if value is None else [{"key": AVOID, "value": value, "effect": PREFER_NO_SCHEDULE}]
        if [each for each in taints if each.get("key") == AVOID] == ours:
            return None
        return {"spec": {"taints": [each for each in taints if each.get("key") != AVOID] + ours}}

    try:
        _change(client, f"/api/v1/nodes/{quote(node, safe='')}", patch_for)
    except _FAULTS as error:
        return None if _status(error) == 404 else _with_hint(error, "steering")
    return None


def surge(client: Client, move: Move) -> Answer:
    restart, obstacles = move.restart, list[str]()

    def patch_for(stored: Json) -> Json | None:
        if _restarted_at(stored) == restart.value:
            return None
        deployment = JsonDecoder().decode(DEPLOYMENT, msgspec.json.encode(stored))
        assert isinstance(deployment, Deployment)
        status = deployment.status
        rolling = (
            status.observed_generation < deployment.metadata.generation or status.updated_replicas < status.replicas
        )
        if rolling or _restarted_at(stored) != restart.previous:
            obstacles.append("its Deployment is in a rollout")
        elif why := why_its_rollout_would_not_do(deployment):
            obstacles.append(why)
        return None if obstacles else _restart_patch(restart.value)

    try:
        _change(client, _path_of(move.workload), patch_for)
    except _FAULTS as error:
        if _status(error) == 404:
            return Answer("skipped", Reason("already-gone", "its Deployment is already gone"))
        if isinstance(error, StatusError) and error.reply.was_denied:
            return Answer("blocked", Reason("denied", error.reply.message))
        unsure = not isinstance(error, ClusterError) and (_status(error) or 500) >= 500
        return Answer("failed", Reason("surge-failed", _with_hint(error, "surge")), unsure=unsure)
    return (
        Answer("skipped", Reason("lone-replica", f"it can't be surged: {obstacles[0]}"))
        if obstacles
        else Answer("evicted")
    )


def take_back_surge(client: Client, workload: Workload, restart: Restart) -> str | None:
    """With the old template back, the Deployment keeps the old pod and removes the new one."""
    try:
        _change(
            client,
            _path_of(workload),
            lambda stored: _restart_patch(restart.previous) if _restarted_at(stored) == restart.value else None,
        )
    except _FAULTS as error:
        return None if _status(error) == 404 else str(error)
    return None


def _change(client: Client, path: str, patch_for: Callable[[Json], Json | None]) -> None:
    """Patches the very version that it has read, so that another writer's change is never undone.

    `patch_for` gives None once the object is as wanted, so a lost reply is settled by reading again.
    """
    for attempt in range(1, _ATTEMPTS + 1):
        try:
            stored = _object_in(client.send("GET", path))
            if (patch := patch_for(stored)) is not None:
                patch["metadata"] = {"resourceVersion": stored["metadata"]["resourceVersion"]}
                # Flux reverts the fields that kubectl manages, and leaves those of any other manager alone.
                _object_in(client.send("PATCH", f"{path}?fieldManager=descheduler", patch))
            return
        except (NoReplyError, StatusError) as error:
            if attempt == _ATTEMPTS or _status(error) not in (None, 409, 429, 500, 502, 503, 504):
                raise
            if _status(error) != 409:
                client.back_off(min(attempt, 3))


def _object_in(reply: Reply) -> Json:
    if reply.status != 200 or "resourceVersion" not in reply.body.get("metadata", ()):
        raise StatusError(reply)
    return reply.body


def _status(error: Exception) -> int | None:
    return error.reply.status if isinstance(error, StatusError) else None


def _with_hint(error: Exception, component: str) -> str:
    return str(error) + (
        f"; add the `{component}` component, or turn it on in the chart" if _status(error) == 403 else ""
    )


def _path_of(workload: Workload) -> str:
    return f"/apis/apps/v1/namespaces/{quote(workload.namespace, safe='')}/deployments/{quote(workload.name, safe='')}"


def _restarted_at(deployment: Json) -> Any:
    return (deployment.get("spec", {}).get("template", {}).get("metadata", {}).get("annotations") or {}).get(
        RESTARTED_AT
    )


def _restart_patch(value: str | None) -> Json:
    return {"spec": {"template": {"metadata": {"annotations": {RESTARTED_AT: value}}}}}
