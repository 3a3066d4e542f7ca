"""The part of a run that its faults see."""

import secrets
import threading
from abc import ABC, abstractmethod
from typing import NamedTuple

from chaoskube_faults._faults.steering.pacing import Pacing
from chaoskube_faults._faults.steering.requests import RunRequest
from chaoskube_faults._faults.steering.steering_log import SteeringLog
from chaoskube_faults._inputs.settings import Settings
from chaoskube_faults._inputs.toolkit import Values
from chaoskube_faults._kube import record
from chaoskube_faults._kube.client.connect import Cluster
from chaoskube_shared.layout import Layout

from .watchdog import Watchdog


class Progress(ABC):
    def __init__(self, pacing: Pacing) -> None:
        self.id = secrets.token_hex(4)
        self.controlled = False  # our control supervises it
        self.pacing = pacing
        self.steering_log = SteeringLog()
        self.title = ""
        self.act = ""
        self.step = ""  # the latest that has begun
        self.waiting = False  # for a cue
        self.namespaces: list[str] = []
        self.closed_to_faults: str | None = None  # why, once the stop button or an abort condition has lifted them
        self.layouts: dict[tuple[str, str], Layout] = {}  # by a node's uid and a registry
        self.watchdog = Watchdog(self.id)
        self.lock = threading.RLock()

    @abstractmethod
    def handle(self, name: str, request: RunRequest) -> str:
        """Do what was asked of the record `name`, and say what that was."""

    @abstractmethod
    def served(self) -> list[record.RequestCounts]: ...


class ClusterAccess(NamedTuple):
    """A cluster, as one activity of a run reaches it."""

    api: Cluster
    settings: Settings
    secrets: Values
    run: Progress
