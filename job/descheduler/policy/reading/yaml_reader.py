"""Parses YAML or JSON into located items, giving scalars the meaning that upstream gives them."""

import math
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from ruamel.yaml import YAML, events
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.reader import ReaderError

from descheduler.policy.reading.tree import Item, Span
from descheduler.yaml_limits import YamlLimitError, YamlLimits

Relocate = Callable[[Span], Span]
TEMPLATE_MESSAGE = "has an unexpanded {{ }} template; render it first, for example with `helm template`"

_WORDS = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
_OCTAL = re.compile(r"[-+]?0[0-7]{1,30}")
_INTEGER = re.compile(r"[-+]?(?:0|[1-9][0-9]{0,30}|0x[0-9a-fA-F]{1,30}|0o[0-7]{1,30}|0b[01]{1,64})")
_FLOAT = re.compile(r"[-+]?(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?")


class YamlError(Exception):
    def __init__(self, span: Span, message: str) -> None:
        super().__init__(message)
        self.span = span


def read_documents(text: str, relocate: Relocate = lambda span: span) -> list[Item]:
    """Every document of `text`. `relocate` maps its positions to those of the outer file."""
    try:
        return [*_Builder(_events(text), relocate).documents()]
    except YamlError as error:
        span, message = error.span, str(error)
    except ReaderError as error:
        span, message = span_at(text, error.position), "has a control character; is it a text file?"
    except MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        span = Span(mark.line + 1, mark.column + 1) if mark else Span(1, 1)
        message = "not valid YAML: " + ", ".join(filter(None, (error.context, error.problem)))
    except (YAMLError, AssertionError, ValueError, OverflowError) as error:  # ruamel.yaml asserts on %YAML.
        span, message = Span(1, 1), f"not valid YAML: {error}"
    span, message = _likelier_cause(text, span) or (span, message)
    raise YamlError(relocate(span), message)


def span_at(text: str, offset: int) -> Span:
    return Span(text.count("\n", 0, offset) + 1, offset - text.rfind("\n", 0, offset))


def without_json_tabs(text: str) -> str:
    """JSON may be indented with tabs, and has none inside its strings."""
    return text.replace("\t", " ") if text.lstrip().startswith("{") else text


def _likelier_cause(text: str, span: Span) -> tuple[Span, str] | None:
    """The parser's own words seldom name these."""
    if template := re.search(r"^[^#\n]*?(?<![\"'])(\{\{).*\}\}", text, re.MULTILINE):
        return span_at(text, template.start(1)), TEMPLATE_MESSAGE
    lines = text.split("\n")
    line = "".join(lines[span.line - 1 : span.line])
    if "\t" in line:
        return Span(span.line, line.index("\t") + 1), "YAML does not allow a tab here; use spaces"
    # After a colon, one turns the entry into text, and the parser stumbles only on a later line.
    for number, earlier in enumerate(lines[: span.line], 1):
        if space := re.match(r"[^#]*?(\xa0)" if number == span.line else r"[ \w-]*:(\xa0)", earlier):
            return Span(number, space.start(1) + 1), "this is a non-breaking space; use a plain one"
    return None


def _events(text: str) -> Iterator[Any]:
    limits = YamlLimits()
    for event in YAML(typ="safe", pure=True).parse(without_json_tabs(text)):
        try:
            limits.see(event)
        except YamlLimitError as error:
            raise YamlError(_span(event), str(error)) from error
        yield event


def _span(event: Any) -> Span:
    start, end = event.start_mark, event.end_mark
    length = end.column - start.column if end.line == start.line else 1
    return Span(start.line + 1, start.column + 1, max(1, length))


def _scalar(text: str) -> Any:
    """`yes` and `no` stay strings until a schema asks for a boolean."""
    if text in _WORDS:
        return _WORDS[text]
    digits = text if text.startswith("_") else text.replace("_", "")
    if _OCTAL.fullmatch(digits):
        return int(digits, 8)
    if _INTEGER.fullmatch(digits):
        return int(digits, 0)
    if _FLOAT.fullmatch(digits) and math.isfinite(number := float(digits)):
        return int(number) if number.is_integer() else number
    return text


class _Builder:
    def __init__(self, stream: Iterator[Any], relocate: Relocate) -> None:
        self._stream, self._relocate = stream, relocate
        self._anchors: dict[str, Item] = {}

    def documents(self) -> Iterator[Item]:
        for event in self._stream:
            if isinstance(event, events.DocumentStartEvent):
                yield self._item(next(self._stream))

    def _item(self, event: Any) -> Item:
        if isinstance(event, events.AliasEvent):
            return replace(self._anchors[event.anchor].copy(), key_span=None, repeats=None)
        item = Item(None, self._relocate(_span(event)))
        if isinstance(event, events.MappingStartEvent):
            item.value = self._mapping()
        elif isinstance(event, events.SequenceStartEvent):
            item.value = [self._item(element) for element in self._until(events.SequenceEndEvent)]
        elif str(event.tag).endswith(":str") or (event.style and not event.tag):
            # JSON spells rare characters as surrogate pairs, which YAML leaves apart.
            item.value = event.value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
            item.literal_block = event.style == "|"
        else:
            item.value, item.bare = _scalar(event.value), event.value
        if event.anchor:
            self._anchors[event.anchor] = item
        return item

    def _mapping(self) -> dict[str, Item]:
        own: dict[str, Item] = {}
        merged: dict[str, Item] = {}
        for event in self._until(events.MappingEndEvent):
            key = self._item(event)
            if isinstance(key.value, dict | list):
                raise YamlError(_span(event), "a key must be a word, not a mapping or a list")
            value = self._item(next(self._stream))
            if key.bare == "<<":
                for source in value.value if isinstance(value.value, list) else [value]:
                    if not isinstance(source.value, dict):
                        raise YamlError(_span(event), "<< merges only mappings")
                    merged = source.value | merged
                continue
            name = key.value if key.bare is None else key.bare
            value.key_span = key.span
            value.repeats = own[name].key_span if name in own else None
            own[name] = value
        return merged | own

    def _until(self, end: type) -> Iterator[Any]:
        while not isinstance(event := next(self._stream), end):
            yield event
