"""What a plan is asked to suppose about the cluster."""

from dataclasses import dataclass

from descheduler.cluster.constraints import Taint


@dataclass(frozen=True)
class WhatIf:
    """Nodes are given by their names, separated by commas, or by a label selector."""

    lose: tuple[str, ...] = ()
    taint: tuple[tuple[str, Taint], ...] = ()
    add: tuple[tuple[int, str], ...] = ()
    """How many, and like which node."""

    def __bool__(self) -> bool:
        return bool(self.lose or self.taint or self.add)
