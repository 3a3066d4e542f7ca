"""Defines the part of a run that its faults see."""

import secrets
from abc import ABC, abstractmethod
from typing import NamedTuple

from chaoskube_faults._faults.steering.pacing import Pacing
from chaoskube_faults._faults.steering.progress import Progress
from chaoskube_faults._faults.steering.requests import RunRequest
from chaoskube_faults._faults.steering.steering_log import SteeringLog
from chaoskube_faults._inputs.settings import Settings
from chaoskube_faults._inputs.toolkit import Values
from chaoskube_faults._kube import record
from chaoskube_faults._kube.client.connect import Cluster
from chaoskube_shared.layout import Layout

from .watchdog import Watchdog


class BaseRun(ABC):
    def __init__(self, pacing: Pacing) -> None:
        self.id = secrets.token_hex(4)
        self.pacing = pacing
        self.steering_log = SteeringLog()
        self.progress = Progress(self.steering_log)
        self.watchdog = Watchdog(self.id)
        self.layouts: dict[tuple[str, str], Layout] = {}  # what surveys found, by a node's uid and a registry
        self.silence_seconds: float = record.SILENCE_SECONDS  # its faults end once it is not heard for this long
        self._controlled = False
        self._stop_reason: str | None = None

    @property
    def controlled(self) -> bool:
        """Return true if our control supervises the run, and false for activities that are called on their own."""
        return self._controlled

    @property
    def stop_reason(self) -> str | None:
        """Return why the run must stop, once it must. It then takes no new fault."""
        return self._stop_reason

    def request_stop(self, reason: str | None) -> None:
        """Have the run stop before its next step. The first reason given is the one that counts."""
        self._stop_reason = self._stop_reason or reason

    @abstractmethod
    def handle(self, name: str, request: RunRequest) -> str:
        """Do what was asked of the record `name`, and say what that was."""

    @abstractmethod
    def served(self) -> list[record.RequestCounts]: ...


class ClusterAccess(NamedTuple):
    """This is a cluster, as one activity of a run reaches it."""

    api: Cluster
    settings: Settings
    secrets: Values
    run: BaseRun
