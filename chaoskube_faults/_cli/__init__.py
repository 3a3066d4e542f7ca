"""Provides the `chaoskube-faults` command."""

from .root import main

__all__ = ["main"]
