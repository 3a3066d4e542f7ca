"""What a starved sandbox does to a pod is not held against its workload."""

from types import SimpleNamespace

import pytest

from chaoskube_faults._incidents.shared_steps import machine, starvation
from chaoskube_faults._incidents.shared_steps.lives import Life

TRIGGER = 1000  # seconds into 1970
TIMED_OUT = "Readiness probe failed: Get http://10.244.1.5: context deadline exceeded"


@pytest.mark.parametrize(
    ("reason", "message", "minute", "uid", "load", "sign"),
    [
        ("NodeNotReady", "Node is not ready", 17, "own", 0, "was not Ready"),
        ("NodeNotReady", "Node is not ready", 17, "another", 0, None),
        ("NodeNotReady", "Node is not ready", 5, "own", 0, None),
        ("Unhealthy", TIMED_OUT, 17, "own", 9999, "timed out"),
        ("Unhealthy", TIMED_OUT, 17, "own", 0, None),
        ("Unhealthy", TIMED_OUT, 19, "own", 9999, None),  # it was stopping by then
        ("Unhealthy", "Readiness probe failed: statuscode: 503", 17, "own", 9999, None),
    ],
)
def test_only_a_lost_node_or_a_late_probe_on_a_busy_machine_is_a_sign(
    monkeypatch, reason, message, minute, uid, load, sign
):
    monkeypatch.setattr(machine.os, "getloadavg", lambda: [load])
    life = Life({"kind": "Pod", "metadata": {"name": "web-1", "uid": "own"}}, created=0, stopping_since=TRIGGER + 100)
    event = {"reason": reason, "message": message, "involvedObject": {"uid": uid}}
    batch = SimpleNamespace(warnings=[event | {"lastTimestamp": f"1970-01-01T00:{minute:02}:00Z"}])
    replay = SimpleNamespace(lives=[life], batch=batch, triggered_on=TRIGGER, runs_only_stand_ins=False)

    found = starvation.sign_of_starvation(replay)

    assert sign in found if sign else found is None


@pytest.mark.parametrize(("load", "seconds"), [(0, 60), (8, 60), (16, 120), (9999, 240)])
def test_a_replay_waits_longer_on_a_machine_that_others_keep_busy(monkeypatch, load, seconds):
    monkeypatch.setattr(machine.os, "getloadavg", lambda: [load * machine.os.cpu_count()])
    assert machine.stretched(60) == seconds
