"""A workload's nodes are drained in turn, as in an upgrade."""
