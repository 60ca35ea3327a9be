"""Assembles a run from typed settings: load the policy, read the cluster, run the cycle, deliver the results."""
