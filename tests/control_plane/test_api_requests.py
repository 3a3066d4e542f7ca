"""`stall_api_requests`, beyond what every fault promises."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from chaoslib.exceptions import ActivityFailed

from chaoskube_faults._kube import kube
from chaoskube_faults.actions import lift_faults, wait_for_hits
from chaoskube_faults.control_plane.actions import stall_api_requests
from support.cluster import pod_spec
from support.commands import ROOT, cli, results_in


def test_only_its_account_hangs_each_request_is_one_hit_and_the_end_serves_what_waits(cluster, ns):
    cluster.workload("operator", replicas=0, serviceAccountName="operator")
    fault = stall_api_requests(ns, "operator")

    assert [cluster.ask_as(account) for account in ("operator", "default", "operator")] == [429, 200, 429]
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(cluster.ask_as, "operator", "60s")
        wait_for_hits(3)
        assert not waiting.done()
        lift_faults()
        assert waiting.result() == 200
    assert (fault["hits"], fault["strength"][0]["measured"]) == (3, "3 requests queued")
    assert cluster.ask_as("operator") == 200


def test_an_account_that_others_use_is_refused_unless_that_is_allowed(cluster, ns):
    cluster.workload("operator", replicas=0)
    cluster.workload("web", replicas=0)
    cluster.workload("apart", replicas=0, serviceAccountName="apart")
    cluster.pod("bare", nodeSelector={"no": "node"})
    job = {"spec": {"template": {"spec": pod_spec(restartPolicy="Never")}}}
    cluster.create(kube.CRON_JOBS, "backup", spec={"schedule": "@yearly", "jobTemplate": job})

    others = "cronjob/backup, deployment/web, pod/bare"
    with pytest.raises(ActivityFailed, match=f'account default with {others}, which.*add "shared-account"'):
        stall_api_requests(ns, "operator")
    with pytest.raises(ActivityFailed, match="did you mean deployment/operator"):
        stall_api_requests(ns, "deployment/operatr")
    assert cluster.ours() == []
    assert stall_api_requests(ns, "operator", allow="shared-account")["targets"][2:] == others.split(", ")
    with pytest.raises(ActivityFailed, match="already acts on the same target"):
        stall_api_requests(ns, "web", allow="shared-account")


@pytest.mark.thorough
def test_doctor_tries_it_in_a_namespace_that_has_no_workload(cluster, ns):
    (found,) = json.loads(cli("doctor", "control_plane", "-n", ns, "--live", "--json"))["families"]
    assert (found["supported"], found["notes"]) == (True, [])


@pytest.mark.thorough
def test_a_real_controller_loses_its_lease_in_the_gate_and_passes_it_as_advised(cluster, ns, tmp_path):
    def deploy(lease, renew):
        text = (ROOT / "experiments/manifests/leader-elected.yaml").read_text()
        for name, value in {"namespace": ns, "lease_duration": lease, "renew_deadline": renew}.items():
            text = text.replace(f"${{{name}}}", value)
        cluster.kubectl("apply", "-f-", stdin=text)
        return cluster.ready("chaoskube-controller")[0]["metadata"]["name"]

    def gate(expect):
        cli("run", tmp_path / "gate.json", "--var", "outage=12s", "--report-dir", tmp_path, expect=expect)
        return results_in(tmp_path)[0]

    cluster.kubectl("label", "namespace", ns, "pod-security.kubernetes.io/enforce=restricted")
    pod = deploy("6s", "5s")
    cli("init", "api-outage", "chaoskube-controller", "-n", ns, "-o", tmp_path / "gate.json")

    (advice,) = gate(expect=1)["advice"]

    assert f"could not renew lease/chaoskube-controller in {ns}, which lasts 6s" in advice
    cluster.until(kube.PODS, lambda pods: pods[0]["status"]["containerStatuses"][0]["restartCount"])
    assert "leaderelection lost" in cluster.kubectl("logs", pod, "--previous")
    cluster.clear()
    deploy("137s", "107s")
    assert gate(expect=0)["faults"][0]["hits"] > 0
