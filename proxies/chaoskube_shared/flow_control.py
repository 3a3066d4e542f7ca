"""Defines the rules of a fault that queues one service account's requests to the API server."""

from dataclasses import dataclass

from .changes import Changes

PRIORITY_LEVELS_DUMP = "/debug/api_priority_and_fairness/dump_priority_levels"
TRIAL_PATH = "/chaoskube-faults/confirm"  # the one request of the proxy's own that is queued too


@dataclass(frozen=True, kw_only=True)
class ApiStall(Changes):
    ns: str
    account: str
    lease: str = ""  # the one that a pod of the workload held, in words
