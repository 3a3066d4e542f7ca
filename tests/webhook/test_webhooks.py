import base64
import time
from pathlib import Path

import pytest
from chaoslib.exceptions import ActivityFailed

from chaoskube_faults._kube import ApiError, kube
from chaoskube_faults._kube.certificates import Credentials
from chaoskube_faults._sandbox.cluster.control_plane import ADDRESS
from chaoskube_faults.actions import lift_faults
from chaoskube_faults.webhook.actions import delay_existing_webhook, fail_existing_webhook, inject_webhook_latency
from chaoskube_faults.webhook.probes import admitted_within, webhook_timeouts_fit
from support import mutating_webhook
from support.cluster import PROXIES, eventually, said
from support.servers import http_server

AUTHORITY = Credentials.authority("owner")


def bundle(authority):
    return base64.b64encode(authority.certificate_pem.encode()).decode()


def try_create(cluster, labels=None, ns=None):
    """How long a ConfigMap's admission took, and the stored annotations or the error."""
    began, metadata = time.monotonic(), {"name": "tried", "namespace": ns or cluster.ns, "labels": labels}
    try:
        outcome = cluster.api.create(kube.CONFIG_MAPS, {"metadata": metadata}, dryRun="All")["metadata"].get(
            "annotations"
        )
    except ApiError as error:
        outcome = str(error)
    return time.monotonic() - began, outcome


def test_a_chain_delays_only_what_it_selects_and_ends_by_itself(cluster, ns):
    fault = inject_webhook_latency(ns, "500ms", count="3", resources="cm", label_selector="slow=yes", duration=10)
    try_create(cluster)
    try_create(cluster, {"slow": "yes"}, "default")
    assert try_create(cluster, {"slow": "yes"})[0] >= 1.5
    assert not webhook_timeouts_fit(ns, "configmaps")
    assert said()["measured"] == 90
    assert webhook_timeouts_fit(ns, "configmaps", label_selector="slow=no")

    eventually(cluster.ours, [])
    assert (fault["hits"], fault["ended_because"], fault["ended_early"]) == (3, "its duration ran out", False)


def test_a_validating_webhook_on_a_subresource(cluster, ns):
    cluster.workload(replicas=0)
    fault = inject_webhook_latency(
        ns, 1, resources="deployments.apps/scale", operations="update", kind="validating", count=2, timeout=5
    )
    assert webhook_timeouts_fit(ns, "deploy/scale", "UPDATE")
    assert said()["measured"] == 5
    cluster.kubectl("annotate", "deployment/web", "not=scaled")
    cluster.kubectl("scale", "deployment/web", "--replicas=0")
    lift_faults()
    assert fault["hits"] == 2


def test_each_way_to_fail(cluster, ns):
    messages = {
        "hang": "context deadline exceeded",
        "error": "failed calling webhook",
        "deny": "denied the request: injected by chaoskube-faults",
        "expired-certificate": "certificate has expired",
    }
    shared = {"timeout": 2, "failure_policy": "fail", "resources": "configmaps"}
    faults = [inject_webhook_latency(ns, outcome=way, label_selector=f"way={way}", **shared) for way in messages]
    for way, message in messages.items():
        assert message in try_create(cluster, {"way": way})[1]
    lift_faults()
    assert all(fault["hits"] for fault in faults)
    assert [try_create(cluster, {"way": way})[1] for way in messages] == [None] * 4


def test_a_seeded_share_and_the_admission_probe(cluster, ns):
    assert admitted_within(30, ns)
    inject_webhook_latency(ns, outcome="deny", share="50%", seed=7, resources="configmaps")
    inject_webhook_latency(ns, 1, label_selector="app=web")
    assert 10 < sum(try_create(cluster)[1] is not None for _ in range(40)) < 30
    assert not admitted_within("900ms", ns, "app=web")
    assert said()["measured"] >= 1
    assert cluster.list(kube.PODS) == []


@pytest.fixture
def install(cluster, ns):
    """Registers the owner's fail-closed webhook, and gives its path."""

    def register(client_config):
        hook = {"name": "mutate.example.test", "clientConfig": client_config | {"caBundle": bundle(AUTHORITY)}}
        hook |= {
            "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"], "operations": ["CREATE"]}]
        }
        hook |= {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": ns}}}
        hook |= {"sideEffects": "None", "admissionReviewVersions": ["v1"], "failurePolicy": "Fail"}
        cluster.api.create(kube.MUTATING, {"metadata": {"name": ns}, "webhooks": [hook]}, fieldManager="owner")
        eventually(lambda: try_create(cluster)[1], {"mutated-at": "/mutate"})
        return kube.MUTATING.at(name=ns)

    yield register
    lift_faults()
    cluster.api.delete(kube.MUTATING.at(name=ns))


@pytest.fixture
def by_url(cluster, install):
    def answer(request):
        return 200, {"Content-Type": "application/json"}, mutating_webhook.mutate(request.body, request.path)

    with http_server(answer, AUTHORITY.issue(ADDRESS), cluster.sandbox.control_machine.socket(), ADDRESS) as address:
        yield install({"url": f"https://{address}/mutate"})


@pytest.fixture
def by_service(cluster, ns, install):
    files = {"main.py": Path(mutating_webhook.__file__).read_text(), "tls.pem": AUTHORITY.issue(f"hook.{ns}.svc").pem}
    cluster.create(kube.CONFIG_MAPS, "hook", data=files)
    container = {"image": "mitmproxy/mitmproxy:12.3.1", "command": ["python3", "/hook/main.py", "/hook/tls.pem"]}
    container["volumeMounts"] = [{"name": "hook", "mountPath": "/hook"}]
    cluster.pod("hook", container=container, volumes=[{"name": "hook", "configMap": {"name": "hook"}}])
    cluster.create(
        kube.SERVICES, "hook", spec={"selector": {"app": "hook"}, "ports": [{"port": 443, "targetPort": 8443}]}
    )
    return install({"service": {"namespace": ns, "name": "hook", "path": "/mutate"}})


@pytest.mark.parametrize(
    ("outcome", "message"),
    [
        ("down", "no endpoints available for service"),
        ("error", "injected by chaoskube-faults"),
        ("expired-certificate", "certificate has expired"),
    ],
)
def test_a_webhook_that_fails_closed_is_out_of_order_without_being_edited(cluster, ns, by_url, outcome, message):
    before = cluster.api.get(by_url)
    fault = fail_existing_webhook(ns, outcome)
    error = try_create(cluster)[1]
    assert ('failed calling webhook "mutate.example.test"' in error, message in error) == (True, True), error
    assert try_create(cluster, ns="default")[1] is None
    lift_faults()
    assert (fault["hits"], cluster.api.get(by_url)) == (1, before)
    eventually(lambda: try_create(cluster)[1], {"mutated-at": "/mutate"})


def test_a_webhook_that_fails_open_is_skipped_only_where_it_was_asked_for(cluster, ns, by_url):
    other = cluster.namespace(f"{ns}-other")
    both = {"matchExpressions": [{"key": "kubernetes.io/metadata.name", "operator": "In", "values": [ns, other.ns]}]}
    webhook = cluster.api.get(by_url)["webhooks"][0] | {"failurePolicy": "Ignore", "namespaceSelector": both}
    before = cluster.api.patch(by_url, {"webhooks": [webhook]}, fieldManager="owner")
    fault = fail_existing_webhook("mutate.example.test", ns=ns)
    assert (try_create(cluster)[1], try_create(other)[1]) == (None, {"mutated-at": "/mutate"})
    lift_faults()
    assert (fault["hits"], essence(cluster.api.get(by_url))) == (1, essence(before))
    cluster.api.delete(kube.NAMESPACES.at(name=other.ns))


def essence(configuration):
    return configuration["webhooks"], configuration["metadata"]["managedFields"]


@pytest.mark.parametrize("way", ["by_url", "by_service"])
def test_a_real_webhook_is_late_still_answers_and_is_restored_exactly(cluster, ns, way, request):
    before = cluster.api.get(path := request.getfixturevalue(way))
    fault = delay_existing_webhook(ns, "1s")
    taken, annotations = try_create(cluster)
    assert taken >= 1
    assert annotations == {"mutated-at": "/mutate"}
    with pytest.raises(ActivityFailed, match="already acts on the same target"):
        delay_existing_webhook("mutate.example.test", "2s")
    lift_faults()
    assert fault["hits"] == 1
    assert essence(cluster.api.get(path)) == essence(before)


def test_the_owners_rewrite_is_kept_and_reported(cluster, ns, by_url):
    before = cluster.api.get(by_url)["webhooks"][0]["clientConfig"]
    fault = delay_existing_webhook(ns, 1, ns=ns)
    rotated = base64.b64encode((AUTHORITY.certificate_pem * 2).encode()).decode()
    patch = [{"op": "replace", "path": "/webhooks/0/clientConfig/caBundle", "value": rotated}]
    cluster.api.patch(by_url, patch, kube.JSON_PATCH, fieldManager="injector")
    eventually(cluster.ours, [])
    lift_faults()
    assert cluster.api.get(by_url)["webhooks"][0]["clientConfig"] == before | {"caBundle": rotated}
    assert fault["ended_early"]
    assert "changed the caBundle of the webhook mutate.example.test" in fault["notes"][-1]


def test_a_webhook_whose_authority_does_not_match_is_never_redirected(cluster, ns, by_url):
    patch = [
        {"op": "replace", "path": "/webhooks/0/clientConfig/caBundle", "value": bundle(Credentials.authority("x"))}
    ]
    before = cluster.api.patch(by_url, patch, kube.JSON_PATCH, fieldManager="owner")
    with pytest.raises(ActivityFailed, match="cannot reach and verify"):
        delay_existing_webhook(ns, 1)
    assert cluster.api.get(by_url) == before


def test_a_redirected_webhook_returns_when_its_proxy_is_deleted_by_force(cluster, ns, by_url):
    before = cluster.api.get(by_url)
    fault = delay_existing_webhook(ns, 1)
    cluster.api.delete(kube.PODS.at(PROXIES), gracePeriodSeconds=0)
    eventually(lambda: essence(cluster.api.get(by_url)), essence(before), 30)
    eventually(lambda: try_create(cluster)[1], {"mutated-at": "/mutate"})
    assert fault["ended_early"]
