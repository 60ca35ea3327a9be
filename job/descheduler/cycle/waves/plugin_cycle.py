"""The `Cycle` that one strategy plugin is handed, for one wave."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from descheduler.cluster.node_set import NodeSet
from descheduler.cluster.nodes import Node
from descheduler.cluster.pod import Pod
from descheduler.cycle.acting.mover import Mover
from descheduler.cycle.acting.steering import Steering
from descheduler.cycle.admission.admission import Admission
from descheduler.cycle.admission.trial import AdmissionTrial
from descheduler.cycle.state import CycleState
from descheduler.cycle.waves.filters import FilterChain
from descheduler.cycle.waves.scoped_cycle import ScopedCycle
from descheduler.plugins.interface.cycle import Eviction, Outcome, Trial
from descheduler.plugins.interface.plugin import Strategy


@dataclass(frozen=True, kw_only=True)
class WaveContext:
    """What all the plugins of one wave work with."""

    state: CycleState
    node_set: NodeSet
    nodes: dict[str, Node]
    now: float
    admission: Admission
    mover: Mover
    steering: Steering
    progress: Callable[[str], None]

    def is_replacement(self, pod: Pod) -> bool:
        """Whether it is newer than a move of its workload. The first wave of a cycle has seen none of its own."""
        state = self.state
        if self.admission.wave == 1 and not state.table.moves_of_others:
            return False
        first = state.table.first_of(state.workloads.of(pod))
        return first is not None and first.is_older_than(pod)


class PluginCycle(ScopedCycle):
    def __init__(self, wave: WaveContext, profile: str, name: str, plugin: Strategy[Any], filters: FilterChain) -> None:
        super().__init__(wave.state.projection, wave.node_set, wave.now, plugin)
        self.nodes = wave.nodes
        self.enforcing, self.steers = wave.admission.enforcing, wave.steering.enabled
        self.protects = wave.state.settings.disruption is not None
        self._wave, self._profile, self._name, self.filters = wave, profile, name, filters

    def evictable(self, pod: Pod) -> bool:
        return pod.node in self.nodes and pod in self.scope and self.filters.objection("filter", self, pod) is None

    def passes_pre_eviction_filters(self, pod: Pod) -> bool:
        return self.filters.objection("preEvictionFilter", self, pod) is None

    def is_replacement(self, pod: Pod) -> bool:
        return self._wave.is_replacement(pod)

    def evicted_in_earlier_waves(self, node: Node) -> int:
        own = self._profile, self._name
        return sum(move.original.node == node.name and move.asked_by == own for move in self.earlier_moves)

    def evict_all(self, evictions: Iterable[Eviction]) -> dict[Pod, Outcome]:
        evictions = self._wave.admission.in_best_order(evictions)
        return self._wave.mover.request(filter(self._is_unprotected, evictions), self._profile, self._name)

    @contextmanager
    def trial(self) -> Iterator[Trial]:
        trial = AdmissionTrial(self._wave.state, self._wave.admission, self._obstacle)
        try:
            yield trial
        finally:
            trial.roll_back()

    def replacements_are_headed_for(self, node: Node) -> bool:
        return self._wave.state.projection.forecasting and bool(self.placement.receiving_nodes() & node.bit)

    def plan_to_empty(self, nodes: NodeSet, already_empty: NodeSet) -> None:
        names, empty = ({node.name for node in self.cluster.nodes.members(each)} for each in (nodes, already_empty))
        self._wave.steering.plan_to_empty(self._profile, names | empty, empty)

    def avoided_nodes(self) -> NodeSet:
        return self._wave.steering.avoided

    def warn(self, text: str) -> None:
        self._wave.state.journal.warn(f"{self._name}: {text}")

    def _is_unprotected(self, eviction: Eviction) -> bool:
        self.offered[eviction.pod] = eviction.reason
        self._wave.progress(f"Running {self._name}: {len(self.offered):,} considered")
        return self.evictable(eviction.pod) and self.passes_pre_eviction_filters(eviction.pod)

    def _obstacle(self, pod: Pod) -> str | None:
        self._wave.state.stop.check()
        if pod not in self.scope or pod.node not in self.nodes:
            return f"{pod} is out of scope"
        objection = self.filters.any_objection(self, pod)
        if objection is not None:
            return f"{pod} is protected ({objection})"
        if pod in self._wave.state.projection.gone:
            return f"{pod} has already gone"
        settled = self._wave.mover.settled.get(pod.key)
        return f"{pod} was refused: {settled[1].detail}" if settled else None
