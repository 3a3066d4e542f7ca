import json

import pytest
from chaoslib.exceptions import ActivityFailed

from chaoskube_faults._faults.activities.activity import definition_of
from chaoskube_faults._faults.activities.context import Context
from chaoskube_faults._faults.activities.guards import OPT_OUT
from chaoskube_faults._kube import Resource, kube
from chaoskube_faults.registry.actions import throttle_registry
from chaoskube_faults.webhook.actions import inject_webhook_latency
from support.cluster import PROXIES, REGISTRY, on
from support.commands import activity, cli, experiment, run, saved, shell

LARGE = {"chaoskube_large_cluster": 2}
GUARDED = [
    ("system-namespace", inject_webhook_latency, {"ns": "kube-system", "delay": 1}),
    ("cluster-wide", inject_webhook_latency, {"ns": "*", "delay": 1}),
    ("cluster-wide", inject_webhook_latency, {"ns": "default", "delay": 1, "resources": "storageclasses"}),
    ("long-duration", inject_webhook_latency, {"ns": "default", "delay": 1, "duration": "61m"}),
    (
        "control-plane",
        inject_webhook_latency,
        {"ns": "default", "delay": 1, "resources": "leases", "failure_policy": "Fail"},
    ),
    ("control-plane", inject_webhook_latency, {"ns": "default", "outcome": "deny", "resources": "pods/*"}),
    (
        "large-share",
        throttle_registry,
        {"registry": REGISTRY, "bandwidth": "1MB/s", "configuration": LARGE, "allow": "cluster-wide"},
    ),
]


def test_each_guard_refuses_until_its_own_name_is_allowed(cluster):
    for guard, fault, arguments in GUARDED:
        with pytest.raises(ActivityFailed, match=f'add "{guard}" to allow') as refusal:
            fault(**arguments)
        assert len(str(refusal.value).splitlines()) == 1
    assert cluster.ours() == []


def test_a_selection_of_all_namespaces_spares_system_opted_out_and_our_own(cluster, ns):
    cluster.kubectl("label", "namespace", ns, f"{OPT_OUT}=true")
    with pytest.raises(ActivityFailed, match='add "opted-out"'):
        inject_webhook_latency(ns, 1)
    with pytest.raises(ActivityFailed, match="can never be a target"):
        inject_webhook_latency(PROXIES, 1, allow="system-namespace,opted-out,cluster-wide")
    inject_webhook_latency("*", outcome="deny", resources="secrets", allow=["cluster-wide"])
    for spared in (ns, "kube-system", PROXIES):
        cluster.kubectl("create", "secret", "generic", "x", "--dry-run=server", "-n", spared)
    with pytest.raises(AssertionError, match="injected by chaoskube-faults"):
        cluster.kubectl("create", "secret", "generic", "x", "--dry-run=server", "-n", "default")


def test_an_opted_out_node(cluster):
    definition = definition_of(throttle_registry)
    cluster.kubectl("label", "node", "node-1", f"{OPT_OUT}=true")
    try:
        with pytest.raises(ActivityFailed, match=r'is on node-1.*add "opted-out"'):
            throttle_registry(REGISTRY, "1MB/s")
        arguments = definition.arguments({"registry": REGISTRY, "bandwidth": "1MB/s", "node_selector": on(2)})
        assert definition.prepare(Context({}, {}), arguments).objections == []
    finally:
        cluster.kubectl("label", "node", "node-1", f"{OPT_OUT}-")


@pytest.mark.parametrize("setting", ["chaoskube_expect_context", "chaoskube_expect_cluster"])
def test_the_wrong_cluster_is_refused(ns, setting):
    with pytest.raises(ActivityFailed, match=r"expects the \w+ production, and this is sandbox"):
        inject_webhook_latency(ns, 1, configuration={setting: "production"})


def test_manifests_never_adopt_an_object_that_exists(cluster, ns, tmp_path):
    cluster.workload("chaoskube-web", replicas=0)
    assert "exists already" in cli("run", "slow-pull", "--var", f"namespace={ns}", expect=2)
    assert len(cluster.list(kube.DEPLOYMENTS)) == 1


def test_a_stateful_set_never_adopts_a_claim_that_exists(cluster, ns, tmp_path):
    wanted = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}}
    cluster.create(kube.CLAIMS, "data-chaoskube-db-0", spec=wanted)
    assert "data-chaoskube-db-0 exists already" in cli("run", "slow-volume", "--var", f"namespace={ns}", expect=2)


def test_a_proxy_that_cannot_start_fails_with_the_cause_and_the_fix(cluster, ns):
    quotas = Resource("v1", "resourcequotas", "ResourceQuota")
    with pytest.raises(ActivityFailed, match=r"cannot start.*Set chaoskube_proxy_image"):
        inject_webhook_latency(ns, 1, configuration={"chaoskube_proxy_image": f"{REGISTRY}/absent:1"})
    cluster.kubectl("label", "namespace", ns, "pod-security.kubernetes.io/enforce=restricted")
    here = {"chaoskube_proxy_namespace": ns}
    with pytest.raises(ActivityFailed, match=r"restricted Pod Security level.*`privileged`"):
        throttle_registry(REGISTRY, "1MB/s", configuration=here)
    with pytest.raises(ActivityFailed, match=r"hostPath type check.*chaoskube_containerd_config_path"):
        throttle_registry(REGISTRY, "1MB/s", configuration={"chaoskube_containerd_config_path": "/etc/absent"})
    cluster.create(quotas, "none", spec={"hard": {"pods": "0"}})
    cluster.until(quotas, lambda found: found[0]["status"].get("used"))
    with pytest.raises(ActivityFailed, match=r"exceeded quota.*Raise the quota"):
        inject_webhook_latency("default", 1, configuration=here)
    assert cluster.ours() == []


def test_an_admission_proxy_is_restricted_takes_settings_and_can_change_only_its_own_record(cluster, ns):
    cluster.kubectl("label", "namespace", ns, "pod-security.kubernetes.io/enforce=restricted")
    settings = {
        "chaoskube_proxy_namespace": ns,
        "chaoskube_proxy_resources": '{"requests": {"memory": "99Mi"}}',
        "chaoskube_proxy_tolerations": [{"key": "spot", "operator": "Exists"}],
        "chaoskube_proxy_pull_secret": "login",
    }
    name = inject_webhook_latency("default", 1, label_selector="app=none", configuration=settings)["name"]
    (spec,) = [pod["spec"] for pod in cluster.list(kube.PODS)]
    assert spec["containers"][0]["resources"] == {"requests": {"memory": "99Mi"}}
    assert (spec["tolerations"][0]["key"], spec["imagePullSecrets"]) == ("spot", [{"name": "login"}])
    assert all(rule["resourceNames"] for rule in cluster.api.get(kube.CLUSTER_ROLES.at(name=name))["rules"])


def safeguard(probe):
    arguments = {"probes": [probe | {"frequency": 0.2}]}
    return {
        "name": "guard",
        "provider": {"type": "python", "module": "chaosaddons.controls.safeguards", "arguments": arguments},
    }


@pytest.mark.parametrize("by", ["abort_unless", "addons"])
def test_an_abort_condition_lifts_all_faults_at_once(cluster, ns, tmp_path, by):
    cluster.pod("vital")
    cluster.ready("vital")
    vital = activity("workload.probes.pods_ready", "vital", tolerance=True, ns=ns, label_selector="app=vital", within=0)
    guarded = {"control": {"abort_unless": [vital]}} if by == "abort_unless" else {"controls": [safeguard(vital)]}
    content = experiment(
        activity("webhook.actions.inject_webhook_latency", ns=ns, delay=1),
        activity("storage.actions.delay_provisioning", ns=ns, delay=1),
        activity("chaosk8s.pod.actions.terminate_pods", ns=ns) | {"pauses": {"after": 300}},
        shell("touch went-on"),
        **guarded,
    )
    result = run(tmp_path, content, cwd=tmp_path, expect=3)
    assert [fault["ended_early"] for fault in result["faults"]] == [True, True]
    assert ('"vital" tripped' if by == "abort_unless" else "interrupted") in result["cause"]
    assert not (tmp_path / "went-on").exists()


def test_plan_only_reads_and_names_what_stands_in_the_way(cluster, ns, tmp_path):
    content = experiment(
        activity("registry.actions.throttle_registry", registry=REGISTRY, bandwidth="1MB/s", node_selector=on(2)),
        activity("webhook.actions.inject_webhook_latency", ns="kube-system", delay=1),
    )
    before = cluster.everything()
    (plan,) = json.loads(cli("plan", saved(tmp_path, content), "--json", expect=2))["experiments"]
    assert plan["steps"][0]["facts"]["selects"] == ["node/node-2"]
    assert "system-namespace" in plan["steps"][1]["facts"]["blocked"][0]
    assert "Nothing stands in the way" in cli("plan", "game-day")
    assert cluster.everything() <= before


@pytest.mark.thorough
def test_doctor_and_plan_name_missing_permissions(cluster, ns, tmp_path):
    assert all(family["supported"] for family in json.loads(cli("doctor", "--live", "--json", "-n", ns))["families"])
    config = json.loads((cluster.sandbox.folder / "kubeconfig").read_text())
    config["users"][0]["user"] = {"token": cluster.kubectl("create", "token", "default").strip()}
    nobody = {"KUBECONFIG": str(saved(tmp_path, config, "kubeconfig"))}
    assert "Apply the output of `chaoskube-faults rbac storage`" in cli("doctor", env=nobody, expect=1)
    assert "throttle_registry needs permission to create" in cli("plan", "slow-pull", env=nobody, expect=2)
