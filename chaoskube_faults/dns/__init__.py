"""Faults in the lookups of one workload."""
