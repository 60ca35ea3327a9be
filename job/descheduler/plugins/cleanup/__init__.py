"""Plugins that remove old or failing pods, and don't mind where the replacements land."""
