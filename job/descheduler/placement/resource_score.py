"""The scheduler's NodeResourcesFit and NodeResourcesBalancedAllocation scores, which add up to 200 at most."""

import math
from typing import Any, TypeAlias

import numpy as np

from descheduler.cluster.pod_spec import Demand
from descheduler.cluster.quantity import CPU, MEMORY

Figure: TypeAlias = Any
"""One node's number, or an array that has every node's. The same formulas serve for both."""
# From Kubernetes 1.36 on, a node scores by how much the pod improves its balance, not by how balanced it ends up.
_FIRST_MINOR_TO_SCORE_THE_CHANGE = 36
_FOR_ARRAYS: tuple[Any, ...] = np.floor, np.minimum, np.maximum
_FOR_NUMBERS: tuple[Any, ...] = math.floor, min, max


class ResourceScore:
    def __init__(self, cpu: Figure, memory: Figure, *, minor: int | None) -> None:
        """`cpu` and `memory` are the allocatable. A resource that a node lacks stays out of its scores."""
        self._floor, self._min, larger_of = _FOR_ARRAYS if isinstance(cpu, np.ndarray) else _FOR_NUMBERS
        self._cpu, self._memory = cpu, memory
        self._cpu_divisor, self._memory_divisor = larger_of(cpu, 1), larger_of(memory, 1)
        has_both = (cpu > 0) & (memory > 0)
        # A truth value counts as 1 or 0, in a number and in an array alike.
        self._resource_count, self._imbalance_weight = 1.0 + has_both, 0.5 * has_both
        self._scores_the_change = (minor or 0) >= _FIRST_MINOR_TO_SCORE_THE_CHANGE

    def of(
        self,
        demand: Demand,
        cpu_left: Figure,
        memory_left: Figure,
        scored_cpu: Figure,
        scored_memory: Figure,
        *,
        packing: bool,
    ) -> Figure:
        fit = self._fit(scored_cpu + float(demand.scored[0]), self._cpu, self._cpu_divisor, packing)
        fit += self._fit(scored_memory + float(demand.scored[1]), self._memory, self._memory_divisor, packing)
        fit = self._floor(fit / self._resource_count)
        cpu, memory = float(demand.requests.get(CPU, 0)), float(demand.requests.get(MEMORY, 0))
        if not (cpu or memory):  # The scheduler doesn't balance pods that request nothing.
            return fit
        cpu_taken, memory_taken = self._cpu - cpu_left, self._memory - memory_left
        balance = self._balance(cpu_taken + cpu, memory_taken + memory)
        if self._scores_the_change:
            balance = 50 + self._floor((50 + balance - self._balance(cpu_taken, memory_taken)) / 2)
        return fit + balance

    def _fit(self, taken: Figure, allocatable: Figure, divisor: Figure, packing: bool) -> Figure:
        """The whole percentage that is free, or with MostAllocated the one that is taken."""
        part = self._min(taken, allocatable)
        return self._floor((part if packing else allocatable - part) * 100 / divisor)

    def _balance(self, cpu_taken: Figure, memory_taken: Figure) -> Figure:
        gap = self._min(cpu_taken / self._cpu_divisor, 1) - self._min(memory_taken / self._memory_divisor, 1)
        return self._floor((1 - abs(gap) * self._imbalance_weight) * 100)
