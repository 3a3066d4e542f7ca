"""What a team does with its own application: `init`, a facilitated run, and the search for a limit."""

import json
import random

import pytest

from chaoskube_faults._cli.arguments.options import ChoiceOf
from chaoskube_faults._kube import kube, units
from support.cluster import REGISTRY, on
from support.commands import activity, cli, experiment, results_in, saved

CLAIM = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}}


@pytest.mark.thorough
def test_init_fits_every_incident_to_a_workload(cluster, ns, tmp_path):
    claims = {"serviceName": "db", "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": CLAIM}]}
    cluster.workload("db", resource=kube.STATEFUL_SETS, spec=claims)
    cluster.workload("stateless", replicas=0)
    cluster.service("db")
    cluster.ready("db")
    assert "No installed webhook" in cli("init", "webhook-outage", "sts/db", "-n", ns, cwd=tmp_path, expect=2)
    incidents = set(ChoiceOf("INCIDENTS").choices) - {"webhook-outage", "dependency-outage"}
    for incident in incidents:
        cli("init", incident, "sts/db", "-n", ns, cwd=tmp_path)
    assert "wants no pod" in cli("init", "grace-capped", "stateless", "-n", ns, "-o", tmp_path / "unused/a.json")
    written = json.loads((tmp_path / "db-private-image.json").read_text())["configuration"]
    assert (written["selector"], written["registry"], written["repositories"]) == ("app=db", REGISTRY, ["web"])
    assert cli("plan", tmp_path).count("Nothing stands in the way") == len(incidents)
    assert "did you mean statefulset/db" in cli(
        "plan", tmp_path / "db-rollout.json", "--var", "workload=statefulset/bd", expect=2
    )
    assert "Nothing matches app=bd" in cli("plan", "slow-webhook", "--var", "manifests=", "--var", "selector=app=bd")
    assert "exists already" in cli("init", "slow-volume", "db", "-n", ns, cwd=tmp_path, expect=2)
    assert "No workload with a volume claim" in cli("init", "slow-volume", "stateless", "-n", ns, expect=2)
    assert "No Service" in cli("init", "rollout", "stateless", "-n", ns, expect=2)
    assert "Unschedulable for its volume" in cli("run", tmp_path / "db-slow-volume.json", "--var", "delay=2s")
    assert len(cluster.list(kube.CLAIMS)) == 1


def gate(incident, ns, folder, *variables, expect):
    """Writes the incident's experiment for `web`, runs it, and returns the result."""
    cli("init", incident, "web", "-n", ns, "-o", path := folder / f"gate-{expect}.json")
    settings = [word for variable in ("chaoskube_recovery_timeout=0", *variables) for word in ("--var", variable)]
    cli("run", path, *settings, "--report-dir", folder, expect=expect)
    return results_in(folder)[0]


@pytest.mark.thorough
def test_the_fix_that_a_failing_gate_names_makes_it_pass(cluster, ns, tmp_path):
    """The init container's image is on another registry."""

    def deploy(policy):
        migration = {"name": "migrate", "image": "other.test/large:1", "imagePullPolicy": policy, "command": ["true"]}
        cluster.workload(node=1, initContainers=[migration])
        cluster.ready()

    deploy("Always")
    (advice,) = gate("rate-limit", ns, tmp_path, "ready_limit=3s", f"node_selector={on(1)}", expect=1)["advice"]
    assert "initContainers[migrate], use imagePullPolicy: IfNotPresent" in advice
    cluster.clear()
    deploy("IfNotPresent")
    result = gate("rate-limit", ns, tmp_path, f"node_selector={on(1)}", expect=0)
    assert [fault["hits"] > 0 for fault in result["faults"]] == [True, True]


@pytest.mark.thorough
def test_a_rollout_that_stops_every_pod_first_fails_its_gate(cluster, ns, tmp_path):
    cluster.workload(replicas=2, node=1, spec={"strategy": {"type": "Recreate"}})
    cluster.ready(count=2)
    result = gate("rate-limit", ns, tmp_path, f"node_selector={on(1)}", expect=1)
    assert (result["availability"][0]["lowest"], "Set spec.strategy" in result["advice"][0]) == (0, True)


@pytest.mark.thorough
def test_one_replica_fails_the_webhook_gate_and_two_pass_it_with_only_their_own_pods_touched(cluster, ns, tmp_path):
    cluster.workload()
    bare = cluster.pod("migration", app="web")
    cluster.ready(count=2)
    result = gate("slow-webhook", ns, tmp_path, "webhooks=1", "timeout=28s", "ready_limit=5s", expect=1)
    assert result["advice"] == ["deployment/web has no pod to spare. Set spec.replicas: 2."]
    cluster.kubectl("scale", "deployment/web", "--replicas=2")
    cluster.ready(count=3)
    gate("slow-webhook", ns, tmp_path, expect=0)
    assert cluster.api.get(kube.PODS.at(ns, "migration"))["metadata"]["uid"] == bare["metadata"]["uid"]


@pytest.mark.thorough
def test_the_breaking_bandwidth_is_the_images_size_divided_by_the_deadline(cluster, ns, tmp_path):
    cluster.publish(tmp_path, ns, {"ballast": random.Random(2).randbytes(1 << 20)})
    size, deadline = sum(blob.stat().st_size for blob in (tmp_path / ns).iterdir()), 6
    canary = {"ns": ns, "label_selector": "app=chaoskube-canary"}
    content = experiment(
        activity("registry.actions.throttle_registry", registry=REGISTRY, bandwidth="${rate}", node_selector=on(1)),
        activity("registry.actions.start_canary", image=f"{REGISTRY}/{ns}:1", ns=ns, node_selector=on(1)),
        activity("registry.probes.pulls_finish_within", tolerance=True, **canary, limit=60, max_download=deadline),
        configuration={"rate": "1MB/s"},
    )
    ends = [f"{size / deadline * factor:.0f}B/s" for factor in (0.9, 1.75)]

    cli(
        "find-limit",
        saved(tmp_path, content),
        "--var",
        "rate",
        "--from",
        ends[0],
        "--to",
        ends[1],
        "--precision",
        50,
        "--report-dir",
        tmp_path,
    )

    limit = json.loads((tmp_path / "result.json").read_text())["limit"]
    assert units.parse_rate(limit["breaks"]) < size / deadline < units.parse_rate(limit["holds"])
