"""A YAML snapshot as JSON, in one pass over libyaml's events. These files are too large for a parser in Python."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import msgspec
import yaml
from yaml import AliasEvent, DocumentStartEvent, MappingEndEvent, MappingStartEvent, ScalarEvent, SequenceEndEvent

from descheduler.errors import InputError
from descheduler.yaml_limits import MAX_ALIASED_BYTES, MAX_DEPTH, MAX_OBJECTS, YamlLimitError

_Loader = yaml.CSafeLoader if yaml.__with_libyaml__ else yaml.SafeLoader
_CAN_START_A_NON_STRING = frozenset(yaml.SafeLoader.yaml_implicit_resolvers)


def as_json_documents(content: bytes, path: str) -> Iterator[bytes]:
    builder = None
    try:
        builder = _Builder(content)
        yield from builder.documents()
    except YamlLimitError as error:
        raise InputError(f"{path}:{builder.line if builder else 1}: {error}") from error
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        tab = "; YAML does not allow tabs" if b"\t" in b"".join(content.split(b"\n", line)[line - 1 : line]) else ""
        raise InputError(f"{path}:{line}: not a snapshot: {error.problem}{tab}") from error
    # PyYAML's constructors let all of these out for a scalar that doesn't suit its tag.
    except (yaml.YAMLError, ValueError, TypeError, OverflowError, LookupError, AttributeError, RecursionError) as error:
        raise InputError(f"{path}: not a snapshot: {' '.join(str(error).split())}") from error


class _Builder:
    def __init__(self, content: bytes) -> None:
        self._next: Any = _Loader(content).get_event  # type: ignore[union-attr,unused-ignore]
        self._anchors: dict[str, bytes] = {}
        self._aliased_bytes = 0
        self.line = 1

    def documents(self) -> Iterator[bytes]:
        while event := self._next():
            if type(event) is DocumentStartEvent:
                self._anchors.clear()
                if (document := self._value(self._next(), 1)) is not None:
                    yield msgspec.json.encode(document)

    def _value(self, event: Any, depth: int) -> Any:
        kind = type(event)
        if kind is AliasEvent:
            return self._aliased(event)
        if kind is ScalarEvent:
            is_text = event.tag is None and (event.style or event.value[:1] not in _CAN_START_A_NON_STRING)
            value = event.value if is_text else _scalar(event.tag, event.value)
        elif depth > MAX_DEPTH:
            raise self._error(event, f"nested deeper than the limit of {MAX_DEPTH} levels")
        else:
            value = self._mapping(depth) if kind is MappingStartEvent else self._sequence(depth)
        if event.anchor:
            self._anchors[event.anchor] = msgspec.json.encode(value)
        return value

    def _sequence(self, depth: int) -> list[Any]:
        elements: list[Any] = []
        while type(event := self._next()) is not SequenceEndEvent:
            if len(elements) == MAX_OBJECTS:
                raise self._error(event, f"a list has more than the limit of {MAX_OBJECTS:,} objects")
            element = self._value(event, depth + 1)
            # A List's items are kept as JSON, which takes a tenth of the memory.
            elements.append(msgspec.Raw(msgspec.json.encode(element)) if depth == 2 else element)
        return elements

    def _mapping(self, depth: int) -> dict[str, Any]:
        entries: dict[str, Any] = {}
        following = self._next
        while type(event := following()) is not MappingEndEvent:
            key = event.value if type(event) is ScalarEvent and not event.anchor else str(self._value(event, depth + 1))
            if key in entries:
                advice = "; if these are two lists, put a line with --- between them" if depth == 1 else ""
                raise self._error(event, f'the key "{key[:60]}" is set twice{advice}')
            entries[key] = self._value(following(), depth + 1)
        if "<<" in entries:
            merged = entries.pop("<<")
            for source in merged if isinstance(merged, list) else [merged]:
                entries = (msgspec.json.decode(source) if isinstance(source, msgspec.Raw) else source) | entries
        return entries

    def _aliased(self, event: Any) -> Any:
        if event.anchor not in self._anchors:
            raise self._error(
                event, f"*{event.anchor} names no finished anchor above it; if it is text, put it in quotes"
            )
        self._aliased_bytes += len(self._anchors[event.anchor])
        if self._aliased_bytes > MAX_ALIASED_BYTES:
            raise self._error(event, f"aliases expand to more than the limit of {MAX_ALIASED_BYTES >> 20} MiB")
        return msgspec.json.decode(self._anchors[event.anchor])

    def _error(self, event: Any, message: str) -> YamlLimitError:
        self.line = event.start_mark.line + 1
        return YamlLimitError(message)


@lru_cache(maxsize=4096)
def _scalar(tag: str | None, text: str) -> Any:
    """A number, a boolean, a time or null, as PyYAML itself reads it."""
    loader: Any = yaml.SafeLoader("")
    tag = tag if tag not in (None, "!") else loader.resolve(yaml.ScalarNode, text, (True, False))
    return text if tag.endswith((":str", ":merge", ":value")) else loader.construct_object(yaml.ScalarNode(tag, text))
