"""The ConfigMap that holds the history."""

import threading
from typing import Any
from urllib.parse import quote

from descheduler.cycle.history.history import (
    CONFIG_MAP_KEY,
    CONFIG_MAP_NAME,
    DamagedHistoryError,
    History,
    as_text,
    parse_history,
)
from descheduler.errors import ClusterError
from descheduler.kube.access.in_pod import own_namespace
from descheduler.kube.client import Client
from descheduler.kube.replies import NoReplyError, Reply, StatusError

_ATTEMPTS = 8
_ADVICE = "name another with --history NAMESPACE/NAME, or do without one with `backoff: 0s`"


class HistoryStore:
    def __init__(self, client: Client, place: tuple[str, str] | None) -> None:
        self._client, self._lock = client, threading.Lock()
        self._namespace, self._name = place or (own_namespace() or "descheduler", CONFIG_MAP_NAME)
        self._collection = f"/api/v1/namespaces/{quote(self._namespace, safe='')}/configmaps"
        self._path = f"{self._collection}/{quote(self._name, safe='')}"
        self._stored: dict[str, Any] | None = None

    def read(self) -> str | None:
        """Its text, or None if there is none yet."""
        try:
            self._client.retrying(self._fetch, f"read the history {self._namespace}/{self._name}")
        except ClusterError as error:
            raise ClusterError(f"{error}; {_ADVICE}") from error.__cause__
        return self._text()

    def create_if_missing(self) -> None:
        """So that a job that could never note a move says so before it has made any."""
        if self._stored is None and (fault := self._write(History(parse_history(None)), 0)):
            raise ClusterError(fault)

    def save(self, history: History) -> str | None:
        """Threads that arrive together share one write. Returns why it failed."""
        with self._lock:
            count = len(history.unsaved)
            return self._write(history, count) if count else None

    def _write(self, history: History, edit_count: int) -> str | None:
        """It makes the edits on what is stored now. The server refuses the write if another job has written since."""
        fault: Exception | None = None
        for attempt in range(_ATTEMPTS):
            try:
                if attempt:
                    self._fetch()
                reply = self._client.send(
                    "PUT" if self._stored else "POST",
                    self._path if self._stored else self._collection,
                    self._edited(history, edit_count),
                )
                self._stored = _config_map_in(reply)
                del history.unsaved[:edit_count]
                return None
            except (NoReplyError, StatusError, ClusterError) as error:
                fault, status = error, error.reply.status if isinstance(error, StatusError) else None
                passing = (
                    status in (409, 429) or (status == 404 and self._stored) or (attempt < 2 and (status or 500) >= 500)
                )
                if not passing:
                    break
                if attempt:
                    self._client.back_off(1)
        return f"the history {self._namespace}/{self._name} can't be written: {fault}; {_ADVICE}"

    def _edited(self, history: History, edit_count: int) -> dict[str, Any]:
        try:
            contents = parse_history(self._text())
        except DamagedHistoryError:
            contents = parse_history(None)
        for edit in history.unsaved[:edit_count]:
            edit(contents)
        stored = self._stored or {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": self._name}}
        return stored | {"data": (stored.get("data") or {}) | {CONFIG_MAP_KEY: as_text(contents)}}

    def _fetch(self) -> None:
        reply = self._client.send("GET", self._path)
        self._stored = None if reply.status == 404 and reply.from_kubernetes else _config_map_in(reply)

    def _text(self) -> str | None:
        """A ConfigMap that holds other things and not our key counts as damaged."""
        data = (self._stored or {}).get("data") or {}
        return str(data.get(CONFIG_MAP_KEY, "")) if data else None


def _config_map_in(reply: Reply) -> dict[str, Any]:
    if reply.status not in (200, 201) or reply.body.get("kind") != "ConfigMap":
        raise StatusError(reply)
    return reply.body
