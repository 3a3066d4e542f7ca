"""Puts faults in force and takes them away again: it records, injects, confirms, counts, undoes and verifies each."""

from chaoskube_faults._kube import log

__all__ = ["FaultError", "log"]


class FaultError(Exception):
    """A fault could not be put in force."""
