"""What holds for every mechanism: mixed releases, changes of rules, bugs of our own, and runs side by side."""

import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from chaoslib.exceptions import ActivityFailed

from chaoskube_faults._faults.activities.activity import definition_of
from chaoskube_faults._faults.activities.context import Context
from chaoskube_faults._faults.lifecycle.plan import Plan
from chaoskube_faults._faults.lifecycle.run import Run
from chaoskube_faults._faults.mechanisms.changes import ObjectChanges
from chaoskube_faults._kube import ApiError, kube, objects, record
from chaoskube_faults._kube.discovery import find_kind
from chaoskube_faults._kube.kinds import known_kind
from chaoskube_faults._runs.experiment import Experiment
from chaoskube_faults.actions import lift_faults
from chaoskube_faults.termination.actions import inject_grace_period
from chaoskube_faults.webhook.actions import inject_webhook_latency
from chaoskube_faults.workload.actions import exhaust_quota
from chaoskube_shared.changes import Addition
from support.cluster import eventually
from support.commands import ROOT, activity, cli, experiment, saved

GRACE = json.loads((ROOT / "tests/formats/v1/records.json").read_text())[1]
NAME = objects.name_of(GRACE)


def store(cluster, **changes):
    """A record as a newer release might write it, whose proxy is gone."""
    fields = json.loads(GRACE["metadata"]["annotations"][record.RECORD]) | changes
    annotations = GRACE["metadata"]["annotations"] | {record.RECORD: json.dumps(fields)}
    beat = json.loads(annotations[record.HEARTBEAT]) | {"at": cluster.api.now() + 600, "mood": "fine"}
    annotations[record.HEARTBEAT] = json.dumps(beat)
    cluster.api.create(kube.CLUSTER_ROLES, GRACE | {"metadata": GRACE["metadata"] | {"annotations": annotations}})


def discard(cluster):
    cluster.api.patch(kube.CLUSTER_ROLES.at(name=NAME), {"metadata": {"finalizers": None}})
    cluster.api.delete(kube.CLUSTER_ROLES.at(name=NAME))


def test_a_record_with_added_fields_is_shown_and_undone(cluster, ns):
    cluster.create(kube.CONFIG_MAPS, "left")
    store(cluster, priority=3, undo=[{"op": "delete", "path": kube.CONFIG_MAPS.at(ns, "left"), "politely": True}])
    assert "in force" in cli("status")
    assert "Removed" in cli("cleanup")
    assert not cluster.api.find(kube.CONFIG_MAPS.at(ns, "left"))


@pytest.mark.parametrize(
    ("changes", "steps", "named"),
    [({}, [{"op": "reboot"}], "undo step 'reboot' needs a newer"), ({"version": 2}, [], "record format 2")],
)
def test_of_a_newer_record_all_known_steps_are_taken_and_the_rest_is_named(cluster, ns, changes, steps, named):
    cluster.create(kube.CONFIG_MAPS, "left")
    store(cluster, **changes, undo=[*steps, {"op": "delete", "path": kube.CONFIG_MAPS.at(ns, "left")}])
    try:
        with pytest.raises(ActivityFailed, match="already acts on the same target"):
            inject_grace_period("default", "app=web", 45)
        assert named in cli("cleanup", expect=4)
        assert not cluster.api.find(kube.CONFIG_MAPS.at(ns, "left"))
        assert cluster.ours() == [f"clusterrole/{NAME}"]  # for the release that can finish it
    finally:
        discard(cluster)


def test_a_record_that_cannot_be_read_is_a_conflict_and_is_asked_to_end(cluster):
    store(cluster, version=2, proxy="elsewhere")
    try:
        with pytest.raises(ActivityFailed, match=r"may act on the same target.*record format 2"):
            inject_grace_period("default", "app=other", 45)
        assert "was asked to end" in cli("cleanup", env={"CHAOSKUBE_UNDO_TIMEOUT": "1"}, expect=4)
        assert objects.is_terminating(cluster.api.get(kube.CLUSTER_ROLES.at(name=NAME)))
    finally:
        discard(cluster)


def test_an_error_while_measuring_does_not_stand_in_the_way_of_undo(cluster, ns):
    ctx, definition = Context({}, {}), definition_of(exhaust_quota)
    plan = definition.prepare(ctx, definition.arguments({"ns": ns}))
    fault = ctx.inject("exhaust_quota", replace(plan, strength=lambda totals: 1 / 0))
    assert (fault.stop(), cluster.ours()) == ([], [])
    assert fault.result["notes"] == [
        "The fault's actual delay, rate or count of failures could not be measured: ZeroDivisionError('division by "
        "zero')"
    ]


def refusal_of(cluster, resource):
    try:
        cluster.api.create(resource, {"metadata": {"name": "tried", "namespace": cluster.ns}}, dryRun="All")
    except ApiError as error:
        return str(error)
    return None


def test_an_admission_fault_follows_a_change_of_its_rules(cluster, ns):
    inject_webhook_latency(ns, 0, resources="configmaps")
    assert refusal_of(cluster, kube.CONFIG_MAPS) is None
    Run.of().faults[-1].change(outcome="deny")
    assert "injected by chaoskube-faults" in refusal_of(cluster, kube.CONFIG_MAPS)
    lift_faults()
    assert Run.of().faults[-1].result["hits"] == 2


def test_added_objects_follow_a_change_of_rules_and_their_removal_ends_the_fault(cluster, ns):
    result = exhaust_quota(ns, "configmaps")
    assert "exceeded quota" in refusal_of(cluster, kube.CONFIG_MAPS)
    fault = Run.of().faults[-1]
    fault.change(additions=[Addition(fault.mechanism.rules.additions[0].target, {"spec": {"hard": {"secrets": "0"}}})])
    eventually(lambda: refusal_of(cluster, kube.CONFIG_MAPS), None)
    assert "exceeded quota" in refusal_of(cluster, kube.SECRETS)
    cluster.api.delete(kube.QUOTAS.at(ns, result["name"]))
    eventually(cluster.ours, [])
    assert result["ended_because"] == f"someone deleted resourcequota/{result['name']}"


def test_a_field_is_restored_unless_someone_else_set_it_meanwhile(cluster, ns):
    ctx = Context({}, {})
    changes = ObjectChanges(ctx.new_location())
    for name in ("theirs", "ours"):
        item = cluster.create(kube.CONFIG_MAPS, name, data={"mode": "normal"})
        changes.edit(kube.CONFIG_MAPS, item, ["data", "mode"], "broken")
        changes.edit(kube.CONFIG_MAPS, item, ["metadata", "labels", "added"], "yes")
    fault = ctx.inject("test", Plan(mechanism=changes, summary="", duration=60, targets=[], objections=[]))
    assert cluster.api.get(kube.CONFIG_MAPS.at(ns, "ours"))["data"] == {"mode": "broken"}

    cluster.api.patch(kube.CONFIG_MAPS.at(ns, "theirs"), {"data": {"mode": "mended"}})
    eventually(cluster.ours, [])

    found = [cluster.api.get(kube.CONFIG_MAPS.at(ns, name)) for name in ("theirs", "ours")]
    assert [(item["data"]["mode"], objects.labels_of(item)) for item in found] == [("mended", {}), ("normal", {})]
    assert (fault.stop(), fault.result["ended_early"]) == ([], True)
    assert fault.result["notes"] == [
        "Someone set data.mode of theirs during the fault, so that value was kept and the original was not restored."
    ]


def test_two_runs_share_a_process_and_keep_their_own_faults_and_verdicts(cluster, ns, tmp_path):
    def run(app, other, tolerance):
        content = experiment(
            activity("webhook.actions.inject_webhook_latency", ns=ns, delay=0, label_selector=f"app={app}"),
            activity("webhook.probes.admitted_within", "try", tolerance, ns=ns, limit=30, label_selector=f"app={app}"),
            {
                "type": "action",
                "name": "meet",
                "provider": {"type": "process", "path": "sh", "arguments": meet(app, other)},
            },
            {"ref": "try"},
        )
        return Experiment.read(saved(tmp_path, content, f"{app}.json")).run(Run())["chaoskube"]

    def meet(app, other):
        return ["-c", f"cd {tmp_path}; touch {app}; timeout 120 sh -c 'until [ -e {other} ]; do sleep 0.1; done'"]

    with ThreadPoolExecutor() as pool:
        first, second = pool.map(run, "ab", "ba", (True, False))
    assert (first["verdict"], second["verdict"]) == ("held", "deviated")
    for result in (first, second):
        assert [(result["run"] in fault["name"], fault["hits"]) for fault in result["faults"]] == [(True, 2)]


def test_the_table_of_kinds_agrees_with_the_api_server(cluster):
    listing = cluster.kubectl("api-resources", "--verbs=create", "--no-headers").splitlines()
    manifests = [{"apiVersion": words[-3], "kind": words[-1]} for words in map(str.split, listing)]
    built_in = [item for item in manifests if "example" not in item["apiVersion"]]
    assert len(built_in) > 40
    assert [known_kind(item) for item in built_in] == [find_kind(cluster.api, item) for item in built_in]


def test_the_debug_log_has_api_calls_and_proxy_events_and_no_secret(cluster, ns, tmp_path):
    token = json.loads((cluster.sandbox.folder / "kubeconfig").read_text())["users"][0]["user"]["token"]
    content = experiment(
        activity("webhook.actions.inject_webhook_latency", ns=ns, delay=0),
        activity("workload.probes.pods_ready", ns=ns, label_selector="key=${key}", within=0),
        secrets={"shop": {"key": "open-sesame"}},
    )
    log = cli("run", saved(tmp_path, content), "--verbose", expect=3)
    assert "POST /apis/batch/v1/namespaces/proxies/jobs: 201" in log
    assert '"event": "armed"' in log
    assert "labelSelector=key%3D[redacted]" in log
    assert not any(secret in log for secret in (token, "open-sesame", "PRIVATE KEY"))
