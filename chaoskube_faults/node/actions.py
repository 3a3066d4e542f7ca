"""Holds the faults of a node."""

from ._drain import drain_node
from ._pod_sandbox import fail_pod_sandbox
from ._runtime import stall_runtime
from ._silence import silence_node

__all__ = ["drain_node", "fail_pod_sandbox", "silence_node", "stall_runtime"]
