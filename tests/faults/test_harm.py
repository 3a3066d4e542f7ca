"""What is refused beforehand, what `plan` must not miss, and what is never touched or shown."""

import json
import os
from pathlib import Path

import pytest

from chaoskube_faults._kube import Resource, kube, objects
from chaoskube_faults.registry.actions import evict_image
from support.cluster import REGISTRY, on
from support.commands import activity, cli, experiment, run, saved, shell

BUDGETS = Resource("policy/v1", "poddisruptionbudgets", "PodDisruptionBudget")
NO_OBSTACLE = "Nothing stands in the way"


def uids(cluster):
    return {pod["metadata"]["uid"] for pod in cluster.list(kube.PODS) if not objects.is_terminating(pod)}


def test_an_unset_variable_does_not_select_everything(cluster, ns, tmp_path):
    cluster.workload()
    cluster.ready()
    before = uids(cluster)
    for path, more in [
        ("termination.actions.churn_pods", {}),
        ("termination.actions.delete_pods", {}),
        ("termination.actions.inject_grace_period", {"seconds": 5}),
        ("chaosk8s.pod.actions.terminate_pods", {}),
    ]:
        step = activity(path, ns=ns, label_selector="${selector}", **more)
        result = run(tmp_path, experiment(step, configuration={"selector": "app=web"}), "--var", "selector=", expect=2)
        assert ('add "empty-selector" to allow' in result["cause"], result["touched"]) == (True, False)
    assert uids(cluster) == before


def test_a_fault_whose_undo_a_budget_would_block_is_refused(cluster, ns, tmp_path):
    cluster.workload()
    cluster.create(BUDGETS, "web", spec={"minAvailable": 1, "selector": {"matchLabels": {"app": "web"}}})
    cluster.ready()
    before = uids(cluster)
    cli("init", "grace-overflow", "web", "-n", ns, "-o", path := tmp_path / "gate.json")
    for command in ("plan", "run"):
        assert "poddisruptionbudget/web allows no eviction" in " ".join(cli(command, path, expect=2).split())
    assert uids(cluster) == before


def test_an_image_that_cannot_be_pulled_again_stays(cluster, ns):
    loaded = f"{REGISTRY}/{ns}/side-loaded:1"
    cluster.pod("web", node=1)
    cluster.ready()
    cluster.on_node(1, f"ctr -n k8s.io images tag {REGISTRY}/web:1 {loaded}")
    with pytest.raises(Exception, match="side-loaded"):
        evict_image(loaded, on(1))
    assert loaded in cluster.on_node(1, "ctr -n k8s.io images list -q")
    cluster.on_node(1, f"ctr -n k8s.io images remove {loaded}")


def test_plan_names_all_that_stands_in_the_way(cluster, ns, tmp_path):
    def plan(content, expect=0):
        output = " ".join(cli("plan", saved(tmp_path, content), expect=expect).split())
        assert NO_OBSTACLE not in output
        return output

    def judging(app):
        return [activity("workload.probes.pods_ready", tolerance=True, ns=ns, label_selector=f"app={app}")]

    cluster.workload("none", replicas=0)
    cluster.workload("sick", container={"readinessProbe": {"tcpSocket": {"port": 1}}})
    cluster.until(kube.PODS, bool)
    slow = activity("webhook.actions.inject_webhook_latency", ns=ns, delay=1)
    misspelt = experiment(slow)
    misspelt["steady_state_hypothesis"] = misspelt.pop("steady-state-hypothesis")
    held = activity("storage.actions.delay_provisioning", ns=ns, delay=1)

    assert "did you mean `steady-state-hypothesis`" in plan(misspelt)
    assert "no steady-state hypothesis" in plan(experiment(slow, hypothesis=[]))
    assert "a pause cannot be negative" in plan(experiment(slow | {"pauses": {"after": -1}}), 2)
    assert "want no pod" in plan(experiment(slow, hypothesis=judging("none")))
    assert "sick" in plan(experiment(slow, hypothesis=judging("sick")))
    narrower = activity("storage.actions.delay_provisioning", "again", ns=ns, delay=1, storage_class="sandbox")
    assert "Put lift_faults between them" in plan(experiment(held, narrower), 2)


@pytest.mark.parametrize(("ending", "code"), [("\n", 0), ("\r\n", 0), ("€", 2), ("\nmore", 2)])
def test_a_token_as_it_is_pasted_works_or_is_refused_and_is_never_shown(cluster, ending, code, tmp_path):
    cluster.kubectl(
        "create",
        "clusterrolebinding",
        cluster.ns,
        "--clusterrole=cluster-admin",
        f"--serviceaccount={cluster.ns}:default",
    )
    token = cluster.kubectl("create", "token", "default").strip()
    config = json.loads(Path(os.environ["KUBECONFIG"]).read_text())
    config["users"][0]["user"] = {"token": token + ending}
    env = {"KUBECONFIG": str(saved(tmp_path, config, "kubeconfig"))}
    path, folder = saved(tmp_path, experiment(shell("true"))), tmp_path / "reports"
    try:
        shown = cli("status", "--verbose", env=env, expect=code)
        shown += cli("run", path, "--verbose", "--report-dir", folder, env=env, expect=code or 3)
    finally:
        cluster.kubectl("delete", "clusterrolebinding", cluster.ns)
    assert token[-40:] not in shown + "".join(file.read_text() for file in folder.iterdir())
    assert ("Copy it again" in shown) == bool(code)
