"""The part of a run that its faults see."""

import secrets
import threading
from typing import NamedTuple

from chaoskube_faults._cluster.connect import Cluster
from chaoskube_faults._inputs.settings import Settings
from chaoskube_faults._inputs.toolkit import Values
from chaoskube_shared.layout import Layout

from .watchdog import Watchdog


class Progress:
    def __init__(self) -> None:
        self.id = secrets.token_hex(4)
        self.controlled = False  # our control supervises it
        self.step = ""
        self.namespaces: list[str] = []
        self.closed_to_faults: str | None = None  # why, once a facilitator or an abort condition has lifted them
        self.layouts: dict[tuple[str, str], Layout] = {}  # by a node's uid and a registry
        self.watchdog = Watchdog(self.id)
        self.lock = threading.RLock()


class Access(NamedTuple):
    """A cluster, as one activity of a run reaches it."""

    api: Cluster
    settings: Settings
    secrets: Values
    run: Progress
