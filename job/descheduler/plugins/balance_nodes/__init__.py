"""BalanceNodes: which nodes are compared, how full each may be, and which pods to move."""
