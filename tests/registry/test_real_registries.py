"""Registries and nodes as they really are, with the real containerd as the client."""

import base64
import io
import json
import re
from contextlib import contextmanager

import pytest
from chaoslib.exceptions import ActivityFailed

from chaoskube_faults._kube import kube
from chaoskube_faults._kube.certificates import Credentials
from chaoskube_faults._sandbox.cluster.control_plane import ADDRESS
from chaoskube_faults._sandbox.images.building import OCI, build_image, busybox_layer
from chaoskube_faults.actions import lift_faults, wait_for_hits
from chaoskube_faults.registry.actions import fail_registry, throttle_registry
from chaoskube_faults.registry.probes import pull_failure_cause
from support.cluster import REGISTRY, on
from support.layouts import start_containerd, stop_program
from support.servers import http_server, ranged

CERTS = "/etc/containerd/certs.d"
LOGIN = base64.b64encode(b"user:open-sesame").decode()
AUTHORITY = Credentials.authority("private")


@contextmanager
def configured(cluster, registry, hosts):
    machine = cluster.sandbox.nodes[0].machine
    machine.write(f"{CERTS}/{registry}/hosts.toml", hosts)
    machine.write(f"{CERTS}/{registry}/ca.pem", AUTHORITY.certificate_pem)
    before = cluster.node_files()
    try:
        yield
        lift_faults()
        assert cluster.node_files() == before
    finally:
        machine.script(f"rm -r '{CERTS}/{registry}'")


@pytest.fixture
def hosted(cluster, tmp_path):
    """A registry like the hosted ones: TLS, a port, Basic auth, and blobs behind signed links to another host."""
    digest = build_image(tmp_path, ["sleep", "86400"], [busybox_layer(cluster.sandbox.programs, cluster.ns)])
    requests = {"registry": [], "cdn": []}

    def deliver(request):
        requests["cdn"].append(request)
        return ranged(request, (tmp_path / request.path[1:].partition("?")[0]).read_bytes())

    def answer(request):
        requests["registry"].append(request)
        path = request.path.partition("?")[0]
        if request.headers["Authorization"] != f"Basic {LOGIN}":
            return 401, {"WWW-Authenticate": 'Basic realm="hosted"'}, b""
        if "/app/manifests/" in path:
            headers = {"Content-Type": f"{OCI}.manifest.v1+json", "Docker-Content-Digest": digest}
            return 200, headers, (tmp_path / digest).read_bytes()
        if "/app/blobs/" in path:
            return 307, {"Location": f"https://{cdn}/{path.rpartition('/')[2]}?signature=signed-link"}, b""
        return 404, {}, b""

    hub, identity = cluster.sandbox.control_machine, AUTHORITY.issue(ADDRESS, "auth.sandbox.test")
    with (
        http_server(deliver, identity, hub.socket(), ADDRESS) as cdn_address,
        http_server(answer, identity, hub.socket(), ADDRESS) as address,
    ):
        cdn = cdn_address.replace(ADDRESS, "auth.sandbox.test")
        yield address, requests


def pull_with_login(cluster, registry):
    logins = json.dumps({"auths": {registry: {"auth": LOGIN}}})
    cluster.create(
        kube.SECRETS, "login", type="kubernetes.io/dockerconfigjson", stringData={".dockerconfigjson": logins}
    )
    secrets = [{"name": "login"}]
    cluster.pod("web", f"{registry}/app:1", node=1, imagePullSecrets=secrets, terminationGracePeriodSeconds=1)


def test_redirected_blobs_count_and_resume_and_credentials_stay_behind(cluster, hosted):
    registry, requests = hosted
    with configured(cluster, registry, 'ca = "ca.pem"\r\n[host]\r\n# kept as it is, é\r\n'):
        throttle = throttle_registry(registry, "2MB/s", node_selector=on(1))
        broken = fail_registry(registry, "truncate", node_selector=on(1), after_bytes="100KiB", times=1)
        pull_with_login(cluster, registry)
        cluster.ready()
        logs = cluster.kubectl("logs", "-n", "proxies", "-l", "chaoskube-faults/proxy", "--tail=-1")
    assert (throttle["hits"], broken["hits"]) == (2, 1)
    assert {request.headers["Range"] for request in requests["cdn"]} == {None, "bytes=102400-"}
    assert not any(request.headers["Authorization"] for request in requests["cdn"])
    assert "signed-link" not in logs
    assert LOGIN not in logs


def test_a_mirror_with_a_path_override_is_used_and_no_fallback_hides_a_failure(cluster, ns, hosted):
    mirror, requests = hosted
    hosts = f"""
        server = "https://{REGISTRY}"
        ca = "../_default/ca.crt"
        [host."https://{mirror}/cache/v2/hub"]
        ca = "ca.pem"
        override_path = true
        capabilities = ["pull", "resolve"]
        header = {{Authorization = "Basic {LOGIN}"}}
    """
    with configured(cluster, "mirrored.test", hosts):
        fault = fail_registry("mirrored.test", "server-error", repositories="web", node_selector=on(1), status=502)
        cluster.pod("broken", "mirrored.test/web:1", node=1)  # which the fallback has
        cluster.pod("web", "mirrored.test/app:1", node=1, terminationGracePeriodSeconds=1)
        assert pull_failure_cause(ns, "app=broken", 60) == "server"
        cluster.ready()
    assert fault["hits"] >= 2
    assert "/cache/v2/hub/app/manifests/1?ns=mirrored.test" in [request.path for request in requests["registry"]]


def test_a_redirect_to_a_registry_with_a_login_of_its_own_works_selected_or_not(cluster, ns, tmp_path):
    """Each has its own token service, and takes no other token."""
    (blobs := tmp_path / "blobs").mkdir()
    layers = {name: busybox_layer(cluster.sandbox.programs, ns + name) for name in ("chosen", "other")}
    digests = {name: build_image(blobs, ["sleep", "86400"], [layer]) for name, layer in layers.items()}
    tokens_seen = {"front": set(), "back": set()}

    def guarded(name, serve):
        def answer(request):
            tokens_seen[name].add(token := request.headers["Authorization"])
            if request.path.startswith("/token"):
                return 200, {}, json.dumps({"token": name}).encode()
            if token != f"Bearer {name}":
                return 401, {"WWW-Authenticate": f'Bearer realm="https://{request.headers["Host"]}/token"'}, b""
            return serve(request.path.partition("?")[0])

        return http_server(
            answer, AUTHORITY.issue(ADDRESS, "auth.sandbox.test"), cluster.sandbox.control_machine.socket(), ADDRESS
        )

    def content(path):
        _, _, repository, *_, reference = path.split("/")
        digest = digests.get(repository) if reference == "1" else reference
        if not (blobs / digest).exists():
            return 404, {}, b""
        headers = {"Content-Type": f"{OCI}.manifest.v1+json", "Docker-Content-Digest": digest}
        return 200, headers, (blobs / digest).read_bytes()

    def redirect(path):
        return 307, {"Location": f"https://{back.replace(ADDRESS, 'auth.sandbox.test')}{path}"}, b""

    with (
        guarded("back", content) as back,
        guarded("front", redirect) as front,
        configured(cluster, front, 'ca = "ca.pem"\n[host]\n'),
    ):
        fault = throttle_registry(front, "20MB/s", repositories="chosen", node_selector=on(1))
        for name in layers:
            cluster.pod(name, f"{front}/{name}:1", node=1, terminationGracePeriodSeconds=1)
        for name in layers:
            cluster.ready(name)
    assert fault["hits"] == 1
    assert tokens_seen == {name: {None, f"Bearer {name}"} for name in tokens_seen}


def test_an_upstream_that_cannot_be_verified_fails_early(cluster, hosted):
    unverified = pytest.raises(ActivityFailed, match=r"cannot reach .*[Cc]ertificate verify failed")
    with configured(cluster, hosted[0], "[host]\n"), unverified:
        throttle_registry(hosted[0], "1MB/s", node_selector=on(1))
    assert not hosted[1]["registry"]


def test_short_names_indexes_digests_and_tainted_nodes_with_the_proxy_image_from_the_same_registry(
    cluster, ns, tmp_path
):
    """Docker Hub has no folder on the nodes, so it goes through `_default`."""
    digest = cluster.publish(tmp_path, f"library/{ns}")
    size = (tmp_path / f"library-{ns}" / digest).stat().st_size
    entry = {"mediaType": f"{OCI}.manifest.v1+json", "digest": digest, "size": size}
    platforms = [entry | {"platform": {"os": "linux", "architecture": name}} for name in ("amd64", "arm64")]
    index = {"schemaVersion": 2, "mediaType": f"{OCI}.index.v1+json", "manifests": platforms}
    stored = cluster.sandbox.registry.add_blob(io.BytesIO(json.dumps(index).encode()))["digest"]
    cluster.sandbox.registry.add_manifest(f"library/{ns}", stored, index, None)
    cluster.kubectl("taint", "node", "node-1", "dedicated=x:NoExecute")
    try:
        fail_registry("docker.io", "not-found", repositories="mitmproxy/*, gone", node_selector=on(1))
        fault = throttle_registry("https://index.docker.io/", "10MB/s", repositories=ns, node_selector=on(1))
        tolerant = {"node": 1, "tolerations": [{"operator": "Exists"}]}
        cluster.pod("web", container={"image": f"{ns}@{stored}"}, **tolerant)
        always = {"image": "mitmproxy/mitmproxy:12.3.1", "imagePullPolicy": "Always", "command": ["true"]}
        cluster.pod("proxy", container=always, restartPolicy="Never", **tolerant)
        wait_for_hits()
        cluster.ready()
        assert cluster.event("Pulled", "proxy")
    finally:
        cluster.kubectl("taint", "node", "node-1", "dedicated-")
    assert fault["hits"] == 1


def restart_containerd(cluster, old, new):
    stop_program(node := cluster.sandbox.nodes[0], "containerd")
    cluster.on_node(1, f"busybox sed -i 's,{old}\",{new}\",' /etc/containerd/config.toml")
    start_containerd(node)


def test_a_node_that_does_not_read_the_folder_that_was_set_is_left_out_and_restored_at_once(cluster, ns, tmp_path):
    cluster.publish(tmp_path, ns)
    cluster.on_node(1, f"cp -r {CERTS} /etc/node/certs.d")
    restart_containerd(cluster, CERTS, "/etc/node/certs.d")
    before, wrong = cluster.node_files(), {"chaoskube_containerd_config_path": CERTS}
    try:
        fault = throttle_registry(REGISTRY, "10MB/s", configuration=wrong)
        assert re.match(r"The fault leaves out node-1. .* does not read /etc/containerd/certs.d. If", fault["notes"][0])
        assert [now == then for now, then in zip(cluster.node_files(), before, strict=True)] == [True, False]
        cluster.pod("other", f"{ns}:1", node=2)
        assert wait_for_hits() == {"hits": 1}
        assert not fault["ended"]
        lift_faults()

        found = throttle_registry(REGISTRY, "10MB/s")
        cluster.pod("web", f"{ns}:1", node=1)
        wait_for_hits()
        assert (found["notes"], found["hits"]) == ([], 1)
        lift_faults()
    finally:
        restart_containerd(cluster, "/etc/node/certs.d", CERTS)


def test_a_node_without_containerd_is_refused(cluster):
    status = {
        "conditions": [{"type": "Ready", "status": "True"}],
        "nodeInfo": {"containerRuntimeVersion": "cri-o://1.34"},
    }
    cluster.api.create(kube.NODES, {"metadata": {"name": "crio"}, "spec": {"unschedulable": True}, "status": status})
    try:
        with pytest.raises(ActivityFailed, match=r"node/crio runs cri-o.*Set node_selector"):
            throttle_registry(REGISTRY, "1MB/s")
    finally:
        cluster.api.delete(kube.NODES.at(name="crio"))
