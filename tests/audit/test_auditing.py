"""`audit` on a cluster's workloads."""

import json
import os
import re
from pathlib import Path

import pytest

from support.commands import cli, results_in, start
from support.fleets import budget


def findings(*arguments, **options):
    output = start("audit", "--json", *arguments, stderr=None, **options).communicate()[0]
    return {(found["workload"], found["incident"]): found for found in json.loads(output)["findings"]}


def test_it_only_lists_and_needs_no_more_than_the_namespace(cluster, ns, tmp_path):
    cluster.workload("single")
    cluster.workload("pair", replicas=2)
    cluster.kubectl("apply", "-f-", stdin=json.dumps(budget("pair", ns, maxUnavailable=1)))
    kinds = "deployments,statefulsets,daemonsets,jobs,cronjobs,services,pdb,hpa,pvc"
    cluster.kubectl("create", "role", "lister", "--verb=list", f"--resource={kinds}")
    cluster.kubectl("create", "rolebinding", "lister", "--role=lister", f"--serviceaccount={ns}:default")
    config = json.loads(Path(os.environ["KUBECONFIG"]).read_text())
    config["users"][0]["user"] = {"token": cluster.kubectl("create", "token", "default").strip()}
    (tmp_path / "kubeconfig").write_text(json.dumps(config))

    output = cli(
        "audit", "-n", ns, "--verbose", "--fail-on=low", env={"KUBECONFIG": str(tmp_path / "kubeconfig")}, expect=1
    )

    calls = re.findall(r"^\S+ ([A-Z]+) (/[^\s:?]+)", output, re.MULTILINE)
    assert ({method for method, _ in calls}, [path for _, path in calls if "secret" in path]) == ({"GET"}, [])
    assert "1 of 2 workloads breaks in at least one incident, with 1 finding in all." in output
    assert "Not allowed to list" in output
    assert findings("-A")["deployment/single", "node-drain"]["predicted"] == "breaks"
    assert f"did you mean {ns}" in cli("audit", "-n", f"{ns}x", expect=2)


@pytest.mark.thorough
@pytest.mark.own_sandbox
def test_a_twin_is_proved_and_its_experiment_shows_the_same_on_the_cluster(cluster, ns, tmp_path):
    cluster.workload(spec={"strategy": {"type": "Recreate"}})
    (pod,) = cluster.ready()

    proved = findings("-n", ns, "--prove", "--incident", "rollout", "--experiment-dir", tmp_path / "chaos")

    assert proved["deployment/web", "rollout"]["proved"] == "deviated"
    assert cluster.ready()[0]["metadata"]["uid"] == pod["metadata"]["uid"]
    cli("run", tmp_path / "chaos", "--report-dir", tmp_path, expect=1)
    assert results_in(tmp_path)[0]["availability"][0]["lowest"] == 0
