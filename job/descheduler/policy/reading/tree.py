"""Parsed YAML in which every value remembers where the user wrote it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeAlias

Path: TypeAlias = tuple[str | int, ...]


class Span(NamedTuple):
    """A place in the outer file, counted from 1."""

    line: int
    column: int
    length: int = 1


@dataclass(eq=False, slots=True)
class Item:
    value: Any
    """A scalar, a list of items, or a dict of items."""
    span: Span
    key_span: Span | None = None
    field: str = ""
    """Its name in messages. It stays as written when a policy is translated."""
    bare: str | None = None
    """The text of a scalar that has no quotes."""
    literal_block: bool = False
    repeats: Span | None = None
    """Where the same key stood earlier in the same mapping."""

    @property
    def entries(self) -> dict[str, "Item"]:
        return self.value if isinstance(self.value, dict) else {}

    @property
    def elements(self) -> list["Item"]:
        return self.value if isinstance(self.value, list) else []

    @property
    def place(self) -> Span:
        """Where to point: at a scalar itself, and at the key of anything larger or empty."""
        return self.key_span or self.span if isinstance(self.value, dict | list | None) else self.span

    def children(self) -> Iterable[tuple[str | int, "Item"]]:
        return self.value.items() if isinstance(self.value, dict) else enumerate(self.elements)

    def child(self, step: str | int) -> "Item | None":
        if isinstance(step, int):
            return self.elements[step] if step < len(self.elements) else None
        return self.entries.get(step)

    def get(self, *keys: str) -> "Item | None":
        """The item under these keys. Null is absent."""
        item: Item | None = self
        for key in keys:
            item = item.entries.get(key) if item else None
        return None if item is None or item.value is None else item

    def value_at(self, *keys: str) -> Any:
        item = self.get(*keys)
        return item.value if item else None

    def nearest(self, path: Iterable[str | int]) -> "Item":
        """The item at a path, or the last one on the way that exists."""
        item = self
        for step in path:
            child = item.child(step)
            if child is None:
                break
            item = child
        return item

    def walk(self) -> Iterator["Item"]:
        yield self
        for _, child in self.children():
            yield from child.walk()

    def name_fields(self, field: str = "") -> None:
        self.field = field
        for step, child in self.children():
            child.name_fields(f"{field}[{step}]" if isinstance(step, int) else f"{field}.{step}".lstrip("."))

    def plain(self, *, nulls: bool = False) -> Any:
        if isinstance(self.value, dict):
            return {k: v.plain(nulls=nulls) for k, v in self.value.items() if nulls or v.value is not None}
        if isinstance(self.value, list):
            return [element.plain(nulls=nulls) for element in self.value]
        return self.value

    def copy(self) -> "Item":
        if isinstance(self.value, dict):
            return replace(self, value={key: child.copy() for key, child in self.value.items()})
        if isinstance(self.value, list):
            return replace(self, value=[element.copy() for element in self.value])
        return replace(self)

    def derive(self, data: Any) -> "Item":
        """`data` as a tree whose new parts point at this item. Items within it keep their place."""
        if isinstance(data, Item):
            return data
        if isinstance(data, dict):
            data = {key: self.derive(value) for key, value in data.items() if value is not None}
        elif isinstance(data, list):
            data = [self.derive(element) for element in data]
        return Item(data, self.place, field=self.field)
