"""Records Events from threads of their own, off the path of evictions."""

import queue
import threading
import time
from contextlib import suppress
from typing import Any
from urllib.parse import quote

from descheduler.cycle.journal.entries import Entry
from descheduler.cycle.stop import POLL_SECONDS, Cause, Stop, Stopped
from descheduler.errors import ClusterError
from descheduler.kube.client import Client
from descheduler.kube.event_notes import EventNotes
from descheduler.kube.replies import StatusError
from descheduler.wording import plural

_WRITERS = 3
_MAX_FAILURES_IN_A_ROW = 2


class EventRecorder:
    def __init__(self, client: Client, notes: EventNotes) -> None:
        """`client` has a rate limit and a stop of its own."""
        self._client, self._notes = client, notes
        self._queue: queue.SimpleQueue[dict[str, Any] | None] = queue.SimpleQueue()
        self._undelivered: set[str] = set()
        self._fault = "the run had to end first"
        self._threads: list[threading.Thread] = []
        self._lock, self._closed = threading.Lock(), False

    def record(self, entry: Entry) -> None:
        """Threads start with the first Events, and never after `flush`, so a cycle that is left behind leaks none."""
        for event in self._notes.events_for(entry):
            with self._lock:
                if self._closed:
                    return
                self._undelivered.add(event["metadata"]["name"])
                self._queue.put(event)
                if len(self._threads) < _WRITERS:
                    self._threads.append(threading.Thread(target=self._deliver, name="events", daemon=True))
                    self._threads[-1].start()

    def flush(self, stop: Stop, grace_seconds: float) -> str | None:
        """Wait for delivery, but only briefly once `stop` holds. Returns a warning if Events were lost."""
        with self._lock:
            self._closed = True
        for _ in self._threads:
            self._queue.put(None)
        for thread in self._threads:
            while thread.is_alive() and not stop.cause():
                thread.join(POLL_SECONDS)
        until = time.monotonic() + grace_seconds
        for thread in self._threads:
            thread.join(max(0, until - time.monotonic()))
        self._client.stop.request(Cause("timeout", self._fault))
        lost = len(self._undelivered)
        return f"{plural(lost, 'Event')} not recorded: {self._fault}" if lost else None

    def _deliver(self) -> None:
        failures = 0
        with suppress(Stopped):
            while failures < _MAX_FAILURES_IN_A_ROW and (event := self._queue.get()):
                failures = 0 if self._write(event) else failures + 1

    def _write(self, event: dict[str, Any]) -> bool:
        """Whether it is worth writing the next."""
        path = f"/apis/events.k8s.io/v1/namespaces/{quote(event['metadata']['namespace'], safe='')}/events"

        def once() -> None:
            self._client.limit.wait(self._client.stop)
            reply = self._client.send("POST", path, event)
            if reply.status in (200, 201, 409):  # 409: the first attempt did arrive.
                self._undelivered.discard(event["metadata"]["name"])
            elif reply.status == 404 or "NamespaceTerminating" in reply.causes():
                self._fault = reply.summary()
            else:
                raise StatusError(reply)

        try:
            self._client.retrying(once, "record an Event", attempts=2)
        except ClusterError as error:
            self._fault = str(error.__cause__ or error)
            return False
        return True
