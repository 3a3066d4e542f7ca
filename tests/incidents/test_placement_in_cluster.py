"""An audit of a cluster uses its nodes and quotas, and what it says is what Kubernetes then does."""

import json
import os
from pathlib import Path

from chaoskube_shared import kube, objects
from support.commands import start

OWN_NODE = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": "web"}}}
APART = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [OWN_NODE]}}
NO_GAP = {"strategy": {"rollingUpdate": {"maxUnavailable": 0}}}


def audit(ns, incident, **options):
    return json.loads(
        start("audit", "--json", "-n", ns, "--incident", incident, stderr=None, **options).communicate()[0]
    )


def causes(ns, incident):
    return next(found["causes"] for found in audit(ns, incident)["findings"] if found["workload"] == "deployment/web")


def node_names(cluster):
    return [objects.name_of(node) for node in cluster.until(kube.NODES, list)]


def test_a_rollout_stalls_with_a_pod_on_every_node(cluster, ns):
    count = len(node_names(cluster))
    cluster.workload(replicas=count, spec=NO_GAP, affinity=APART)
    cluster.ready(count=count)

    assert causes(ns, "rollout") == ["no-room-for-surge"]

    cluster.kubectl("rollout", "restart", "deployment/web")
    cluster.event("FailedScheduling", saying="anti-affinity")


def test_a_quota_counts_pods_that_the_audit_does_not(cluster, ns):
    cluster.create(kube.QUOTAS, "team", spec={"hard": {"pods": "2"}})
    cluster.until(kube.QUOTAS, lambda found: found[0].get("status"))
    cluster.workload()
    cluster.ready()
    assert causes(ns, "rollout") == []

    cluster.pod("task", restartPolicy="Never")
    assert causes(ns, "rollout") == ["no-room-for-surge"]

    cluster.kubectl("rollout", "restart", "deployment/web")
    cluster.event("FailedCreate", saying="exceeded quota")


def test_a_budget_that_picks_a_daemon_set_allows_no_eviction_until_it_is_fixed(cluster, ns):
    cluster.workload(replicas=2, labels={"app": "web", "team": "a"})
    cluster.workload("agent", resource=kube.DAEMON_SETS, labels={"app": "agent", "team": "a"})
    cluster.create(kube.BUDGETS, "team", spec={"maxUnavailable": 1, "selector": {"matchLabels": {"team": "a"}}})
    cluster.event("CalculateExpectedPodCountFailed")

    (found,) = audit(ns, "node-drain")["findings"]

    assert found["causes"] == ["budget-cannot-count-pods"]
    cluster.kubectl("patch", "pdb", "team", "--patch", found["fix"]["files"][0]["text"])
    cluster.until(kube.BUDGETS, lambda budgets: budgets[0]["status"]["disruptionsAllowed"])


def test_a_role_that_may_not_list_nodes_or_quotas_is_told_what_is_assumed(cluster, ns, tmp_path):
    cluster.workload(replicas=2, affinity=APART)
    cluster.kubectl("create", "role", "lister", "--verb=list", "--resource=deployments")
    cluster.kubectl("create", "rolebinding", "lister", "--role=lister", f"--serviceaccount={ns}:default")
    config = json.loads(Path(os.environ["KUBECONFIG"]).read_text())
    config["users"][0]["user"] = {"token": cluster.kubectl("create", "token", "default").strip()}
    (tmp_path / "kubeconfig").write_text(json.dumps(config))

    result = audit(ns, "rollout", env={"KUBECONFIG": str(tmp_path / "kubeconfig")})

    assert "The cluster has at least 3 nodes" in " ".join(result["findings"][0]["assumes"])
    assert "ResourceQuotas could not be listed" in " ".join(result["notes"])
    assert not {"nodes", "resourcequotas"} & {omission["name"] for omission in result["not_judged"]}
