"""Writes a record to its ClusterRole in the cluster, and keeps its heartbeat going."""

import getpass
import platform
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

from chaoskube_faults._faults.steering.requests import RequestListener
from chaoskube_faults._kube import ApiError, Json, kube, record
from chaoskube_faults._kube.client.connect import Cluster
from chaoskube_faults._kube.permissions import Needs, as_rules, needs
from chaoskube_shared.retries import ONCE, USUAL, RetryLimits, patiently

from .base_run import ClusterAccess

TO_KEEP_RECORDS = needs("cluster", "create get list watch patch delete", kube.CLUSTER_ROLES)
# The next beat is due by then, whatever Retry-After asks: silence would end the fault.
_UNTIL_THE_NEXT = RetryLimits(record.BEAT_SECONDS, record.BEAT_SECONDS)


def who_am_i(api: Cluster) -> str:
    """Return the local user and machine, and the user that they impersonate on this cluster, if any."""
    try:
        local = f"{getpass.getuser()}@{platform.node()}"
    except (KeyError, OSError, ImportError):  # a container's user may have no name
        local = platform.node()
    return f"{local} as {api.impersonated_user}" if api.impersonated_user else local


class RecordWriter:
    def __init__(
        self, access: ClusterAccess, written: record.Record, pulse: Callable[[], record.Heartbeat] = record.Heartbeat
    ) -> None:
        self._access = access
        self._pulse = pulse
        self._silenced = threading.Event()
        self._in_order = threading.Lock()
        self.record = written
        self.requests = RequestListener(access.api, written.name, partial(access.run.handle, written.name))

    def create(self, grants: Needs = frozenset()) -> Json:
        self._access.run.watchdog.cover(self._access.secrets, self._access.api.context)
        annotations = self.record.annotation | self._heartbeat()
        metadata = {"name": self.record.name, "labels": record.OURS, "annotations": annotations}
        created = self._access.api.create(kube.CLUSTER_ROLES, {"metadata": metadata, "rules": as_rules(grants)})
        threading.Thread(target=self._keep_beating, daemon=True).start()
        threading.Thread(target=self.requests.listen, args=(self._silenced,), daemon=True).start()
        return created

    def beat(
        self, *, rewrite: bool = False, timeout: float = 20, patience: RetryLimits = USUAL, **metadata: object
    ) -> None:
        def attempt() -> None:
            with self._in_order:  # not held between tries, when the heartbeat must go on
                annotations = self._heartbeat() | (self.record.annotation if rewrite else {})
                patch = {"metadata": {"annotations": annotations, **metadata}}
                self._access.api.patch(self.record.path, patch, timeout=timeout, patience=ONCE)

        patiently(attempt, patience)

    def silence(self) -> None:
        self._silenced.set()

    def _heartbeat(self) -> dict[str, str]:
        run, progress = self._access.run, self._access.run.progress
        return replace(
            self._pulse(),
            at=self._access.api.now(),
            silence=run.silence_seconds,
            listens=True,
            title=progress.title,
            act=progress.act,
            step=progress.step,
            waiting=progress.is_waiting,
            namespaces=progress.namespaces,
            served=run.served(),
        ).annotation

    def _keep_beating(self) -> None:
        interval = record.BEAT_SECONDS * self._access.run.silence_seconds / record.SILENCE_SECONDS
        while not self._silenced.wait(interval):
            with suppress(ApiError):  # if this goes on, the proxies end the fault and say so
                self.beat(timeout=2 * record.BEAT_SECONDS, patience=_UNTIL_THE_NEXT)
