"""Decides whether a move may be made. Each rule has a module, and only `admission.py` uses them."""
