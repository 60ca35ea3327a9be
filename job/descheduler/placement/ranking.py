"""A score from 0 to 255 for every node, held so that the best nodes of any set are found in eight steps."""

import numpy as np
from numpy.typing import NDArray

from descheduler.cluster import node_set
from descheduler.cluster.node_set import NodeSet
from descheduler.cluster.nodes import Node

_DIGITS = (128, 64, 32, 16, 8, 4, 2, 1)
_HIGHEST = sum(_DIGITS)
_DIGITS_AS_COLUMN = np.array(_DIGITS, np.uint8)[:, np.newaxis]


class Ranking:
    """For each binary digit, it keeps the set of the nodes whose scores have that digit."""

    __slots__ = ("_having", "_scores", "changes_seen")

    def __init__(self, scores: NDArray[np.float64]) -> None:
        whole = scores.clip(0, _HIGHEST).astype(np.uint8)
        rows = np.packbits(whole & _DIGITS_AS_COLUMN, axis=1, bitorder="little")
        self._having = {digit: node_set.from_bytes(row.tobytes()) for digit, row in zip(_DIGITS, rows, strict=True)}
        self._scores, self.changes_seen = bytearray(whole), 0

    def set_score(self, node: Node, score: int) -> None:
        if differing := min(max(score, 0), _HIGHEST) ^ self._scores[node.position]:
            self._scores[node.position] ^= differing
            for digit in _DIGITS:
                if differing & digit:
                    self._having[digit] ^= node.bit

    def best_of(self, nodes: NodeSet) -> tuple[int, NodeSet]:
        """The highest score among these nodes, and those of them that have it."""
        score = 0
        for digit, having in self._having.items():
            if better := nodes & having:
                score, nodes = score + digit, better
        return score, nodes
