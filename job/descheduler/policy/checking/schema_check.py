"""Applies a JSON Schema to a located tree, and words each violation for the file's author."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from typing import Any

from jsonschema import Draft7Validator, ValidationError

from descheduler.policy.checking.schema import Catalog, Schema
from descheduler.policy.model import DEFAULT_EVICTOR
from descheduler.policy.reading.problems import ProblemCollector
from descheduler.policy.reading.tree import Item, Path
from descheduler.policy.reading.yaml_reader import YamlError
from descheduler.wording import did_you_mean, nearest, plural, some_of

_MOST_ERRORS = 200
_BOOLEANS = {
    spelling(word): value
    for value, words in ((True, ("y", "yes", "on")), (False, ("n", "no", "off")))
    for word in words
    for spelling in (str.lower, str.upper, str.title)
}
_TYPE_NAMES = {
    "array": "a list",
    "boolean": "true or false",
    "integer": "a whole number",
    "number": "a number",
    "object": "a mapping",
    "string": "a string",
}
_BOUNDS = {"minimum": "at least", "maximum": "at most", "exclusiveMinimum": "above", "exclusiveMaximum": "below"}
_V1ALPHA1_HINTS = {
    "includeSoftConstraints": "write `constraints: [DoNotSchedule, ScheduleAnyway]` for true, or nothing for false",
    "podStatusPhases": 'write "states"',
    "params": 'write "args"',
    "strategies": 'v1alpha2 has "profiles"; `descheduler convert` rewrites a v1alpha1 policy',
    "thresholdPriority": "write `priorityThreshold: {value: N}` in DefaultEvictor args",
    "thresholdPriorityClassName": "write `priorityThreshold: {name: NAME}` in DefaultEvictor args",
}


class SchemaCheck:
    """Reports what the schema rejects, and blanks it so that later checks can still read the rest."""

    def __init__(
        self, schema: Schema, catalog: Catalog, problems: ProblemCollector, *, from_chart: bool = False
    ) -> None:
        self._schema, self._catalog, self._problems, self._from_chart = schema, catalog, problems, from_chart
        self.faulty: set[Item] = set()
        """The items that were blanked or lack a required key, and all that contain one."""

    def apply(self, root: Item, *, complete: bool = True) -> None:
        """Without `complete`, required keys may be missing."""
        for item in root.walk():
            if any(element.value is not None for element in item.elements):
                item.value = [element for element in item.value if element.value is not None]
        errors = list(islice(Draft7Validator(self._schema).iter_errors(root.plain(nulls=True)), _MOST_ERRORS + 1))
        if len(errors) > _MOST_ERRORS:
            first = ".".join(map(str, errors[0].absolute_path))
            raise YamlError(root.place, f"it breaks the schema in more than {_MOST_ERRORS} places, such as {first}")
        # A wrong type explains a value's other errors, and a misspelt key explains a missing one.
        errors.sort(key=lambda error: error.validator not in ("type", "additionalProperties"))
        rejected: dict[Item, Path] = {}
        suggested: set[tuple[Item, str | None]] = set()
        for error in errors:
            path: Path = tuple(error.absolute_path)
            item, schema = root.nearest(path), error.schema
            assert isinstance(schema, dict)
            if error.validator == "additionalProperties":
                if len(unknown := _unknown_keys(item, schema)) > _MOST_ERRORS:
                    raise YamlError(item.place, f"it has more than {_MOST_ERRORS} unknown keys")
                for key in unknown:
                    if self._reject_key(item.entries[key], key, path, schema):
                        rejected[item.entries[key]] = (*path, key)
                        suggested.add((item, nearest(key, schema.get("properties", ()))))
            elif error.validator == "required":
                for key in schema["required"]:
                    if key not in item.entries and complete and (item, key) not in suggested:
                        self._problems.found(item, f'"{key}" is required', "missing", from_chart=self._from_chart)
                self._mark_faulty(root, path)
            elif item not in rejected and not _becomes_boolean(item, schema):
                self._problems.error(item, self._cause(error, item, schema, path))
                rejected[item] = path
        for path in rejected.values():
            self._mark_faulty(root, path)
        for item in rejected:
            item.value = None

    def _mark_faulty(self, root: Item, path: Path) -> None:
        self.faulty.update(root.nearest(path[:length]) for length in range(len(path) + 1))

    def _reject_key(self, item: Item, key: str, parent: Path, schema: Schema) -> bool:
        """Whether the key is an error. One that isn't is dropped."""
        if item.value in (None, [], {}) and "args" not in parent:
            # Helm values remove a chart's key in this way, so it is no error.
            if key not in self._catalog:
                self._problems.advise(item, f'the unknown key "{key}" is empty, so it is ignored')
            item.value = None
        elif parent[-1:] == ("plugins",) and item.plain() == {"enabled": [DEFAULT_EVICTOR]}:
            self._problems.warn(item, f'"{key}" is no extension point; remove it: {DEFAULT_EVICTOR} is always on')
            item.value = None
        else:
            place = f" in {schema['title']}" if parent and "title" in schema else ""
            advice = self._advice(key, list(schema.get("properties", ())))
            self._problems.error(item, f'unknown key "{key}"{place}; {advice}', item.key_span)
            return True
        return False

    def _advice(self, key: str, known: list[str]) -> str:
        close = nearest(key, known)
        if close and close.casefold() == key.casefold():
            return f'keys are case-sensitive: did you mean "{close}"?'
        if not key.isprintable():
            return "it holds an invisible character; type it again, with plain spaces before it"
        if key in self._catalog and key not in self._homes:
            return f"a plugin is enabled by name under plugins.{self._catalog[key].points[0]}.enabled"
        if key == "includeSoftConstraints" and "constraints" in known:
            return f"that is v1alpha1's spelling: {_V1ALPHA1_HINTS[key]}"
        if key in self._homes and not nearest(key, known, cutoff=0.9):
            return f"it belongs {some_of(self._homes[key], 2).replace(', ', ' or ')}"
        if key in _V1ALPHA1_HINTS:
            return f"that is v1alpha1's spelling: {_V1ALPHA1_HINTS[key]}"
        if key == "args" and "params" in known:
            return 'that is v1alpha2\'s spelling; a v1alpha1 strategy has "params"'
        if close:
            return f'did you mean "{close}"?'
        if elsewhere := nearest(key, self._homes, cutoff=0.85):
            return f'did you mean "{elsewhere}", which belongs {self._homes[elsewhere][0]}?'
        return f"the keys here are {', '.join(known)}" if known else "it takes none"

    @cached_property
    def _homes(self) -> dict[str, list[str]]:
        homes: dict[str, list[str]] = defaultdict(list)
        for key, place in _keys_of(self._schema, ""):
            home = f"in {place}" if place else "at the top level"
            if home not in homes[key]:
                homes[key].append(home)
        return dict(homes)

    def _cause(self, error: ValidationError, item: Item, schema: Schema, path: Path) -> str:
        shown, rule = _shown(item), str(error.validator)
        if rule == "type":
            return _wrong_type(item, schema)
        if rule == "enum":
            return self._wrong_choice(str(item.value), [str(c) for c in schema["enum"] if c is not None], path)
        if rule == "pattern":
            return f"expected {schema.get('patternErrorMessage') or 'text like ' + schema['pattern']}, not {shown}"
        if rule in _BOUNDS:
            return f"must be {_BOUNDS[rule]} {schema[rule]:,}, not {shown}"
        if rule in ("minItems", "minLength", "minProperties") and schema[rule] == 1:
            return "must not be empty"
        if rule == "maxItems":
            return f"may hold at most {plural(schema[rule], 'item')}"
        return error.message

    def _wrong_choice(self, word: str, choices: list[str], path: Path) -> str:
        enabling = path[-2:-1] == ("enabled",)
        if enabling and word in self._catalog:
            return f'{word} is not a {path[-3]} plugin; enable it under "{self._catalog[word].points[0]}"'
        if enabling or path[-3:-2] == ("pluginConfig",):
            hint = did_you_mean(word, self._catalog) or "; it is not built in, and no installed package adds it"
            return f'unknown plugin "{word}"{hint}'
        return f'unknown value "{word}"' + (did_you_mean(word, choices) or f"; use one of {', '.join(choices)}")


def _types(schema: Schema) -> list[str]:
    declared = schema.get("type", [])
    return [name for name in ([declared] if isinstance(declared, str) else declared) if name != "null"]


def _becomes_boolean(item: Item, schema: Schema) -> bool:
    if item.bare in _BOOLEANS and "boolean" in _types(schema):
        item.value = _BOOLEANS[item.bare or ""]
        return True
    return False


def _unknown_keys(item: Item, schema: Schema) -> list[str]:
    patterns = schema.get("patternProperties", ())
    unknown = (key for key in item.entries if key not in schema.get("properties", ()))
    return [key for key in unknown if not any(re.search(pattern, key) for pattern in patterns)]


def _shown(item: Item) -> str:
    if isinstance(item.value, dict | list):
        return "a mapping" if isinstance(item.value, dict) else "a list"
    return json.dumps(item.value[:80] if isinstance(item.value, str) else item.value, ensure_ascii=False)


def _wrong_type(item: Item, schema: Schema) -> str:
    types, value = _types(schema), item.value
    expected = schema.get("patternErrorMessage") or " or ".join(_TYPE_NAMES[name] for name in types)
    if value is None:
        return f"expected {expected}, but it is empty"
    return f"expected {expected}, not {_shown(item)}{_type_fix(value, types, schema)}"


def _type_fix(value: Any, types: list[str], schema: Schema) -> str:
    text = str(value).strip()
    if isinstance(value, dict):
        return '; start each item with "- "' if "array" in types else ""
    if isinstance(value, list) or "pattern" in schema:
        return ""
    if "array" in types:
        return f"; write [{text}]"
    if "string" in types:
        return "; put it in quotes"
    if "boolean" in types and text.lower() in ("true", "false", *_BOOLEANS):
        return "; remove the quotes"
    number = re.fullmatch(r"(-?[0-9]+(?:[.,][0-9]+)?) *(%?)", text)
    if number and isinstance(value, str) and ("number" in types or ("integer" in types and text.isdigit())):
        fault = "the percent sign" if number[2] else "the comma" if "," in text else "quotes"
        return f"; write {number[1].replace(',', '.')}, without {fault}"
    return ""


def _keys_of(schema: Schema, place: str) -> Iterator[tuple[str, str]]:
    """Each key that a schema knows, with the place where it goes."""
    place = schema.get("title", place) if place else place
    for key, child in schema.get("properties", {}).items():
        yield key, place
        yield from _keys_of(child, f"{place}.{key}" if place else key)
    for branch in schema.get("allOf", ()):
        yield from _keys_of(branch["then"], place)
    if "items" in schema:
        yield from _keys_of(schema["items"], f"{place}[]")
