"""How an application is fitted to the sandbox."""

import pytest

from chaoskube_faults._sandbox.application.supplies import missing_objects
from chaoskube_faults._sandbox.options import Options
from chaoskube_faults._sandbox.sizing import capacity
from chaoskube_faults._sandbox.sizing.node_labels import REQUIRED, choose_labels
from chaoskube_faults._sandbox.stand_ins.rewriting import stand_in
from chaoskube_faults._sources import Manifest, Reading


def deployment(replicas=1, container=(), others=(), **fields):
    containers = [{"name": "main", "image": "app:1", **dict(container)}, *others]
    spec = {"replicas": replicas, "template": {"spec": {"containers": containers, **fields}}}
    return Manifest({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "a"}, "spec": spec}, "a.yaml")


def test_nodes_are_shared_between_workloads_that_exclude_each_other():
    elsewhere = {"nodeSelectorTerms": [{"matchExpressions": [{"key": "gpu", "operator": "DoesNotExist"}]}]}
    workloads = [
        deployment(nodeSelector={"gpu": "yes"}),
        deployment(nodeSelector={"disk": "ssd"}, affinity={"nodeAffinity": {REQUIRED: elsewhere}}),
        deployment(nodeSelector={"os": "windows"}, topologySpreadConstraints=[{"topologyKey": "zone"}]),
    ]
    assert choose_labels(workloads, {"a": {"os": "linux"}, "b": {"os": "linux"}}) == {
        "a": {"os": "linux", "gpu": "yes", "zone": "a"},
        "b": {"os": "linux", "disk": "ssd", "zone": "b"},
    }


def test_nodes_and_pod_slots_grow_with_the_application_unless_the_user_chose():
    apart = deployment(3, affinity={"podAntiAffinity": {REQUIRED: [{"topologyKey": "kubernetes.io/hostname"}]}})
    assert Options(application=Reading([apart])).with_enough_nodes().nodes == 4
    assert Options(application=Reading([apart])).kubelet_settings()["node-2"]["maxPods"] == 16
    settings = Options(kubelet=("node-1:maxPods=9",), application=Reading([deployment(60)])).kubelet_settings()
    assert [node["maxPods"] for node in settings.values()] == [9, 136]


def test_only_requests_that_do_not_fit_shrink():
    workload = deployment(3, {"resources": {"limits": {"cpu": 3}, "requests": {"memory": "1Mi"}}})
    assert len(capacity.shrink_requests([workload], {"cpu": "2", "memory": "8Gi"}, 2)) == 1
    assert workload.containers[0]["resources"] == {"limits": {"cpu": 3}, "requests": {"cpu": "300m", "memory": "1Mi"}}


def test_a_placeholder_has_every_key_that_is_used_and_an_optional_one_is_left_out():
    env = [{"valueFrom": {"secretKeyRef": {"name": "db", "key": "user"}}}]
    volumes = [
        {"secret": {"secretName": "db", "items": [{"key": "ca"}]}},
        {"configMap": {"name": "x", "optional": True}},
    ]
    (secret,) = missing_objects([deployment(container={"env": env}, volumes=volumes)], [])
    assert (secret.title, secret.content["stringData"].keys()) == ("secret/db", {"user", "ca"})


@pytest.mark.parametrize(
    ("command", "seconds"),
    [
        (["/bin/sleep", "15"], "15"),
        (["sh", "-c", "sleep 1m; nginx -s quit; sleep 0.5"], "60.5"),
        (["sh", "-c", 'sleep "${PAUSE}"'], "7"),
        (["/shutdown"], "0"),
    ],
)
def test_a_stand_ins_hook_waits_as_long_as_the_real_one(command, seconds):
    hooks = {"preStop": {"exec": {"command": command}}}
    workload = deployment(container={"lifecycle": hooks, "env": [{"name": "PAUSE", "value": "7"}]})
    stand_in([workload], {"app:1": "sha256:0"})
    assert hooks["preStop"]["exec"]["command"][1:] == ["sleep", seconds]


def test_a_stand_in_leaves_a_real_container_and_its_port_alone():
    real = {"name": "real", "image": "real:1", "ports": [{"containerPort": 80}]}
    probes = {"readinessProbe": {"httpGet": {"port": 80}}, "livenessProbe": {"grpc": {"port": 81}}}
    workload = deployment(container=probes, others=[dict(real)])
    stand_in([workload], {"app:1": "sha256:0"})
    assert (workload.containers[0]["command"][1:], workload.containers[1]) == (["81"], real)
