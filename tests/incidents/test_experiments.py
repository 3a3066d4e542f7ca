"""Every shipped experiment shows its incident's real symptom, under exactly the role that `rbac` prints for it."""

import json

import pytest

from chaoskube_faults._families import CAPABILITIES
from chaoskube_faults._runs.experiment_files import shipped_experiments
from support.cluster import eventually
from support.commands import ROOT, chaos_run, cli, results_in
from support.marks import each_of

IN_CI = {"slow-webhook", "stuck-deletion"}  # the audit's replays meet a slow pull, a rollout and a drain


def warnings(result, reason):
    lanes = result["timeline"]["lanes"]
    return {lane["name"]: found["message"] for lane in lanes for found in lane["warnings"] if found["reason"] == reason}


def spans(result, phase, name=""):
    lanes = [lane for lane in result["timeline"]["lanes"] if name in lane["name"]]
    return [span["to"] - span["from"] for lane in lanes for span in lane["phases"] if span["phase"] == phase]


def seen(result, name):
    return next(probe for probe in reversed(result["probes"]) if probe["name"] == name)


def slow_pull(result):
    assert "stuck in ContainerCreating" in seen(result, "watch the canary")["message"]
    assert "behind the pull of pod/canary-" in result["cause"]
    assert result["symptom"] == "pull-queue"
    assert sum(spans(result, "queue", "chaoskube-web")) > 15
    assert not warnings(result, "Failed")


def slow_pull_parallel(result):
    (pull,) = seen(result, "let the slow pull finish")["details"]["pulls"]
    assert pull["download"] == pytest.approx(pull["size"] / 64_000, rel=0.1)


def slow_webhook(result):
    failures = warnings(result, "FailedCreate")
    assert failures.keys() == {"default/chaoskube-web", "default/chaoskube-agent"}
    assert all("Timeout: request did not complete within requested timeout" in text for text in failures.values())


def slow_webhook_short_timeouts(result):
    assert not warnings(result, "FailedCreate")
    assert len(spans(result, "admission")) >= 2


def slow_volume(result):
    assert any("unbound immediate PersistentVolumeClaims" in t for t in warnings(result, "FailedScheduling").values())
    assert seen(result, "no pod is exposed to a scale-up")["details"]["smallest_safe_delay"] >= 8
    assert "exposure only" in result["cause"]


def slow_volume_late_binding(result):
    assert seen(result, "time the binding")["measured"] >= 6
    assert seen(result, "no pod is exposed to a scale-up")["measured"] == 0


def grace_overflow(result):
    assert "DeadlineExceeded" in result["cause"]
    assert "99999999999999999 wraps to -80 years" in result["faults"][0]["notes"][0]
    for pod in warnings(result, "FailedKillPod"):
        assert sum(spans(result, "termination", pod)) < 15  # its preStop sleep was skipped


def grace_pile_up(result):
    assert "0 of 16 pod slots free" in result["cause"]
    assert any("Too many pods" in text for text in warnings(result, "FailedScheduling").values())
    assert max(spans(result, "termination")) > 40


def grace_capped(result):
    assert any("may be at most 3600" in text for text in warnings(result, "FailedCreate").values())


def private_image(result):
    for pod in ("pod/chaoskube-set-", "pod/chaoskube-controller-"):
        assert pod in result["cause"]
    assert "failed to authorize: failed to fetch oauth token: unexpected status" in result["cause"]
    assert ": 403 Forbidden" in result["cause"]


def private_image_rolling_update(result):
    assert seen(result, "classify the failures")["symptom"] == "pull-auth"


def rate_limit(result):
    assert "429 Too Many Requests" in result["cause"]
    assert result["recovery"]["ok"]


def quota_full(result):
    assert any("exceeded quota" in text for text in warnings(result, "FailedCreate").values())
    assert result["faults"][0]["hits"] == 1


def rollout(result):
    service, workload = result["availability"]
    assert (service["name"], service["failed"] > 0, service["outage_seconds"] > 0) == (
        "service/chaoskube-web",
        True,
        True,
    )
    assert (workload["lowest"], workload["outage_seconds"]) == (3, 0)
    assert ["lifecycle.preStop.sleep.seconds: 5" in advice for advice in result["advice"]] == [True]


def rollout_with_pause(result):
    assert (result["availability"][0]["failed"], result["availability"][0]["requests"] > 100) == (0, True)


def dependency_outage(result):
    assert (result["symptom"], "failed its liveness probe" in result["cause"]) == ("liveness-kill", True)


def dependency_outage_sound_probe(result):
    assert any("Connection refused" in text for text in warnings(result, "Unhealthy").values())


def slow_dependency(result):
    assert (result["symptom"], result["faults"][0]["strength"][0]["measured"][:6]) == ("lost-requests", "p50 5.")


def slow_dependency_with_timeout(result):
    assert max(point["slowest"] or 0 for point in result["availability"][0]["traffic"]) >= 1


def slow_dns(result):
    assert "takes 4 queries in turn, and so waits 4s" in result["faults"][0]["strength"][0]["measured"]
    assert any("ndots" in advice for advice in result["advice"])


def slow_dns_low_ndots(result):
    assert "queries in turn" not in result["faults"][0]["strength"][0]["measured"]


def dns_outage(result):
    assert result["availability"][0]["failures"].keys() == {"5xx"}


def dns_outage_last_address(result):
    assert result["faults"][0]["hits"] >= 10


def game_day_far_cause(result):
    assert (result["symptom"], "deployment/chaoskube-front had" in result["cause"]) == ("liveness-kill", True)
    assert {entry["name"].partition("/")[2] for entry in result["availability"] if entry["outages"]} == {
        "chaoskube-front"
    }


def slow_attach(result):
    assert any("the volume could not be attached" in text for text in warnings(result, "FailedAttachVolume").values())
    assert "FailedAttachVolume" in result["cause"]


def multi_attach(result):
    assert any("Multi-Attach error" in text for text in warnings(result, "FailedAttachVolume").values())
    assert any("the one claim chaoskube-data" in advice for advice in result["advice"])


def stuck_deletion(result):
    assert (result["symptom"], "on the finalizer chaoskube-faults/" in result["cause"]) == ("finalizer", True)


def blocked_drain(result):
    assert (result["symptom"], "poddisruptionbudget/chaoskube-web" in result["cause"]) == ("budget", True)


def silent_node(result):
    assert "Kubelet stopped posting node status" in seen(result, "see what became of the node")["message"]
    assert result["availability"][0]["lowest"] == 0
    assert ["topologySpreadConstraints" in advice for advice in result["advice"]] == [True]


def webhook_outage(result):
    assert "was admitted without the container sidecar" in result["cause"]


def registry_certificate(result):
    assert "x509: certificate signed by unknown authority" in result["cause"]


def lost_lease(result):
    assert (result["symptom"], "the container controller of" in result["cause"]) == ("restarted", True)
    (advice,) = result["advice"]
    assert "could not renew lease/chaoskube-controller in default, which lasts 15s" in advice


def lost_lease_long_deadline(result):
    (fault,) = result["faults"]
    assert (fault["ended"] - fault["began"] >= 20, fault["hits"] > 0) == (True, True)


def no_pod_sandbox(result):
    assert seen(result, "see what became of the new pods")["symptom"] == "pod-sandbox"
    assert len(warnings(result, "FailedCreatePodSandBox")) == result["faults"][0]["hits"] == 2
    assert ["Set spec.strategy to RollingUpdate" in advice for advice in result["advice"]] == [True]


def no_pod_sandbox_rolling_update(result):
    assert (len(warnings(result, "FailedCreatePodSandBox")), result["availability"][0]["lowest"]) == (1, 2)


def stalled_runtime(result):
    stalled_runtime_rolling_update(result)
    assert result["availability"][0]["lowest"] == 0
    assert ["Set spec.strategy to RollingUpdate" in advice for advice in result["advice"]] == [True]


def stalled_runtime_rolling_update(result):
    assert (
        "node-2 is not Ready: container runtime is down" in seen(result, "wait until the kubelet reports it")["message"]
    )
    assert "PLEG is not healthy" in seen(result, "see what the kubelet reports later")["message"]


def game_day(result):
    assert [fault["hits"] > 0 for fault in result["faults"]] == [True] * 4


@each_of(shipped_experiments(), thorough=shipped_experiments().keys() - IN_CI)
def test_shows_its_symptom_and_leaves_the_cluster_as_it_was(name, cluster, least_privilege, tmp_path):
    tags = json.loads(shipped_experiments()[name].read_text())["tags"]
    environment = least_privilege([family for family in CAPABILITIES if family in tags])
    if name != "rate-limit":  # waiting out the pull back-off once is enough
        environment["CHAOSKUBE_RECOVERY_TIMEOUT"] = "60" if name == "slow-pull" else "0"
    before, containers = cluster.everything(), cluster.containers()

    cli("run", name, "--as-expected", "--report-dir", tmp_path, env=environment)

    (result,) = results_in(tmp_path)
    assert (result["verdict"], result["residue"]) == (result["expected"], [])
    globals()[name.replace("-", "_")](result)
    eventually(lambda: cluster.everything() - before, set())
    eventually(lambda: cluster.containers() - containers, set())


def test_a_shipped_file_runs_under_plain_chaos_run(cluster, tmp_path, monkeypatch):
    monkeypatch.delenv("CHAOSKUBE_PROXY_NAMESPACE")
    variables = ["--var", f"namespace={cluster.ns}", "--var", "delay=3s"]
    journal = chaos_run(tmp_path, ROOT / "experiments/slow-volume.json", *variables, expect=1)
    assert (journal["deviated"], journal["chaoskube"]["verdict"]) == (True, "deviated")
    assert journal["chaoskube"]["faults"][0]["strength"][0]["measured"].startswith("p50 3.")
    assert "DEVIATED" in cli("report", "journal.json", cwd=tmp_path, expect=1)
    assert "Unschedulable for its volume" in (tmp_path / "reports/report.html").read_text()
