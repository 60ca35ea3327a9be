"""The other formats of a policy, each translated into v1alpha2."""
