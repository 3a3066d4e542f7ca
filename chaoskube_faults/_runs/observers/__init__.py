"""Watches the cluster during a run, for the verdict and the reports."""
