"""How a workload is updated decides what a rollout leaves Ready, and no fix doubles what must run once."""

import pytest

from support.fleets import IMAGE, autoscaler, budget, sound, workload
from support.predicted import finding, fixed, stating

RECREATE = {"strategy": {"type": "Recreate"}}


def numbered(**limits):
    return sound(kind="StatefulSet", replicas=3, updateStrategy={"rollingUpdate": limits})


def autoscaled(replicas):
    return [workload(replicas=replicas), budget(minAvailable=4), autoscaler(minReplicas=6)]


def mounting(**image):
    return sound(pod={"volumes": [{"name": "empty", "emptyDir": {}}, {"name": "model", "image": image}]})


@pytest.mark.parametrize(
    ("limits", "options", "causes"),
    [
        ({"maxUnavailable": 2}, {}, []),
        ({"maxUnavailable": 2}, {"kubernetes": "1.37"}, ["rollout-below-floor"]),
        ({"maxUnavailable": 2}, {"is_from_files": False}, ["rollout-below-floor"]),
        ({"maxUnavailable": 2, "partition": 2}, {"kubernetes": "1.37"}, []),
    ],
)
def test_max_unavailable_of_numbered_pods_needs_its_feature_gate(limits, options, causes):
    assert finding(numbered(**limits), **options)["causes"] == causes


def test_its_fix_names_the_field_and_keeps_the_partition():
    items = numbered(maxUnavailable=2, partition=1)
    assert "feature gate MaxUnavailableStatefulSet is off" in " ".join(finding(items)["assumes"])
    assert "maxUnavailable is 2" in finding(items, kubernetes="1.37")["reason"]
    limits = fixed(items, kubernetes="1.37").spec["updateStrategy"]["rollingUpdate"]
    assert limits == {"maxUnavailable": 1, "partition": 1}


def test_replicas_beside_an_autoscaler_is_removed():
    assert finding(autoscaled(1))["causes"] == ["replicas-beside-autoscaler"]
    assert "replicas" not in fixed(autoscaled(1)).spec
    assert finding(autoscaled(6))["causes"] == finding(autoscaled(1), is_from_files=False)["causes"] == []


def test_an_image_volume_has_a_pull_policy_of_its_own():
    latest = mounting(reference=f"{IMAGE}:latest")
    assert finding(latest, "registry-outage")["causes"] == ["image-volume-always-pulled"]
    assert "ImageVolume" in finding(latest, "registry-outage")["assumes"][0]
    assert finding(latest, "registry-outage", kubernetes="1.35")["assumes"] == []
    assert len(fixed(latest, "registry-outage").pod.volumes) == 2
    assert finding(mounting(reference=f"{IMAGE}:1"), "registry-outage")["causes"] == []


@pytest.mark.parametrize("incident", ["rollout", "node-drain"])
@pytest.mark.parametrize(
    "items",
    [
        [workload(**RECREATE)],
        [workload(strategy={"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}})],
        [workload(kind="StatefulSet")],
        [workload(replicas=1, container={"image": "confluentinc/cp-kafka:7"}, **RECREATE)],
        stating([workload()], singleton="true"),
    ],
)
def test_a_singleton_gets_advice(items, incident):
    found = finding(items, incident)
    assert (found["predicted"], found["fix"], bool(found["advice"])) == ("breaks", None, True)


@pytest.mark.parametrize(
    ("container", "is_doubled"),
    [
        ({"image": "apache/kafka:4"}, False),
        ({"image": "example.test/demo:2-kafka", "name": "kafka"}, False),
        ({"image": "kafka-exporter:1"}, True),
        ({"image": "prometheus-operator:1"}, True),
    ],
)
def test_a_broker_is_not_doubled_but_its_exporter_is(container, is_doubled):
    assert bool(finding([workload(container=container)], "node-drain")["fix"]) == is_doubled


def test_recreate_goes_where_two_may_run():
    assert finding(sound(**RECREATE))["fix"]
    assert finding(stating([workload(**RECREATE)], singleton="false"))["fix"]


def test_an_autoscaled_workload_is_never_given_replicas():
    mended = fixed([workload(), autoscaler()], "node-drain")
    assert (mended.replicas, "replicas" in mended.spec) == (2, False)
