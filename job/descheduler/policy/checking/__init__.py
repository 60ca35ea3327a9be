"""The JSON Schema, and the rules that a schema cannot express."""
