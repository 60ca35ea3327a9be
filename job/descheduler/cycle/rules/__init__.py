"""The rules that a move must pass to be admitted, one to a module."""
