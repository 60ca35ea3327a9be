"""Sets of nodes, held as the bits of an integer, so that one operation covers thousands of nodes.

Bit n stands for the node that comes n-th by name. Sets combine as Python's own do: `a & b`, `a | b`, and `a & ~b` for
the difference. An empty set is false. Everything else that depends on the bits is in this module.
"""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, TypeAlias

if TYPE_CHECKING:

    class NodeSet:
        """The type checker allows only these operations. At run time it is a plain `int`, for speed."""

        def __init__(self, bits: int) -> None: ...
        def __index__(self) -> int: ...
        def __bool__(self) -> bool: ...
        def __invert__(self) -> "NodeSet": ...
        def __and__(self, other: "NodeSet") -> "NodeSet": ...
        def __xor__(self, other: "NodeSet") -> "NodeSet": ...
        def __or__(self, other: "NodeSet") -> "NodeSet": ...

else:
    NodeSet = int

Tiers: TypeAlias = dict[float, NodeSet]
"""Nodes grouped by a value, such as a score. Each node is in one tier."""

NO_NODES = NodeSet(0)


def only(position: int) -> NodeSet:
    return NodeSet(1 << position)


def all_of(count: int) -> NodeSet:
    return NodeSet((1 << count) - 1)


def size_of(nodes: NodeSet) -> int:
    return int(nodes).bit_count()


def first_position(nodes: NodeSet, starting_at: int = 0) -> int:
    """The first member at or after a position, going round to the beginning if there is none."""
    bits = int(nodes)
    if later := bits >> starting_at:
        return starting_at + (later & -later).bit_length() - 1
    return (bits & -bits).bit_length() - 1


def last_position(nodes: NodeSet) -> int:
    return int(nodes).bit_length() - 1


def positions(nodes: NodeSet) -> Iterator[int]:
    # Most callers want only a few members. Spelling the whole set out pays off only after those.
    bits = int(nodes)
    for _ in range(4):
        if not bits:
            return
        lowest = bits & -bits
        yield lowest.bit_length() - 1
        bits ^= lowest
    digits = bin(bits)[:1:-1]
    position = digits.find("1")
    while position >= 0:
        yield position
        position = digits.find("1", position + 1)


def to_bytes(nodes: NodeSet, node_count: int) -> bytes:
    return int(nodes & all_of(node_count)).to_bytes((node_count + 7) // 8, "little")


def from_bytes(data: bytes) -> NodeSet:
    return NodeSet(int.from_bytes(data, "little"))


def union(sets: Iterable[NodeSet]) -> NodeSet:
    result = NO_NODES
    for nodes in sets:
        result |= nodes
    return result


def raised(tiers: Tiers, nodes: NodeSet, by: float) -> Tiers:
    """The tiers after adding `by` to the value of each of `nodes`."""
    result: Tiers = {}
    for value, members in tiers.items():
        for new_value, part in ((value + by, members & nodes), (value, members & ~nodes)):
            if part:
                result[new_value] = result.get(new_value, NO_NODES) | part
    return result
