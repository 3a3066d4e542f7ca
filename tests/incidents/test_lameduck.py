"""CoreDNS needs no preStop pause if its Corefile has it serve on after SIGTERM."""

import pytest

from support.fleets import made, sound
from support.predicted import finding, stating

NO_PAUSE = ["no-pre-stop-pause"]


def coredns(health="health {\n lameduck 5s\n }", key="Corefile", volume=(), **container):
    settings = {
        "image": "registry.example.test/coredns/coredns:v1.11.1",
        "args": ["-conf", "/etc/coredns/Corefile"],
        "volumeMounts": [{"name": "config", "mountPath": "/etc/coredns"}],
    }
    volumes = [{"name": "config", "configMap": {"name": "dns", **dict(volume)}}]
    corefile = made("v1", "ConfigMap", "dns", "shop", data={key: f".:53 {{\n errors\n {health}\n ready\n}}"})
    return [*sound(container=settings | container, pod={"volumes": volumes}), corefile]


CASES = {
    "lameduck": (coredns(), []),
    "with an address": (coredns("health :8081 {\n # why\n lameduck 1m30s\n }"), []),
    "under another key": (coredns(key="main", volume={"items": [{"key": "main", "path": "Corefile"}]}), []),
    "as one file": (
        coredns(args=[], volumeMounts=[{"name": "config", "mountPath": "/Corefile", "subPath": "Corefile"}]),
        [],
    ),
    "none": (coredns("health"), NO_PAUSE),
    "too short": (coredns("health {\n lameduck 500ms\n }"), NO_PAUSE),
    "commented out": (coredns("health {\n # lameduck 5s\n }"), NO_PAUSE),
    "a variable": (coredns("health {\n lameduck {$WAIT}\n }"), NO_PAUSE),
    "in a file that is not read": (coredns(key="Corefile.old"), NO_PAUSE),
    "not in this audit": (coredns()[:-1], NO_PAUSE),
    "mounts that are no list": (coredns(volumeMounts="config"), NO_PAUSE),
    "another program": (coredns(image="nginx:1"), NO_PAUSE),
    "a stated fact counts first": (stating(coredns(), serves_after_sigterm="0s"), NO_PAUSE),
}


@pytest.mark.parametrize(("items", "causes"), CASES.values(), ids=CASES)
def test_only_a_lameduck_that_is_in_force_spares_the_pause(items, causes):
    assert finding(items)["causes"] == causes


def test_the_reason_names_the_corefile():
    reason = finding(coredns())["reason"]
    assert "keeps serving for 5 s" in reason
    assert "lameduck in its Corefile" in reason
