"""Writes the schemas in this folder from the typed arguments. Run it with `make schemas`."""

import json
from pathlib import Path

from descheduler.plugins.registry import catalog
from descheduler.policy.checking.schema import generate_policy_schema
from descheduler.policy.dialects.openshift_spec import generate_operator_schema

for name, schema in (
    ("policy", generate_policy_schema(catalog())),
    ("kubedescheduler", generate_operator_schema()),
):
    Path(__file__).with_name(f"{name}.schema.json").write_text(json.dumps(schema, indent=2) + "\n")
