"""Carries admitted moves out: it steers, sends and follows them."""
