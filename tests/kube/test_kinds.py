"""Each kind of workload and of autoscaler is judged as its own controller treats it."""

import json
from pathlib import Path

import pytest
import yaml

from chaoskube_faults._audit.fleet import Fleet
from chaoskube_faults._audit.predicting import predict
from chaoskube_faults._incidents.scenarios import AUDITED, INCIDENTS
from chaoskube_faults._incidents.shared_steps.draft import Draft
from chaoskube_faults._inputs import Refused
from chaoskube_faults._kube.owners import Spelling
from chaoskube_faults._sandbox.application.substitutes import substitute
from chaoskube_faults._sources import Manifest, Reading
from support.audits import command
from support.fleets import (
    IMAGE,
    bare_pod,
    budget,
    pausing,
    rollout,
    saved_fleet,
    scaled_object,
    service,
    workload,
)

PROBED = {"readinessProbe": {"tcpSocket": {"port": 8080}}}
SERVED = [service(), budget(maxUnavailable=1)]
REFERENCE = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}


def fleet_of(*items):
    return Fleet.of(Reading([Manifest(item, "a test") for item in items]))


def predicted(*items):
    fleet = fleet_of(*items)
    return {
        (found.workload.title, found.finding["incident"]): found for found in predict(fleet, fleet.workloads, AUDITED)
    }


def causes(incident, *items):
    return {title: found.finding["causes"] for (title, name), found in predicted(*items).items() if name == incident}


@pytest.mark.parametrize(
    ("strategy", "container", "expected"),
    [
        ({"canary": {}}, pausing(5), []),
        ({"canary": {}}, {}, ["no-pre-stop-pause"]),
        ({"canary": {"maxUnavailable": "100%"}}, pausing(5), ["rollout-below-floor"]),
        ({"canary": {"maxUnavailable": "100%", "trafficRouting": {"istio": {}}}}, {}, []),
        ({"blueGreen": {"activeService": "web"}}, {}, []),
        ({"blueGreen": {"activeService": "web", "scaleDownDelaySeconds": 0}}, {}, ["no-pre-stop-pause"]),
    ],
)
def test_a_rollout_follows_its_strategy(strategy, container, expected):
    item = rollout(replicas=2, strategy=strategy, container=PROBED | container)
    assert causes("rollout", item, *SERVED) == {"rollout/web": expected}


def test_the_revision_that_argo_adds_to_a_service_does_not_hide_it():
    switched = service()
    switched["spec"]["selector"]["rollouts-pod-template-hash"] = "7bf84f9696"
    assert causes("rollout", rollout(replicas=2, container=PROBED), switched) == {"rollout/web": ["no-pre-stop-pause"]}


@pytest.mark.parametrize(("replicas", "scale_down"), [(0, "never"), (3, "onsuccess")])
def test_a_rollout_takes_its_pods_from_its_reference_and_the_fix_goes_there(replicas, scale_down):
    referring = rollout(replicas=2, workloadRef=REFERENCE | {"scaleDown": scale_down})
    found = predicted(referring, workload(replicas=replicas, container=PROBED), *SERVED)
    assert {title for title, _ in found} == {"rollout/web"}
    assert [change.target.kind for change in found["rollout/web", "rollout"].changes] == ["Deployment"]


def test_a_rollout_whose_reference_is_absent_is_named():
    (omission,) = fleet_of(rollout(workloadRef=REFERENCE)).omissions
    assert (omission.name, "spec.workloadRef" in omission.reason) == ("rollout/web", True)


@pytest.mark.parametrize(
    "item",
    [
        workload(replicas=2, paused=True),
        rollout(replicas=2, strategy={"canary": {"steps": [{"setWeight": 50}, {"pause": {}}]}}),
        rollout(replicas=2, strategy={"blueGreen": {"activeService": "web", "autoPromotionEnabled": False}}),
    ],
)
def test_no_experiment_starts_a_rollout_that_would_not_finish(item):
    (found,) = fleet_of(item).workloads
    steps = [step["provider"]["func"] for step in INCIDENTS["registry-outage"].experiment(Draft(found))["method"]]
    assert ("evict_pods" in steps, "roll_out" in steps) == (True, False)


@pytest.mark.tools
@pytest.mark.usefixtures("in_tmp_path")
def test_the_fixes_of_a_rollout_keep_its_containers_in_the_real_kustomize():
    item = rollout(replicas=2, container=PROBED | {"image": f"{IMAGE}:latest"})
    item["spec"]["template"]["spec"]["containers"].insert(0, {"name": "logs", "image": f"{IMAGE}:1"})
    Path("app").mkdir()
    saved_fleet(Path("app"), [item, service()])
    command("audit", "app", "--fix-dir", "fixes", expect=1)

    Path("app/kustomization.yaml").write_text(yaml.dump({"resources": ["fleet.yaml"], "components": ["../fixes"]}))

    findings = json.loads(command("audit", "app", "--json", expect=0))["findings"]
    assert [found["predicted"] for found in findings] == ["holds"] * 4


def replication_controller(replicas):
    item = workload(kind="ReplicationController", replicas=replicas) | {"apiVersion": "v1"}
    del item["spec"]["selector"]
    return item


@pytest.mark.parametrize(
    "make", [lambda replicas: workload(kind="ReplicaSet", replicas=replicas), replication_controller]
)
def test_a_replica_set_never_rolls_out_and_is_drained_like_any_other(make):
    assert {incident for _, incident in predicted(make(2))} == {"registry-outage", "node-drain"}
    assert list(causes("node-drain", make(2), budget(maxUnavailable=1)).values()) == [[]]
    ((new,),) = (found.changes for found in predicted(make(2)).values() if found.changes)
    assert new.content["spec"]["selector"] == {"matchLabels": {"app": "web"}}


def test_a_bare_pod_is_lost_in_a_drain_unless_its_work_ends_anyway():
    assert causes("node-drain", bare_pod()) == {"pod/web": ["no-controller"]}
    assert causes("node-drain", bare_pod(pod={"restartPolicy": "Never"})) == {}
    assert causes("registry-outage", bare_pod(container={"image": IMAGE})) == {"pod/web": ["pull-policy-always"]}
    with pytest.raises(Refused, match="nothing creates it again"):
        AUDITED["node-drain"].experiment(Draft(fleet_of(bare_pod()).workloads[0]))


@pytest.mark.usefixtures("in_tmp_path")
def test_an_exported_pod_is_not_taken_for_a_bare_one():
    pod = bare_pod()
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web-1", "uid": "absent", "controller": True}
    pod["metadata"] |= {"uid": "web", "ownerReferences": [owner]}
    Path("pods.json").write_text(json.dumps(pod))
    (named,) = json.loads(command("audit", "pods.json", "--json", expect=3))["not_judged"]
    assert "replicaset/web-1" in named["reason"]


@pytest.mark.parametrize(("written", "minimum", "judged_at"), [(1, 3, 3), (3, 1, 1), (0, 0, 1), (3, None, 1)])
def test_a_workload_under_keda_is_judged_at_its_minimum_and_at_least_one(written, minimum, judged_at):
    scaler = scaled_object(**({} if minimum is None else {"minReplicaCount": minimum}))
    assert [found.replicas for found in fleet_of(workload(replicas=written), scaler).workloads] == [judged_at]


def test_the_fix_of_a_workload_under_keda_goes_on_its_scaled_object():
    item = workload()
    (change,) = predicted(item, scaled_object(), budget(minAvailable=1))["deployment/web", "node-drain"].changes
    assert (change.target.kind, change.content["spec"]) == ("ScaledObject", {"minReplicaCount": 2})


def test_a_sandbox_runs_the_nearest_equal_of_each_kind_that_it_cannot_replace():
    items = [rollout(workloadRef=REFERENCE), workload(replicas=0), rollout("api"), workload("api"), bare_pod("lone")]
    manifests, equals = substitute([Manifest(item, "a test") for item in items], single_pods=True)
    assert {original.title: equal.title for original, equal in equals.items()} == {
        "rollout/web": "deployment/web",
        "rollout/api": "deployment/api-rollout",
        "pod/lone": "replicaset/lone",
    }
    assert len({manifest.identity for manifest in manifests}) == len(manifests) == 4


@pytest.mark.parametrize("text", ["ro/web", "rollout/web", "Rollouts.argoproj.io/web", "web"])
def test_a_rollout_is_named_as_for_kubectl(text):
    assert Spelling.parse(text).fits("rollout/web")
    assert not Spelling.parse(text).fits("rollout/other")
