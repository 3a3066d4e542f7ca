"""Holds the faults of a node."""

from ._drain import drain_node
from ._silence import silence_node

__all__ = ["drain_node", "silence_node"]
