"""Keeps a view of the cluster current between waves, with one watch for each kind that can change the next wave."""

import logging
import threading
import time
from contextlib import suppress
from typing import Any
from urllib.parse import urlencode

import msgspec
from urllib3 import BaseHTTPResponse

from descheduler.cluster.changes import Changes, Name
from descheduler.cluster.decoding import MALFORMED, JsonDecoder
from descheduler.cluster.needs import Needs
from descheduler.cluster.objects import POD, Kind
from descheduler.cycle.stop import Stopped
from descheduler.errors import ClusterError, InputError, describe
from descheduler.kube.client import ATTEMPTS, Client, small_reply
from descheduler.kube.lists import Lister
from descheduler.kube.replies import MalformedReplyError, NoReplyError, Reply, StatusError

_LONGEST_EVENT_BYTES = 16 << 20
_FRESH_SECONDS = 2.0
# A resumed watch sends what was missed in one burst. After this much silence, that is over.
_QUIET_SECONDS, _LONGEST_BURST_SECONDS = 0.15, 1.5

log = logging.getLogger(__name__)


class _Event(msgspec.Struct):
    type: str
    object: msgspec.Raw


class _Stamp(msgspec.Struct, rename="camel"):
    resource_version: str = ""


class _Stamped(msgspec.Struct):
    metadata: _Stamp = msgspec.field(default_factory=_Stamp)
    code: int = 0
    message: str = ""


class _Watch:
    """The state of one kind. A thread serves it until `generation` moves on."""

    def __init__(self, kind: Kind, version: str) -> None:
        self.kind, self.generation = kind, 0
        self.version: str | None = version
        """Where to resume. None if the kind must be listed again."""
        self.connected, self.heard_at = False, 0.0
        self.response: BaseHTTPResponse | None = None
        self.failures, self.fault, self.forbidden = 0, "", False


class Watches:
    def __init__(self, client: Client, needs: Needs, versions: dict[Kind, str]) -> None:
        """`versions` has the resourceVersion of each kind's list. Nothing is watched until the first `catch_up`."""
        self._client, self._needs = client, needs
        self._watches = {kind: _Watch(kind, version) for kind, version in versions.items()}
        self._lock, self._changes = threading.Lock(), Changes()
        self._ever_caught_up = False
        self.broke = False
        """Whether a watch has failed since the last `catch_up`."""

    def take(self) -> Changes:
        with self._lock:
            taken, self._changes = self._changes, Changes()
        return taken

    def pending_pods(self) -> dict[Name, Any]:
        """The changes of pods that have arrived and not been taken. Only look names up in it."""
        return self._changes.objects.get(POD, {})

    def is_current(self) -> bool:
        return (
            not self.broke and self._all_connected() and time.monotonic() - self._watches[POD].heard_at < _FRESH_SECONDS
        )

    def catch_up(self, *, relist: bool = False) -> None:
        """Opens every watch anew, since one that is silent may be dead, and waits until none has more to tell.

        Before the first wave a lasting fault is a ClusterError. Later it waits for as long as the cycle may.
        """
        for watch in self._watches.values():
            self._restart(watch, relist=relist)
        connected_at = None
        while True:
            self._client.stop.sleep(0.02)
            now = time.monotonic()
            connected_at = (connected_at or now) if self._all_connected() else None
            quiet = now - max(watch.heard_at for watch in self._watches.values()) > _QUIET_SECONDS
            if connected_at and (quiet or now - connected_at > _LONGEST_BURST_SECONDS):
                break
            for watch in self._watches.values():
                if not self._ever_caught_up and (watch.forbidden or watch.failures >= ATTEMPTS):
                    raise ClusterError(watch.fault)
        self._ever_caught_up, self.broke, self._client.last_fault = True, False, None

    def close(self) -> None:
        for watch in self._watches.values():
            self._hang_up(watch)

    def _all_connected(self) -> bool:
        return all(watch.connected for watch in self._watches.values())

    def _restart(self, watch: _Watch, *, relist: bool) -> None:
        self._hang_up(watch)
        if relist:
            watch.version = None
        name = f"watch {watch.kind.resource}"
        threading.Thread(target=self._serve, args=(watch, watch.generation), name=name, daemon=True).start()

    def _hang_up(self, watch: _Watch) -> None:
        with self._lock:
            watch.generation, watch.connected = watch.generation + 1, False
            response, watch.response = watch.response, None
            with suppress(OSError, ValueError, RuntimeError):
                if response:
                    response.shutdown()

    def _serve(self, watch: _Watch, generation: int) -> None:
        with suppress(Stopped):
            while watch.generation == generation:
                began = time.monotonic()
                try:
                    if watch.version is None:
                        self._relist(watch, generation)
                    self._stream(watch, generation)
                    if time.monotonic() - began < 0.5:
                        raise MalformedReplyError("it ended at once")
                except (NoReplyError, StatusError, MalformedReplyError, ClusterError, InputError, *MALFORMED) as error:
                    if watch.generation == generation:
                        self._note_failure(watch, error)
                        self._client.back_off(
                            min(watch.failures, 4), error.reply if isinstance(error, StatusError) else None
                        )

    def _note_failure(self, watch: _Watch, error: Exception) -> None:
        status = error.reply.status if isinstance(error, StatusError) else None
        cause = describe(error) if isinstance(error, MALFORMED) else error
        watch.fault = self._client.last_fault = f"cannot watch {watch.kind.qualified}: {cause}"
        watch.connected, self.broke, watch.forbidden = False, True, status == 403
        watch.failures += 1
        log.info("%s; nothing is evicted until it is back", watch.fault)
        if status == 410 or isinstance(error, MALFORMED):
            watch.version = None
        elif status == 401:
            self._client.reload_credentials()

    def _relist(self, watch: _Watch, generation: int) -> None:
        # The watch cache could answer with an older state than the one that we have.
        lister = Lister(self._client, self._needs, consistent=True)
        records = lister.list_all(watch.kind, attempts=1)
        with self._lock:
            if watch.generation == generation:
                self._changes.relist(watch.kind, records)
                watch.version = lister.versions[watch.kind]

    def _stream(self, watch: _Watch, generation: int) -> None:
        """The server ends it before our own timeout, so that only a dead connection is ever that silent."""
        seconds = max(1, int(self._client.request_timeout * 0.8))
        query = {"watch": 1, "resourceVersion": watch.version, "allowWatchBookmarks": "true", "timeoutSeconds": seconds}
        decoder, unfinished = JsonDecoder(self._needs.annotations), b""
        with self._client.open("GET", f"{watch.kind.path}?{urlencode(query)}") as response:
            if response.status != 200:
                raise StatusError(small_reply(response))
            with self._lock:
                if watch.generation != generation:
                    return
                watch.response, watch.connected, watch.heard_at = response, True, time.monotonic()
            try:
                while watch.generation == generation and (chunk := response.read1(1 << 16)):
                    *lines, unfinished = (unfinished + chunk).split(b"\n")
                    if len(unfinished) > _LONGEST_EVENT_BYTES:
                        raise ValueError("an event is larger than any Kubernetes object")
                    for line in filter(bytes.strip, lines):
                        self._take_in(watch, generation, msgspec.json.decode(line, type=_Event), decoder)
            finally:
                with self._lock:
                    if watch.response is response:
                        watch.response = None

    def _take_in(self, watch: _Watch, generation: int, event: _Event, decoder: JsonDecoder) -> None:
        stamped = msgspec.json.decode(event.object, type=_Stamped)
        if event.type == "ERROR":
            raise StatusError(Reply(stamped.code, {"kind": "Status", "message": stamped.message}))
        record = None if event.type == "BOOKMARK" else decoder.decode(watch.kind, event.object)
        with self._lock:
            if watch.generation == generation:
                if record is not None:
                    (self._changes.delete if event.type == "DELETED" else self._changes.put)(watch.kind, record)
                watch.version, watch.heard_at, watch.failures = stamped.metadata.resource_version, time.monotonic(), 0
