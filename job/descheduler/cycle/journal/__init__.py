"""The record of one cycle."""
