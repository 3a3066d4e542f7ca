"""Tells when a machine that is short of CPU, and not the incident, took a workload's pods out of service."""

import re

from chaoskube_faults._kube import objects

from .machine import is_busy
from .replay import Replay

_LATE_PROBE = re.compile(r"Readiness probe (failed|errored).*(timeout|timed out|deadline exceeded)", re.IGNORECASE)
_LASTING_SECONDS = 30  # a pod that was hit this long before the trigger may not have recovered yet


def sign_of_starvation(replay: Replay) -> str | None:
    """Return what happened to one of its pods that only a starved sandbox explains."""
    lives = {life.pod["metadata"]["uid"]: life for life in replay.lives}
    for event in replay.batch.warnings:
        life, seen = lives.get(event["involvedObject"].get("uid", "")), objects.last_seen(event)
        if not life or seen < replay.triggered_on - _LASTING_SECONDS:
            continue
        if event["reason"] == "NodeNotReady":
            return f"the node of {objects.title_of(life.pod)} was not Ready for a time"
        was_only_serving = life.created < replay.triggered_on <= seen < life.stopping_since - 1
        if was_only_serving and _LATE_PROBE.match(event["message"]) and is_busy() and not replay.runs_only_stand_ins:
            return f"the readiness probe of {objects.title_of(life.pod)} timed out on a busy machine"
    return None
