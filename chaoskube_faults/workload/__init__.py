"""Checks whether workloads' pods run, triggers their replacement, and creates temporary ones for an experiment."""
