"""Plugins that move pods whose affinity or anti-affinity no longer holds."""
