"""What a cycle did and why, derived from its journal."""
