"""What a team does with its own application: `init`, a facilitated run, and the search for a limit."""

import json
import random
import subprocess

from chaoskube_faults._cli.commands import _INCIDENTS
from chaoskube_faults._cluster import kube, units
from support.cluster import REGISTRY, on
from support.commands import activity, cli, experiment, read_until, results_in, saved, shell, start

CLAIM = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}}


def test_init_fits_every_incident_to_a_workload(cluster, ns, tmp_path):
    claims = {"serviceName": "db", "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": CLAIM}]}
    cluster.workload("db", resource=kube.STATEFUL_SETS, spec=claims)
    cluster.workload("stateless", replicas=0)
    cluster.ready("db")
    for incident in set(_INCIDENTS.choices) - {"grace-capped"}:
        cli("init", incident, "sts/db", "-n", ns, cwd=tmp_path)
    assert "wants no pod" in cli("init", "grace-capped", "stateless", "-n", ns, cwd=tmp_path)
    written = json.loads((tmp_path / "db-private-image.json").read_text())["configuration"]
    assert (written["selector"], written["registry"], written["repositories"]) == ("app=db", REGISTRY, ["web"])
    assert cli("plan", tmp_path).count("Nothing stands in the way") == len(_INCIDENTS.choices)
    assert "Nothing matches app=bd" in cli("plan", tmp_path / "db-slow-webhook.json", "--var", "selector=app=bd")
    assert "exists already" in cli("init", "slow-volume", "db", "-n", ns, cwd=tmp_path, expect=2)
    assert "No workload with a volume claim" in cli("init", "slow-volume", "stateless", "-n", ns, expect=2)
    assert "Unschedulable for its volume" in cli("run", tmp_path / "db-slow-volume.json", "--var", "delay=2s", expect=1)
    assert len(cluster.list(kube.CLAIMS)) == 1


def test_the_mitigation_that_a_failing_gate_names_makes_it_pass(cluster, ns, tmp_path):
    cluster.workload(node=1, container={"imagePullPolicy": "Always"})
    cluster.ready()
    cli("init", "rate-limit", "web", "-n", ns, "-o", gate := tmp_path / "gate.json")
    quick = ["--var", "ready_limit=10s", "--var", "chaoskube_recovery_timeout=0"]
    assert "use imagePullPolicy: IfNotPresent" in cli("run", gate, *quick, expect=1)
    cluster.clear()
    cluster.workload(node=1, container={"imagePullPolicy": "IfNotPresent"})
    cluster.ready()
    assert "HELD" in cli("run", gate, "--var", "ready_limit=60s")


def test_the_facilitator_steps_and_then_lifts_all_faults_with_one_key(cluster, ns, tmp_path):
    content = experiment(activity("webhook.actions.inject_webhook_latency", ns=ns, delay=1), shell("touch went-on"))
    runner = start("run", "--step", saved(tmp_path, content), "--report-dir", ".", stdin=subprocess.PIPE, cwd=tmp_path)
    read_until(runner, "Next: inject_webhook_latency")
    assert cluster.ours() == []
    print(end="\r", file=runner.stdin, flush=True)  # what Enter gives in a terminal under Python 3.12.1
    read_until(runner, "Next: touch")
    assert len(cluster.list(kube.MUTATING)) == 1

    runner.communicate("l\n")

    assert (runner.returncode, cluster.ours()) == (3, [])
    assert "the facilitator lifted all faults" in results_in(tmp_path)[0]["cause"]
    assert not (tmp_path / "went-on").exists()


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
