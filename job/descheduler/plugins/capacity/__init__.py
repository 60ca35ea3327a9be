"""Plugins that go by how full the nodes are."""
