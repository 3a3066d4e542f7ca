"""Through a proxy that delays, refuses and cuts: nothing is done twice, verdicts stay right, and undo finishes."""

import itertools
import os
import time

import pytest

from chaoskube_faults._faults.lifecycle.run import Run
from chaoskube_faults._kube import ApiError, Query, View, kube, objects, record
from chaoskube_faults._kube.certificates import Credentials
from chaoskube_faults._kube.client.connect import connect
from chaoskube_faults.webhook.actions import inject_webhook_latency
from chaoskube_faults.webhook.probes import admitted_within
from chaoskube_shared.redirection import RedirectedWebhook, Redirection
from chaoskube_shared.replacement import evict
from chaoskube_shared.retries import RetryLimits
from support.cluster import REGISTRY, eventually, said
from support.commands import activity, experiment, run
from support.rough_way import BUSY, CUT, CUT_AFTERWARDS, Mishap, at_random, rough_way

SEEDS = os.environ.get("TEST_SEEDS", "1").split()


@pytest.fixture
def way(cluster, tmp_path):
    with (
        rough_way(cluster.sandbox, tmp_path, Credentials.authority("rough")) as made,
        pytest.MonkeyPatch.context() as own,
    ):
        own.setenv("KUBECONFIG", str(tmp_path / "kubeconfig"))
        yield made
        made.choose = lambda method, target: None
        assert Run.of().close() == []


@pytest.fixture
def pods_api(way, tmp_path, monkeypatch):
    """The transport that the proxy pods use."""
    (tmp_path / "token").write_text(way.config["users"][0]["user"]["token"])
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(way.port))
    return type("InPod", (kube.InClusterApi,), {"ACCOUNT": tmp_path})()


def webhook_for(ns):
    """Nothing serves it, and it fails closed on the ConfigMaps of `ns`."""
    return {
        "name": "dead.example.test",
        "clientConfig": {"service": {"namespace": ns, "name": "gone"}},
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"], "operations": ["CREATE"]}],
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": ns}},
        "sideEffects": "None",
        "admissionReviewVersions": ["v1"],
    }


def test_a_write_whose_answer_is_lost_is_done_once(cluster, ns, way, pods_api):
    def create(**metadata):
        return api.create(kube.SECRETS, {"metadata": {"namespace": ns, **metadata}})

    cluster.create(kube.SECRETS, "taken", {"by": "another"})
    for side, api in {"runner": connect(), "pod": pods_api}.items():
        for number, (mishap, sent) in enumerate([(CUT_AFTERWARDS, 1), (Mishap(504, True), 1), (CUT, 2), (BUSY, 2)]):
            way.seen.clear()
            way.script("POST", "secrets", mishap)
            assert objects.name_of(create(name=f"{side}-{number}")) == f"{side}-{number}"
            assert len(times := way.times("POST", "secrets")) == sent
        assert times[1] - times[0] >= BUSY.retry_after

        way.script("POST", "secrets", CUT_AFTERWARDS)
        with pytest.raises(ApiError, match="already exists"):
            create(name="taken", labels={"by": "us"})
        way.script("POST", "secrets", CUT_AFTERWARDS)
        with pytest.raises(ApiError, match="no answer"):
            create(generateName="made-up-", labels={"side": side})
        assert len(cluster.list(kube.SECRETS, f"side={side}")) == 1

        path = kube.SECRETS.at(ns, f"{side}-0")
        api.patch(path, {"metadata": {"finalizers": ["a.test/a"]}})
        way.script("PATCH", "secrets", Mishap(502, True))
        with pytest.raises(ApiError):
            api.patch(path, [{"op": "add", "path": "/metadata/finalizers/-", "value": "a.test/b"}], kube.JSON_PATCH)
        assert api.get(path)["metadata"]["finalizers"] == ["a.test/a", "a.test/b"]
        way.script("PATCH", "secrets", CUT, Mishap(500, True))
        assert "finalizers" not in api.patch(path, {"metadata": {"finalizers": None}})["metadata"]


def test_a_repeated_delete_spares_a_successor(cluster, ns, way):
    def replace_it_meanwhile(method, target):
        if len(way.times("DELETE", "secrets")) == 1:
            cluster.create(kube.SECRETS, "one")
        return None if way.times("DELETE", "secrets") else CUT_AFTERWARDS

    api, first = connect(), cluster.create(kube.SECRETS, "one")["metadata"]["uid"]
    way.choose = replace_it_meanwhile
    api.delete(kube.SECRETS.at(ns, "one"), preconditions={"uid": first})
    assert cluster.api.get(kube.SECRETS.at(ns, "one"))["metadata"]["uid"] != first


def test_a_budget_and_a_webhook_answer_at_once_and_load_is_waited_for(cluster, ns, way):
    api, pod = connect(), cluster.pod("web")
    cluster.ready()
    cluster.create(kube.BUDGETS, "all", spec={"minAvailable": 1, "selector": {}})
    way.script("POST", "eviction", BUSY)
    assert "disruption budget" in evict(api, pod)
    assert len(way.times("POST", "eviction")) == 2
    way.script("POST", "eviction", Mishap(429, retry_after=60))
    with pytest.raises(ApiError, match="try again later"):
        evict(api, pod)

    way.script("POST", "pods", BUSY, Mishap(503), CUT)
    assert admitted_within("1s", ns), said()
    way.script("POST", "pods", Mishap(500, retry_after=60))
    assert not admitted_within("1s", ns)
    way.delay = 0.2
    way.script("POST", "pods", Mishap(504))
    assert not admitted_within("100ms", ns)
    assert "was refused" in said()["message"]
    way.delay = 0

    stored = cluster.api.create(kube.VALIDATING, {"metadata": {"name": ns}, "webhooks": [webhook_for(ns)]})
    try:

        def tries_until_refused():
            way.seen.clear()
            try:
                api.create(kube.CONFIG_MAPS, {"metadata": {"name": "a", "namespace": ns}}, dryRun="All")
            except ApiError as error:
                return error.status, len(way.seen)

        eventually(tries_until_refused, (500, 1), 10)

        ours = {"url": "https://127.0.0.1:1/"}
        redirected = RedirectedWebhook(original=stored["webhooks"][0]["clientConfig"], ours=ours, exclusion=None)
        path = kube.VALIDATING.at(name=ns)
        way.script("PATCH", path, CUT_AFTERWARDS)
        Redirection(path=path, managed_fields=[], webhooks={"dead.example.test": redirected}).apply(api)
        assert (api.get(path)["webhooks"][0]["clientConfig"], len(way.times("PATCH", path))) == (ours, 1)
    finally:
        cluster.api.delete(kube.VALIDATING.at(name=ns))


def test_a_broken_watch_resumes_and_is_blind_if_it_missed_anything(cluster, ns, way):
    def break_it():
        eventually(lambda: len(way.streams), 1)
        way.seen.clear()
        way.choose = lambda method, target: Mishap(503)
        way.cut_streams()
        eventually(lambda: bool(way.seen), True)

    heard = []
    with View(connect(), Query(kube.SECRETS, ns), listener=lambda item, gone: heard.append(gone)) as view:
        break_it()
        way.script("GET", "watch=")
        assert (view.blind_spans(), view.error) == ([], None)

        break_it()
        cluster.create(kube.SECRETS, "brief")
        cluster.api.delete(kube.SECRETS.at(ns, "brief"))
        missed_at = time.time()
        assert not view.until(bool, 0)
        way.script("GET", "watch=")
        eventually(lambda: heard, [False, True])  # a new list would have shown neither
        ((began, ended),) = view.blind_spans()
        assert began < missed_at < ended
        assert view.error  # that wait was judged on old lists


def test_one_failed_ping_is_no_outage_and_a_failing_server_is(cluster, ns, way):
    with View(connect(), Query(kube.SECRETS, ns)) as view:
        way.script("GET", "/livez", Mishap(503))
        view.check_sight()
        assert view.blind_spans() == []
        healed_at = time.time() + 2
        way.choose = lambda method, target: Mishap(500) if time.time() < healed_at else None
        while time.time() < healed_at:
            view.check_sight()
        view.check_sight()
        ((began, ended),) = view.blind_spans()
        assert began < healed_at - 2 < healed_at < ended


def test_patience_is_bounded_and_spent_once(cluster, way):
    api = connect()
    way.choose = lambda method, target: BUSY
    with pytest.raises(ApiError, match="try again later"):
        api.get("/api", patience=RetryLimits(busy=2))
    assert len(way.times("GET", "/api")) == 2

    way.choose = lambda method, target: Mishap(503)
    began = time.monotonic()
    for _ in range(5):
        with pytest.raises(ApiError):
            api.get("/apis")
    assert 3 < time.monotonic() - began < 9
    way.script("GET", "/apis", None, Mishap(503))
    assert api.get("/apis") == api.get("/apis")


@pytest.mark.thorough
def test_heartbeats_go_on_whatever_retry_after_asks(cluster, ns, way):
    fault, beats = inject_webhook_latency(ns, "10ms"), itertools.cycle([Mishap(429, retry_after=18), CUT, None])
    way.seen.clear()
    way.choose = lambda method, target: next(beats) if method == "PATCH" else None
    until = time.monotonic() + record.SILENCE_SECONDS + 3
    eventually(lambda: max(way.times("PATCH", "clusterroles"), default=0) > until, True)
    assert not fault["ended_early"]


@pytest.mark.thorough
def test_hits_count_though_the_log_is_broken_when_the_fault_ends(cluster, ns, way):
    fault, mended_at = inject_webhook_latency(ns, "10ms"), float("inf")
    way.seen.clear()
    way.choose = lambda method, target: Mishap(503) if "/log" in target and time.time() < mended_at else None
    way.cut_streams()
    eventually(lambda: bool(way.times("GET", "/log")), True)
    assert admitted_within("30s", ns)
    mended_at = time.time() + 4
    assert (Run.of().close(), fault["hits"]) == ([], 1)


def rough_run(way, folder, seed, content, expect):
    way.delay, way.choose = 0.15, at_random(seed)
    result = run(folder, content, expect=expect)
    assert (result["residue"], [fault["ended_early"] for fault in result["faults"]]) == ([], [False])
    assert {0, 429} < {mishap.status for _, _, mishap, _ in way.seen if mishap}
    return result


@pytest.mark.thorough
@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(("delay", "code"), [("10ms", 0), ("3s", 1)])
def test_a_webhook_fault_gets_its_verdict(cluster, ns, way, tmp_path, seed, delay, code):
    cluster.workload()
    hypothesis = [
        activity("workload.probes.stays_available", tolerance=True, ns=ns, workload="web"),
        activity("webhook.probes.admitted_within", tolerance=True, ns=ns, limit="2s"),
    ]
    slow = activity("webhook.actions.inject_webhook_latency", ns=ns, delay=delay)
    result = rough_run(way, tmp_path, seed, experiment(slow, hypothesis=hypothesis), code)
    assert result["verdict"] == ["held", "deviated"][code]


@pytest.mark.thorough
@pytest.mark.parametrize("seed", SEEDS)
def test_an_outage_under_a_registry_fault_is_found(cluster, ns, way, tmp_path, seed):
    cluster.publish(tmp_path, ns)
    cluster.workload(image=f"{ns}:1", container={"imagePullPolicy": "Always"})
    method = [
        activity("registry.actions.fail_registry", registry=REGISTRY, failure="not-found", repositories=ns),
        activity("workload.actions.evict_pods", ns=ns, workload="web") | {"pauses": {"after": 5}},
    ]
    stays = activity("workload.probes.stays_available", tolerance=True, ns=ns, workload="web")
    assert "had no Ready pod" in rough_run(way, tmp_path, seed, experiment(*method, hypothesis=[stays]), 1)["cause"]
