"""The JSON Schemas: generated from the typed arguments, published in `schemas/`, and read from there."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

import msgspec

from descheduler.files import bundled
from descheduler.policy.arguments import PluginSpec
from descheduler.policy.model import API_VERSION, DEFAULT_EVICTOR, KIND, Settings

Schema = dict[str, Any]
Catalog = Mapping[str, PluginSpec]
DIALECT = "http://json-schema.org/draft-07/schema#"
IGNORED_AT_TOP: Schema = {r"^(metadata|\$schema|x-.*)$": {}}
UNUSED_POINTS = ("presort", "sort")
_POINT_KEYS = {
    "deschedule": "deschedule",
    "balance": "balance",
    "filter": "filter",
    "preEvictionFilter": "preEvictionFilter",
    "preevictionfilter": "preEvictionFilter",
    **{point: point for point in UNUSED_POINTS},
}


def published(name: str) -> Schema:
    schema: Schema = json.loads(bundled(f"schemas/{name}.schema.json").read_bytes())
    return schema


def policy_schema(catalog: Catalog) -> Schema:
    """The published schema, with the plugins of any installed package added."""
    return _with_plugins(published("policy"), (spec for spec in catalog.values() if not spec.built_in))


def generate_policy_schema(catalog: Catalog) -> Schema:
    def point(name: str) -> Schema:
        enabled = {"type": "string", "enum": [DEFAULT_EVICTOR] if name in UNUSED_POINTS else []}
        disabled = _list({"type": "string"}) | {"description": "Has no effect: only what is enabled runs."}
        return _mapping({"enabled": _list(enabled), "disabled": disabled})

    entry = _mapping({"name": {"type": "string", "enum": []}, "args": {"type": ["object", "null"]}})
    profile = _mapping(
        {
            "name": {"type": ["string", "null"]},
            "pluginConfig": _list(entry | {"type": "object", "required": ["name"], "allOf": []}),
            "plugins": _mapping({name: point(name) for name in _POINT_KEYS}),
        }
    )
    body = schema_of(Settings)["properties"] | {"profiles": _list(profile | {"type": "object"})}
    built_in = (spec for spec in catalog.values() if spec.built_in)
    return _with_plugins(document_schema(KIND, [API_VERSION], body), built_in)


def document_schema(kind: str, versions: list[str], body: Schema, required: Iterable[str] = ()) -> Schema:
    header = {"apiVersion": {"type": "string", "enum": versions}, "kind": {"type": "string", "enum": [kind]}}
    return {
        "$schema": DIALECT,
        "title": f"{kind} ({versions[0]})",
        **_mapping(header | body),
        "type": "object",
        "required": [*header, *required],
        "patternProperties": IGNORED_AT_TOP,
    }


def schema_of(declared: type) -> Schema:
    """A self-contained schema in which null stands for any value that may be absent."""
    generated = msgspec.json.schema(declared)
    return _inlined(generated, generated.pop("$defs", {}), optional=False)


def _with_plugins(schema: Schema, specs: Iterable[PluginSpec]) -> Schema:
    profile = schema["properties"]["profiles"]["items"]["properties"]
    entry = profile["pluginConfig"]["items"]
    for spec in specs:
        args = schema_of(spec.arguments) | {"title": f"{spec.name} args", "description": spec.summary}
        then: Schema = {"properties": {"args": args | {"type": ["object", "null"]}}}
        entry["properties"]["name"]["enum"].append(spec.name)
        named = {"type": "object", "properties": {"name": {"const": spec.name}}, "required": ["name"]}
        entry["allOf"].append({"if": named, "then": then})
        for key, point in _POINT_KEYS.items():
            if point in spec.points:
                profile["plugins"]["properties"][key]["properties"]["enabled"]["items"]["enum"].append(spec.name)
    return schema


def _mapping(properties: Schema) -> Schema:
    return {"type": ["object", "null"], "properties": properties, "additionalProperties": False}


def _list(items: Schema) -> Schema:
    return {"type": ["array", "null"], "items": items}


def _inlined(source: Schema, definitions: Schema, *, optional: bool) -> Schema:
    """Without `$ref` and `anyOf`, an error names one field and one cause."""
    schema: Schema = {}
    types: list[str] = []
    for option in source.get("anyOf", [source]):
        if "$ref" in option:
            option = definitions[option["$ref"].rpartition("/")[2]] | option
        schema |= option
        implied = {type(value) for value in option.get("enum", ())}
        types += [option["type"]] if "type" in option else ["string"] * (implied == {str})
    schema |= {key: value for key, value in source.items() if key in ("description", "default")}
    types = [name for name in types if name != "null"]
    if types:
        schema["type"] = [*types, "null"] if optional else types if len(types) > 1 else types[0]
    if optional and "enum" in schema:
        schema["enum"] = [*(value for value in schema["enum"] if value is not None), None]
    if "properties" in schema:
        schema["properties"] = {
            name: _inlined(field, definitions, optional=name not in schema.get("required", ()))
            for name, field in schema["properties"].items()
        }
    for key, nullable in (("items", False), ("additionalProperties", True)):
        if isinstance(schema.get(key), dict):
            schema[key] = _inlined(schema[key], definitions, optional=nullable)
    if not isinstance(schema.get("default"), str | int) or schema["default"] == "":
        schema.pop("default", None)
    return {key: value for key, value in schema.items() if key not in ("$ref", "title") and value != []}
