"""Removes a record whose runner was lost before any of its proxies existed."""

import signal
import sys
import time

from chaoskube_shared.kube import CLUSTER_ROLES, Api, InClusterApi
from chaoskube_shared.record import Heartbeat, Record, fixtures_record_name
from chaoskube_shared.view import Query, View


def remove_if_abandoned(api: Api, name: str) -> None:
    beat, heard = None, time.monotonic()
    with View(api, Query.named(CLUSTER_ROLES, name)) as view:
        for (record_roles,) in view.states(float("inf")):
            if not record_roles:
                return
            if (latest := Heartbeat.of(record_roles[0])) != beat:
                beat, heard = latest, time.monotonic()
            if time.monotonic() - heard > latest.silence:
                api.delete(CLUSTER_ROLES.at(name=fixtures_record_name(Record.of(record_roles[0]).run)))
                api.delete(CLUSTER_ROLES.at(name=name))
                return


def main() -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # as PID 1 it would ignore the signal
    remove_if_abandoned(InClusterApi(), sys.argv[1])
