"""The scheduler's NodeResourcesFit and NodeResourcesBalancedAllocation scores, for every node at once."""

import numpy as np
from numpy.typing import NDArray

from descheduler.cluster.pod_spec import Demand
from descheduler.cluster.quantity import CPU, MEMORY

PerNode = NDArray[np.float64]
# From Kubernetes 1.36 on, a node scores by how much the pod improves its balance, not by how balanced it ends up.
_FIRST_MINOR_TO_SCORE_THE_CHANGE = 36


class ResourceScore:
    def __init__(self, cpu: PerNode, memory: PerNode, *, minor: int | None) -> None:
        """`cpu` and `memory` are the nodes' allocatable. A resource that a node lacks stays out of its scores."""
        self._cpu, self._memory = cpu, memory
        self._cpu_divisor, self._memory_divisor = np.maximum(cpu, 1), np.maximum(memory, 1)
        has_both = (cpu > 0) & (memory > 0)
        self._resource_count, self._imbalance_weight = np.where(has_both, 2.0, 1.0), np.where(has_both, 0.5, 0.0)
        self._scores_the_change = (minor or 0) >= _FIRST_MINOR_TO_SCORE_THE_CHANGE

    def of(
        self,
        demand: Demand,
        cpu_left: PerNode,
        memory_left: PerNode,
        scored_cpu: PerNode,
        scored_memory: PerNode,
        *,
        packing: bool,
    ) -> PerNode:
        fit = self._fit(scored_cpu + float(demand.scored[0]), self._cpu, self._cpu_divisor, packing)
        fit += self._fit(scored_memory + float(demand.scored[1]), self._memory, self._memory_divisor, packing)
        fit = np.floor(fit / self._resource_count)
        cpu, memory = float(demand.requests.get(CPU, 0)), float(demand.requests.get(MEMORY, 0))
        if not (cpu or memory):  # The scheduler doesn't balance pods that request nothing.
            return fit
        cpu_taken, memory_taken = self._cpu - cpu_left, self._memory - memory_left
        balance = self._balance(cpu_taken + cpu, memory_taken + memory)
        if self._scores_the_change:
            balance = 50 + np.floor((50 + balance - self._balance(cpu_taken, memory_taken)) / 2)
        return fit + balance

    def _fit(self, taken: PerNode, allocatable: PerNode, divisor: PerNode, packing: bool) -> PerNode:
        """The whole percentage that is free, or with MostAllocated the one that is taken."""
        part = np.minimum(taken, allocatable)
        return np.floor((part if packing else allocatable - part) * 100 / divisor)

    def _balance(self, cpu_taken: PerNode, memory_taken: PerNode) -> PerNode:
        gap = np.minimum(cpu_taken / self._cpu_divisor, 1) - np.minimum(memory_taken / self._memory_divisor, 1)
        balance: PerNode = np.floor((1 - np.abs(gap) * self._imbalance_weight) * 100)
        return balance
