"""The real cluster, as a cycle acts on it."""

import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from descheduler.cluster.changes import Changes, name_of
from descheduler.cluster.cluster import Cluster
from descheduler.cluster.pod import Pod
from descheduler.cluster.workloads import Workload
from descheduler.cycle.gateway import Gateway
from descheduler.cycle.history.history import History
from descheduler.cycle.moves.move import Answer, Move, Restart
from descheduler.cycle.stop import POLL_SECONDS, Stop, Stopped
from descheduler.errors import ClusterError
from descheduler.kube import patches
from descheduler.kube.budget_lookup import BudgetLookup
from descheduler.kube.client import Client
from descheduler.kube.eviction import Evictor, pod_path
from descheduler.kube.history_store import HistoryStore
from descheduler.kube.replies import NoReplyError
from descheduler.kube.watch import Watches

_EVICTIONS_WORTH_A_LIST = 20
_TAINTING_THREADS = 8
_SCHEDULER_LAG_SECONDS = 0.2


class LiveCluster(Gateway):
    answers_at_once = False

    def __init__(
        self, client: Client, evictor: Evictor, budgets: BudgetLookup, watches: Watches | None, history: HistoryStore
    ) -> None:
        """Without `watches`, nothing is followed."""
        self._client, self._evictor, self._budgets, self._watches, self._history = (
            client,
            evictor,
            budgets,
            watches,
            history,
        )
        self._tidying_client = client.with_own(Stop())
        self._asked: set[str] = set()

    def now(self) -> float:
        return self._client.server_time()

    def elapsed(self) -> float:
        return time.monotonic()

    def carry_out(self, move: Move) -> Answer:
        self._asked.add(move.pod.key)
        return patches.surge(self._client, move) if move.method == "surge" else self._evictor.evict(move)

    def take_back(self, workload: Workload, restart: Restart) -> str | None:
        return patches.take_back_surge(self._client, workload, restart)

    def budget_names(self, pod: Pod) -> list[str] | None:
        return self._budgets.names(pod) if len(self._asked) >= _EVICTIONS_WORTH_A_LIST else None

    def wait_for_turn(self) -> None:
        self._client.limit.wait(self._client.stop)

    def wait_for_changes(self) -> Changes:
        self._client.stop.sleep(POLL_SECONDS)
        return self._watches.take() if self._watches else Changes()

    def catch_up(self, *, relist: bool = False) -> None:
        if self._watches:
            self._watches.catch_up(relist=relist)

    def is_current(self) -> bool:
        return self._watches is None or self._watches.is_current()

    def has_changed_for(self, move: Move, cluster: Cluster) -> bool:
        if self._watches is None or self._watches.broke:
            return self._watches is not None
        pending = self._watches.pending_pods()
        for pod in cluster.workloads.pods(move.workload) if pending else ():
            latest = pending.get(name_of(pod), pod)
            serving = latest is not None and latest.uid == pod.uid and latest.serving
            if pod is move.pod and serving != pod.serving:
                return True  # The rules judged it by a readiness that it no longer has.
            if move.pod.serving and pod is not move.pod and pod.serving and not serving and pod.key not in self._asked:
                return True
        return False

    def was_replaced(self, pod: Pod) -> bool:
        return bool(self._get(pod).get("metadata", {}).get("uid", pod.uid) != pod.uid)

    def is_ready(self, pod: Pod) -> bool:
        conditions = self._get(pod).get("status", {}).get("conditions") or ()
        return any((each.get("type"), each.get("status")) == ("Ready", "True") for each in conditions)

    def trouble_of(self, pod: Pod) -> str | None:
        status = self._get(pod).get("status", {})
        unscheduled = [
            each
            for each in status.get("conditions") or ()
            if (each.get("type"), each.get("status")) == ("PodScheduled", "False")
        ]
        containers = [*(status.get("initContainerStatuses") or ()), *(status.get("containerStatuses") or ())]
        states = [*unscheduled, *(state for each in containers if (state := each.get("state", {}).get("waiting")))]
        return next((": ".join(filter(None, (each.get("reason"), each.get("message"))))[:300] for each in states), None)

    def set_steering_taints(self, values: Mapping[str, str | None], *, winding_up: bool = False) -> dict[str, str]:
        """At the cycle's end neither a stop nor the rate limit holds it up."""
        client, waiting = self._tidying_client if winding_up else self._client, list(values.items())
        faults = dict.fromkeys(values, "the cycle stopped first")

        def work() -> None:
            with suppress(IndexError, Stopped):
                while True:
                    node, value = waiting.pop()
                    if not winding_up:
                        self.wait_for_turn()
                    if fault := patches.set_steering_taint(client, node, value):
                        faults[node] = fault
                    else:
                        del faults[node]

        threads = [
            threading.Thread(target=work, name="taints", daemon=True)
            for _ in range(min(len(values), _TAINTING_THREADS))
        ]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        client.stop.sleep(_SCHEDULER_LAG_SECONDS if any(values.values()) else 0)
        return faults

    def save(self, history: History) -> str | None:
        return self._history.save(history)

    def close(self) -> None:
        if self._watches:
            self._watches.close()

    def _get(self, pod: Pod) -> dict[str, Any]:
        """The pod as it is at this moment, or nothing."""
        try:
            body = self._client.send("GET", pod_path(pod)).body
        except (NoReplyError, ClusterError):
            return {}
        return body if body.get("kind") == "Pod" else {}
