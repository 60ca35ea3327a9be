"""Refuses YAML that is nested or aliased far beyond real use, before it costs time or memory."""

from typing import Any

MAX_OBJECTS = 1_000_000
"""In a snapshot, or in any one list of it."""
MAX_DEPTH = 64
MAX_ALIASED_VALUES = 100_000
MAX_ALIASED_BYTES = 16 << 20
MAX_POLICY_VALUES = 100_000


class YamlLimitError(ValueError):
    pass


class YamlLimits:
    """Takes the events of a policy file one by one."""

    def __init__(self) -> None:
        self._values = 0
        self._aliased = self._characters = self._aliased_characters = 0
        self._open: list[
            list[Any]
        ] = []  # The anchor, the values before it, its height so far, the characters before it.
        self._anchored: dict[str, tuple[int, int, int]] = {}  # The values, the height and the characters.

    def see(self, event: Any) -> None:
        match type(event).__name__:
            case "ScalarEvent":
                self._values += 1
                self._characters += len(event.value)
                if event.anchor:
                    self._anchored[event.anchor] = 1, 0, len(event.value)
            case "MappingStartEvent" | "SequenceStartEvent":
                self._anchored.pop(event.anchor, None)
                self._open.append([event.anchor, self._values, 1, self._characters])
                self._values += 1
                self._holds(0)
            case "MappingEndEvent" | "SequenceEndEvent":
                anchor, before, height, characters = self._open.pop()
                if anchor:
                    self._anchored[anchor] = self._values - before, height, self._characters - characters
                self._holds(height)
            case "AliasEvent":
                self._alias(event.anchor)
            case "DocumentStartEvent":
                self._anchored.clear()
        if self._values - self._aliased > MAX_POLICY_VALUES:
            raise YamlLimitError(f"the file has more than the limit of {MAX_POLICY_VALUES:,} values")

    def _alias(self, anchor: str) -> None:
        if anchor not in self._anchored:
            raise YamlLimitError(f"*{anchor} names no finished anchor above it; if it is text, put it in quotes")
        size, height, characters = self._anchored[anchor]
        self._characters += characters
        self._aliased_characters += characters
        if self._aliased_characters > MAX_ALIASED_BYTES:
            raise YamlLimitError(f"aliases expand to more than the limit of {MAX_ALIASED_BYTES >> 20} MiB")
        self._values += size
        self._aliased += size
        if self._aliased > MAX_ALIASED_VALUES:
            raise YamlLimitError(f"aliases expand to more than the limit of {MAX_ALIASED_VALUES:,} values")
        self._holds(height)

    def _holds(self, height: int) -> None:
        if len(self._open) + height > MAX_DEPTH:
            raise YamlLimitError(f"nested deeper than the limit of {MAX_DEPTH} levels")
        if self._open:
            self._open[-1][2] = max(self._open[-1][2], height + 1)
