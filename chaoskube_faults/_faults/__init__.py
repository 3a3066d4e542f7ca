"""A fault's life, written once: record, inject, confirm, count, undo, verify."""

from chaoskube_faults._kube import log

__all__ = ["FaultError", "log"]


class FaultError(Exception):
    """A fault could not be put in force."""
