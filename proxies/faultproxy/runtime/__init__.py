"""Stalls a node's container runtime in a way that cannot outlast this process."""
