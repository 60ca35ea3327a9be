"""Connects to the live cluster, and reads what some policies need of it."""

from collections.abc import Callable, Iterable

from descheduler.cluster.needs import Needs
from descheduler.cluster.objects import BUDGET, NODE, POD, WORKLOAD_KINDS, Inventory, Kind
from descheduler.cycle.stop import Stop
from descheduler.cycle.waves.pipeline import Pipeline
from descheduler.kube.access.credentials import Credentials
from descheduler.kube.client import Client
from descheduler.kube.history_store import HistoryStore
from descheduler.kube.lists import Lister
from descheduler.kube.owners import Owners
from descheduler.kube.rate_limit import RateLimit
from descheduler.kube.reader import Reader
from descheduler.kube.watch import Watches
from descheduler.policy.loaded import Policy
from descheduler.report.steps import Steps
from descheduler.runner.console import Progress
from descheduler.runner.policies import prometheus_of
from descheduler.runner.settings import Connection


class Session:
    def __init__(self, connection: Connection, stop: Stop, needs: Needs) -> None:
        self._connection, self._needs = connection, needs
        credentials = Credentials(connection.kubeconfig, connection.context)
        self.client = Client(credentials, self.new_rate_limit(), stop, connection.request_timeout)
        self._versions: dict[Kind, str] = {}
        self.owners = Owners(self.client)
        # The history is written when the cycle has stopped too, so the stop doesn't apply to it.
        self.history = HistoryStore(self.client.with_own(Stop()), connection.history)

    def new_rate_limit(self) -> RateLimit:
        return RateLimit(self._connection.qps, self._connection.burst)

    def read(
        self,
        policies: Iterable[Policy],
        steps: Steps,
        warn: Callable[[str], None],
        progress: Progress,
        *,
        evicting: bool = False,
    ) -> Inventory:
        """What the session's needs ask for, and the Prometheus queries of these policies."""
        queries = {
            query: prometheus_of(policy)
            for policy in policies
            for query in sorted(Pipeline(policy).needs(on_paper=False).queries)
        }
        lister = Lister(self.client, self._needs, consistent=self._connection.consistent_reads)
        lister.progress = lambda kind, count: progress(f"Reading {kind.resource}: {count:,}")
        reader = Reader(self.client, lister, steps, warn)
        reader.check_server(evicting=evicting)
        reader.read(self._needs)
        self._versions = lister.versions
        for query, provider in queries.items():
            if provider:
                reader.query(provider, query)
        if self._needs.history:
            with steps.step("get history"):
                reader.inventory.history = self.history.read()
        return reader.inventory

    def watches(self) -> Watches:
        """They go on from the lists of `read`."""
        kinds = (NODE, POD, BUDGET, *WORKLOAD_KINDS)
        return Watches(
            self.client, self._needs, {kind: self._versions[kind] for kind in kinds if kind in self._versions}
        )
