"""Writes a record to the cluster, and keeps its heartbeat going."""

import getpass
import json
import platform
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from chaoskube_faults._cluster import ApiError, Json, kube, objects, record
from chaoskube_faults._cluster.permissions import Needs, as_rules, needs

if TYPE_CHECKING:
    from .context import Context

TO_KEEP_RECORDS = needs("cluster", "create get list watch patch delete", kube.CLUSTER_ROLES)
OURS = {record.MANAGED_BY: record.MANAGER}


def who_am_i() -> str:
    try:
        return f"{getpass.getuser()}@{platform.node()}"
    except (KeyError, OSError):  # a container's user may have no name
        return platform.node()


def reference_to(owner: Json) -> Json:
    name, uid = objects.name_of(owner), owner["metadata"]["uid"]
    return {"apiVersion": kube.CLUSTER_ROLES.api_version, "kind": "ClusterRole", "name": name, "uid": uid}


class Owner:
    def __init__(self, ctx: "Context", fault: record.Record, progress: Callable[[], Json]) -> None:
        self._api = ctx.api
        self._ctx = ctx
        self._progress = progress
        self._silenced = threading.Event()
        self._in_order = threading.Lock()
        self.record = fault

    def create(self, grants: Needs = frozenset()) -> Json:
        with self._ctx.session.lock:
            self._ctx.session.watchdog.cover(self._ctx.secrets)
        metadata = {"name": self.record.name, "labels": OURS, "annotations": self.record.annotation | self._heartbeat()}
        created = self._api.create(kube.CLUSTER_ROLES, {"metadata": metadata, "rules": as_rules(grants)})
        threading.Thread(target=self._keep_beating, daemon=True).start()
        return created

    def beat(self, *, rewrite: bool = False, timeout: float = 20, **metadata: object) -> None:
        with self._in_order:
            annotations = self._heartbeat() | (self.record.annotation if rewrite else {})
            self._api.patch(self.record.path, {"metadata": {"annotations": annotations, **metadata}}, timeout=timeout)

    def silence(self) -> None:
        self._silenced.set()

    def _heartbeat(self) -> dict[str, str]:
        session = self._ctx.session
        beat = {"at": time.time() + self._api.clock_skew, "step": session.step, "namespaces": session.namespaces}
        return {record.HEARTBEAT: json.dumps(beat | self._progress())}

    def _keep_beating(self) -> None:
        while not self._silenced.wait(record.BEAT_SECONDS):
            with suppress(ApiError):  # if this goes on, the proxies end the fault and say so
                self.beat(timeout=2 * record.BEAT_SECONDS)
