"""Workloads: whether their pods run, and temporary ones for an experiment to act on."""
