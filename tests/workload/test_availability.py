"""The record of Ready pods, and the triggers that put it to the test."""

import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from chaoslib.exceptions import ActivityFailed

from chaoskube_faults._faults.activities.context import Context
from chaoskube_faults._faults.lifecycle.run import Run
from chaoskube_faults._kube import Query, View, kube, objects
from chaoskube_faults._kube.client.connect import connect
from chaoskube_faults.workload.actions import evict_pods, roll_out
from chaoskube_faults.workload.probes import pods_ready, stays_available
from support.cluster import eventually, said
from support.commands import activity, cli, experiment, run, saved

GATED = {"readinessGates": [{"conditionType": "example.test/open"}]}


def budget(cluster, app="web", **spec):
    cluster.create(kube.BUDGETS, app, spec={"selector": {"matchLabels": {"app": app}}, **spec})


def uids(pods):
    return {pod["metadata"]["uid"] for pod in pods}


def test_a_pass_still_says_how_long_the_workload_was_down_with_no_new_permission(
    cluster, ns, least_privilege, tmp_path
):
    for name, replicas in [("web", 1), ("api", 2), ("bystander", 1)]:
        cluster.workload(name, replicas)
        cluster.ready(name, replicas)
    content = experiment(
        *(
            activity("chaosk8s.pod.actions.terminate_pods", f"kill {app}", ns=ns, label_selector=f"app={app}")
            for app in ("web", "api")
        ),
        hypothesis=[activity("workload.probes.pods_ready", tolerance=True, ns=ns, label_selector="app=web", within=90)],
    )
    role = least_privilege(["--experiment", saved(tmp_path, content)], ns)

    result = run(tmp_path, content, env=role)

    web, api = result["availability"]
    assert (web["namespace"], web["name"], web["lowest"], web["outage_seconds"] > 0) == (ns, "deployment/web", 0, True)
    assert (api["name"], api["lowest"], api["outage_seconds"]) == ("deployment/api", 1, 0)
    for report in ("summary.md", "junit.xml", "report.html"):
        assert "deployment/web had no Ready pod for" in (tmp_path / report).read_text()


def test_the_floor_is_the_budgets_and_an_outage_is_judged_after_it_has_ended(cluster, ns):
    cluster.workload(replicas=3)
    budget(cluster, minAvailable="60%")
    assert stays_available(ns, "web")
    assert "and needs 2" in said()["message"]
    for pod in cluster.list(kube.PODS)[:2]:
        cluster.api.delete(kube.PODS.at(ns, objects.name_of(pod)))
    cluster.ready(count=3)
    assert not stays_available(ns, "deploy/web")
    assert re.fullmatch(r".* needs 2 Ready pods, and had fewer for \S+ \(1 at the lowest\)", said()["message"])
    assert stays_available(ns, "web", at_least=1)
    assert stays_available(ns, "web", max_outage="5m")


def test_hold_for_sees_a_flap_that_is_over_at_once(cluster, ns):
    """No kubelet runs this pod, so its condition is ours to set."""
    cluster.pod("web", schedulerName="none")

    def set_ready(status):
        cluster.api.patch(
            kube.PODS.at(ns, "web", "status"), {"status": {"conditions": [{"type": "Ready", "status": status}]}}
        )

    set_ready("True")
    with View(cluster.api, Query(kube.PODS, ns)) as view:
        states = view.every_state(5)
        next(states)
        set_ready("False")
        set_ready("True")
        assert [objects.is_ready(pods[0]) for (pods,) in states] == [False, True]
    with ThreadPoolExecutor() as pool:
        holding = pool.submit(pods_ready, ns, "app=web", hold_for=60)
        while not holding.done():
            set_ready("False")
            set_ready("True")
    assert holding.result() is False


def test_a_watch_that_dies_or_expires_is_blind_and_goes_on(cluster, ns):
    def choke(item, _gone):
        if objects.name_of(item) == "poison" and not choked:
            choked.append(item)
            raise RuntimeError

    choked = []
    with View(cluster.api, Query(kube.SECRETS, ns), listener=choke) as view:
        assert view.blind_spans() == []
        cluster.create(kube.SECRETS, "poison")
        cluster.create(kube.SECRETS, "later")
        assert view.until(lambda found: len(found) == 2, 60)
        assert len(view.blind_spans()) == 1
    with cluster.custom_resource() as things, View(cluster.api, Query(things, ns)) as view:
        view._versions[0] = "1"  # from before the API server began to remember changes of this kind
        cluster.create(things, "last")
        assert view.until(bool, 60)
        eventually(lambda: len(view.blind_spans()), 1)


def test_an_api_server_that_hangs_is_never_taken_for_a_healthy_workload(cluster, ns):
    cluster.workload()
    assert stays_available(ns, "web")
    observer = Context({}, {}).readiness(ns)
    with ThreadPoolExecutor() as pool:
        holding = pool.submit(pods_ready, ns, "app=web", hold_for=15)
        cluster.pod("first")  # gives the probe the time to begin its watch
        cluster.ready("first")
        cluster.kill("kube-apiserver", signal="STOP")
        try:
            eventually(lambda: bool(observer.blind(None)), True)
        finally:
            cluster.kill("kube-apiserver", signal="CONT")
        with pytest.raises(ActivityFailed, match="could not be observed"):
            holding.result()
    with pytest.raises(ActivityFailed, match="deployment/web could not be observed"):
        stays_available(ns, "web")
    assert stays_available(ns, "web", max_outage="5m")
    assert connect().get("/version")


def test_each_kind_rolls_out_and_a_pod_that_only_shares_its_labels_stays(cluster, ns):
    kinds = {"web": kube.DEPLOYMENTS, "db": kube.STATEFUL_SETS, "agent": kube.DAEMON_SETS}
    for name, resource in kinds.items():
        cluster.workload(name, resource=resource, node=1, spec={"serviceName": name})
    before = {name: cluster.ready(name) for name in kinds}
    bare = cluster.pod("migration", app="web")
    cluster.ready("web", 2)

    with ThreadPoolExecutor() as pool:
        assert [found["finished"] for found in pool.map(lambda name: roll_out(ns, name), kinds)] == [True] * 3
    # The kubelet reports a stopped pod as finished a moment before it removes the object.
    running = [pod for pod in cluster.list(kube.PODS) if not objects.is_finished(pod)]
    assert not uids(running) & uids(pod for pods in before.values() for pod in pods)
    assert len(evict_pods(ns, "deployment/web", count=5)["evicted"]) == 1
    assert bare["metadata"]["uid"] in uids(filter(objects.is_ready, cluster.list(kube.PODS)))
    assert len(Run.of().changes) == 4


def test_an_eviction_stops_at_the_budget_and_says_so(cluster, ns):
    cluster.workload(replicas=2, **GATED)
    budget(cluster, maxUnavailable=1)
    opened = {"status": {"conditions": [{"type": "example.test/open", "status": "True"}]}}
    for pod in cluster.until(kube.PODS, lambda pods: len(pods) == 2 and pods):
        cluster.api.patch(kube.PODS.at(ns, objects.name_of(pod), "status"), opened, kube.STRATEGIC_PATCH)
    cluster.until(kube.BUDGETS, lambda found: found[0]["status"]["disruptionsAllowed"])

    outcome = evict_pods(ns, "web", count=2, within=2)

    assert (len(outcome["evicted"]), "disruption budget web" in outcome["blocked_because"]) == (1, True)
    with pytest.raises(ActivityFailed, match=r"No pod of deployment/web could be evicted.*disruption budget web"):
        evict_pods(ns, "web", within=0)


def test_plan_names_what_keeps_a_trigger_from_working(cluster, ns, tmp_path):
    cluster.workload("paused", spec={"paused": True}, schedulerName="none")
    cluster.workload("empty", replicas=0)
    cluster.workload("set", resource=kube.REPLICA_SETS, schedulerName="none")
    cluster.workload("web", spec={"strategy": {"type": "Recreate"}}, schedulerName="none")
    budget(cluster, minAvailable=1)
    obstacles = {
        ("roll_out", "paused"): "is paused",
        ("roll_out", "empty"): "wants no pod",
        ("evict_pods", "empty"): "wants no pod",
        ("roll_out", "rs/set"): "Use evict_pods",
        ("roll_out", "deployment/wbe"): "did you mean deployment/web?",
        ("roll_out", "web"): 'poddisruptionbudget/web demands 1. To go ahead, add "budget"',
        ("evict_pods", "web"): "poddisruptionbudget/web allows no eviction",
    }
    steps = [activity(f"workload.actions.{func}", f"{func} {name}", ns=ns, workload=name) for func, name in obstacles]
    (plan,) = json.loads(cli("plan", saved(tmp_path, experiment(*steps)), "--json", expect=2))["experiments"]
    for step, obstacle in zip(plan["steps"], obstacles.values(), strict=True):
        assert obstacle in step["facts"]["blocked"][0]
