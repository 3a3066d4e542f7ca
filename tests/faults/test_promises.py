"""What every fault promises. A fault that a family registers is tested here with no further work."""

import json
import re

import pytest

from chaoskube_faults._families import CAPABILITIES
from chaoskube_faults._kube import kube, record
from chaoskube_shared.undo import take_steps
from support.cluster import eventually
from support.commands import activity, cli, experiment, kill_machine, read_until, results_in, saved, shell, start
from support.marks import each_of
from support.stage import FAULTS, MET_BY_A_CALL, stage_in

# CI has time for one promise of most faults. A new fault is in neither set, so CI runs its first promise.
KILLED_IN_CI = {"fail_registry", "delay_existing_webhook", "hold_deletion"}
MET_BY_OTHER_TESTS = {"silence_node", "drain_node", "delay_detachment", "delay_provisioning", "inject_webhook_latency"}
HIT = activity("actions.wait_for_hits")
LIFT = activity("actions.lift_faults")
UNTIL_TOLD = shell("until [ -e go-on ]; do sleep 0.1; done")


@pytest.fixture
def stage(cluster, tmp_path):
    with stage_in(cluster, tmp_path) as made:
        yield made


@each_of(FAULTS, thorough=KILLED_IN_CI | MET_BY_OTHER_TESTS)
def test_under_its_role_it_plans_by_reading_hits_at_once_and_is_undone(name, stage, least_privilege, tmp_path):
    cluster, role = stage.cluster, least_privilege([name if name in CAPABILITIES else FAULTS[name][0]], stage.ns)
    stage.prepare(name)
    path, before = saved(tmp_path, experiment(stage.fault(name), HIT, LIFT, LIFT)), stage.effects()

    calls = re.findall(r"^\S+ ([A-Z]+) (/[^\s:?]+)", cli("plan", path, "--verbose", env=role), re.MULTILINE)
    writes = {target.rpartition("/")[2] for method, target in calls if method != "GET"}
    assert (len(calls) > 5, writes) == (True, {"selfsubjectaccessreviews"})

    runner = start("run", path, "--report-dir", tmp_path, env=role)
    read_until(runner, "In force")
    (record_role,) = cluster.list(kube.CLUSTER_ROLES, f"{record.MANAGED_BY}=chaoskube-faults")
    stage.meet(name)  # with no wait: the action has confirmed that the fault is in force
    output = runner.communicate()[0]

    assert runner.returncode == 0, output
    (result,) = results_in(tmp_path)
    assert (result["faults"][0]["hits"] > 0, result["residue"]) == (True, [])
    take_steps(cluster.api, record.Record.of(record_role).undo, notes := set())
    assert (notes, stage.effects(), cluster.ours()) == (set(), before, [])
    stage.deploy("after")
    stage.await_ready("after")


@each_of(FAULTS, thorough=FAULTS.keys() - {"inject_webhook_latency"})
def test_aimed_elsewhere_it_harms_nothing_and_is_inconclusive(name, stage, tmp_path):
    elsewhere = stage.cluster.namespace(f"{stage.ns}-idle")
    with stage_in(elsewhere, tmp_path) as idle:
        if name in MET_BY_A_CALL:
            idle.prepare(name)
        # A node that is silent for long enough is always hit.
        brief = {"duration": 3} if name == "silence_node" else {}
        path = saved(tmp_path, experiment(idle.fault(name, **brief), UNTIL_TOLD))
        runner = start("run", path, "--report-dir", tmp_path, cwd=tmp_path)
        try:
            read_until(runner, "In force")
            stage.deploy("bystander")
            stage.await_ready("bystander")
            if name in MET_BY_A_CALL:
                stage.prepare(name)
                stage.meet(name)
        finally:
            (tmp_path / "go-on").touch()
            runner.communicate()
    elsewhere.api.delete(kube.NAMESPACES.at(name=elsewhere.ns))
    (result,) = results_in(tmp_path)
    assert (runner.returncode, result["verdict"]) == (3, "inconclusive")
    assert f"{name} never took effect" in result["cause"]


@each_of(FAULTS, thorough=FAULTS.keys() - KILLED_IN_CI)
def test_it_ends_by_itself_when_the_runners_machine_is_lost(name, stage, tmp_path, monkeypatch):
    monkeypatch.delenv("CHAOSKUBE_PROXY_NAMESPACE")
    stage.prepare(name)
    before, waiting = stage.effects(), activity("node.probes.nodes_healthy", "wait") | {"pauses": {"after": 300}}
    fixtures = {"manifests": "manifests/web.yaml", "ns": stage.ns}
    runner = start("run", saved(tmp_path, experiment(stage.fault(name), HIT, waiting, control=fixtures)))
    read_until(runner, "In force")
    stage.meet(name)
    read_until(runner, "Method: wait")
    faults = json.loads(cli("status", "--json"))["faults"]
    assert sorted(fault["state"] for fault in faults) == ["in force", "temporary"]
    assert stage.effects() != before

    kill_machine(runner)
    runner.communicate()

    eventually(stage.effects, before)
    eventually(stage.cluster.ours, [])
