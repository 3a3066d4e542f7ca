"""Defines the rules of a fault that holds a node's containerd still."""

from dataclasses import dataclass

from .rules import Rules

# On the record. containerd writes the pods' logs, so this is how a proxy tells that it has stalled it.
STALLED = "chaoskube-faults/stalled"


@dataclass(frozen=True, kw_only=True)
class RuntimeStall(Rules):
    socket: str
    stalled: bool = False  # set once the runner has read in the proxy's log that it is armed
