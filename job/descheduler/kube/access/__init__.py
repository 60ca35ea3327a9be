"""Finding the cluster, and getting in, as kubectl does."""
