"""Plugins that spread replicas over nodes and zones."""
