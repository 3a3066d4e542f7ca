"""The `chaoskube-faults` command."""

from .commands import main

__all__ = ["main"]
