"""What is wrong with a cluster's placement, and the text of a policy that mends it."""
