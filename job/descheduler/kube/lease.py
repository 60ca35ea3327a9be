"""Leader election on a Lease, by the same rules as Kubernetes' own components and upstream."""

import logging
import math
import random
import socket
import threading
import time
import uuid
from typing import Any
from urllib.parse import quote

from descheduler.errors import ClusterError
from descheduler.kube.client import Client
from descheduler.kube.event_notes import micro_time
from descheduler.kube.lease_settings import RETRY_JITTER, LeaseSettings
from descheduler.kube.replies import NoReplyError, Reply, StatusError

_RELEASE_SECONDS = 1.5

log = logging.getLogger(__name__)


class Election:
    """Clocks differ between hosts, so a lease is expired only once *we* have seen it unchanged that long."""

    def __init__(self, client: Client, settings: LeaseSettings) -> None:
        self._client, self._settings = client, settings
        self._identity = f"{socket.gethostname()}_{uuid.uuid4()}"
        self._leases = f"/apis/coordination.k8s.io/v1/namespaces/{quote(settings.namespace, safe='')}/leases"
        self._lease = f"{self._leases}/{quote(settings.name, safe='')}"
        self._leads_until = 0.0
        self._observed: tuple[object, float] = (None, 0.0)
        self._keep_lease = False
        self._ended = threading.Event()
        self._thread = threading.Thread(target=self._campaign, name="election", daemon=True)
        self.forbidden: str | None = None
        """Set if the service account may not use the Lease."""

    @property
    def leading(self) -> bool:
        """True only until the renew deadline, which passes before any rival can take the lease."""
        return time.monotonic() < self._leads_until

    def start(self) -> None:
        self._thread.start()

    def resign(self, *, release: bool) -> None:
        self._keep_lease = not release
        self._ended.set()
        self._thread.join(_RELEASE_SECONDS)

    def _campaign(self) -> None:
        led = False
        while not self._ended.is_set():
            try:
                self._acquire_or_renew()
                self.forbidden = None
            except (NoReplyError, StatusError, ClusterError) as error:
                message = f"cannot use the Lease {self._settings.namespace}/{self._settings.name}: {error}"
                if isinstance(error, StatusError) and error.reply.status == 403:
                    self.forbidden = message
                log.warning("%s", message)
            if led != self.leading:
                led = not led
                log.info("%s as %s", "leading" if led else "no longer leading", self._identity)
            self._ended.wait(self._settings.retry_period * (1 if led else random.uniform(1, RETRY_JITTER)))
        self._leads_until = 0
        if led and not self._keep_lease:
            self._release()

    def _acquire_or_renew(self) -> None:
        began, reply = time.monotonic(), self._client.send("GET", self._lease)
        exists = reply.status != 404
        lease = _checked(reply) if exists else self._new_lease()
        spec = lease.get("spec") or {}
        holder = spec.get("holderIdentity")
        if spec != self._observed[0]:
            self._observed = dict(spec), time.monotonic()
        if holder != self._identity:
            self._leads_until = 0
            if holder and time.monotonic() < self._observed[1] + (spec.get("leaseDurationSeconds") or 0):
                return
            transitions = (spec.get("leaseTransitions") or 0) + exists
            spec |= {"holderIdentity": self._identity, "acquireTime": micro_time(), "leaseTransitions": transitions}
        lease["spec"] = spec | {"renewTime": micro_time(), "leaseDurationSeconds": math.ceil(self._settings.duration)}
        # The lease's resourceVersion makes this fail if a rival wrote first.
        reply = (
            self._client.send("PUT", self._lease, lease) if exists else self._client.send("POST", self._leases, lease)
        )
        if reply.status != 409:
            _checked(reply)
            self._leads_until = began + self._settings.renew_deadline

    def _release(self) -> None:
        try:
            lease = _checked(self._client.send("GET", self._lease))
            if (lease.get("spec") or {}).get("holderIdentity") == self._identity:
                lease["spec"] |= {"holderIdentity": "", "leaseDurationSeconds": 1, "renewTime": micro_time()}
                _checked(self._client.send("PUT", self._lease, lease))
        except (NoReplyError, StatusError, ClusterError) as error:
            log.warning("cannot release the Lease, so it will expire: %s", error)

    def _new_lease(self) -> dict[str, Any]:
        return {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": self._settings.name}}


def _checked(reply: Reply) -> dict[str, Any]:
    if reply.status not in (200, 201) or reply.body.get("kind") != "Lease":
        raise StatusError(reply)
    return reply.body
