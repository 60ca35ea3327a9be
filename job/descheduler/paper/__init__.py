"""A cluster on paper, for every command that must not touch the real one."""
