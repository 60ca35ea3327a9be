"""Merges a Helm chart's own values under the user's, as Helm does."""

from dataclasses import replace
from typing import Any

from descheduler.policy.reading.tree import Item
from descheduler.policy.reading.wrappers import Found


def with_chart_defaults(values: Found, chart: Found) -> Found:
    """What comes from the chart points at the nearest of the user's own lines, since errors are shown in that file."""
    version = values.helm_version or (chart.helm_version and values.item.derive(chart.helm_version.value))
    return replace(values, item=_merged(values.item, chart.item.plain() or {}), helm_version=version, complete=True)


def _merged(own: Item, defaults: dict[str, Any]) -> Item:
    """Mappings merge key by key. A list or a scalar replaces the chart's, and null removes it."""
    if not isinstance(own.value, dict | None):
        return own
    entries = dict(own.entries)
    for key, default in defaults.items():
        if key not in entries:
            entries[key] = own.derive(default)
        elif isinstance(default, dict) and isinstance(entries[key].value, dict):
            entries[key] = _merged(entries[key], default)
    return replace(own, value=entries)
