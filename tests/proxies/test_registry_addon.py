"""The registry addon under a plain `mitmdump -s`, between a real client and real servers."""

import json
import random
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
import urllib3

from chaoskube_faults._kube.certificates import Credentials
from support.mitmdump import launch, registry_proxy
from support.servers import http_server, ranged

pytestmark = pytest.mark.tools

BLOB = random.Random(0).randbytes(256 << 10)
AUTHORITY = Credentials.authority("private")
PATH = "/v2/app/blobs/sha256:1"


def serve_blob(request):
    return ranged(request, BLOB)


@pytest.fixture
def behind(tmp_path):
    """Starts a registry and a proxy for it."""
    with ExitStack() as stack:

        def start(rules, *options, answer=serve_blob, identity=None):
            address = stack.enter_context(http_server(answer, identity))
            upstream = f"{'https' if identity else 'http'}://{address}"
            return stack.enter_context(registry_proxy(upstream, rules, tmp_path, *options))

        yield start


def get(proxy, path=PATH, method="GET", **options):
    url = path if "://" in path else f"http://127.0.0.1:{proxy.port}{path}"
    return urllib3.PoolManager(retries=False, timeout=60).request(method, url, **options)


def test_flows_share_one_budget_and_other_repositories_pass(behind):
    proxy = behind({"bandwidth": "512KiB/s", "repositories": "app"})
    began = time.monotonic()
    with ThreadPoolExecutor() as pool:
        bodies = list(pool.map(lambda path: get(proxy, path).data, [PATH] * 4 + ["/v2/other/blobs/sha256:1"]))
    assert time.monotonic() - began >= 1.9
    assert bodies == [BLOB] * 5
    totals = proxy.stop()
    assert (totals["hits"], totals["spent"][0]["bytes"]) == (4, 4 * len(BLOB))


def test_a_client_that_tries_tls_first_is_sent_back_to_plain_http(behind):
    proxy = behind({"bandwidth": "10MB/s"})
    insecure = urllib3.PoolManager(retries=False, cert_reqs="CERT_NONE")
    with pytest.raises(urllib3.exceptions.SSLError, match=r"WRONG_VERSION_NUMBER|record layer failure"):
        insecure.request("GET", f"https://127.0.0.1:{proxy.port}{PATH}")
    assert get(proxy).data == BLOB


def test_a_transfer_outlasts_mitmproxys_idle_timeout(behind):
    def pausing(_):
        def chunks():
            yield BLOB
            threading.Event().wait(2.5)
            yield BLOB

        return 200, {}, (2 * len(BLOB), chunks())

    assert get(behind({"bandwidth": "1MB/s"}, "tcp_timeout=1", answer=pausing)).data == BLOB * 2


@pytest.mark.parametrize(
    ("rules", "status", "code"),
    [
        ({"failure": "not-found", "requests": "blob"}, 404, "BLOB_UNKNOWN"),
        ({"failure": "server-error", "status": 502}, 502, "UNAVAILABLE"),
        ({"failure": "unauthorized"}, 401, "UNAUTHORIZED"),
    ],
)
def test_refusals_have_the_oci_error_body(behind, rules, status, code):
    response = get(behind(rules), headers={"Authorization": "Basic dTpw"})
    assert (response.status, response.json()["errors"][0]["code"]) == (status, code)


def test_a_rate_limit_begins_after_whole_pulls(behind):
    proxy = behind({"failure": "rate-limited", "after_pulls": 2, "retry_after": 7})
    pull = [("/v2/app/manifests/1", "HEAD"), ("/v2/app/manifests/sha256:1", "GET"), (PATH, "GET")]
    assert [get(proxy, *request).status for request in pull * 3] == [200] * 6 + [429, 429, 200]
    refusal = get(proxy, "/v2/app/manifests/1")
    assert (refusal.headers["Retry-After"], refusal.json()["errors"][0]["code"]) == ("7", "TOOMANYREQUESTS")


def test_a_share_repeats_with_its_seed(behind):
    proxies = [behind({"failure": "server-error", "share": 0.5, "seed": seed}) for seed in (1, 1, 2)]
    first, again, other = ([get(proxy, method="HEAD").status for _ in range(30)] for proxy in proxies)
    assert first == again != other
    assert 8 < first.count(503) < 22


@pytest.mark.parametrize(("failure", "error"), [("truncate", "IncompleteRead"), ("reset", "reset by peer")])
def test_a_blob_breaks_at_the_same_byte_when_it_is_resumed(behind, failure, error):
    proxy = behind({"failure": failure, "after_bytes": 5000})
    for start in (0, 3000):
        with pytest.raises(urllib3.exceptions.ProtocolError, match=error) as broken:
            get(proxy, headers={"Range": f"bytes={start}-"})
        assert failure == "reset" or f"({5000 - start} bytes read" in str(broken.value)


def test_rules_take_units_as_the_actions_do(behind):
    body = get(behind({"failure": "corrupt", "after_bytes": "64KiB", "share": "100%", "times": "1"})).data
    assert [at for at, (a, b) in enumerate(zip(body, BLOB, strict=True)) if a != b] == [65_536]
    limited = get(behind({"failure": "rate-limited", "retry_after": "2m"}), "/v2/app/manifests/1")
    assert limited.headers["Retry-After"] == "120"


def test_corruption_changes_one_byte(behind):
    body = get(behind({"failure": "corrupt", "after_bytes": 70_000})).data
    assert [at for at, (a, b) in enumerate(zip(body, BLOB, strict=True)) if a != b] == [70_000]


def test_the_token_realm_and_the_cdn_stay_behind_the_proxy_and_out_of_its_log(behind, tmp_path):
    seen = []

    def elsewhere(request):
        seen.append((request.path, request.headers["Authorization"]))
        return 200, {}, BLOB if request.path.startswith("/cdn") else b'{"token": "a-token"}'

    def registry(request):
        if request.headers["Authorization"] != "Bearer a-token":
            return 401, {"WWW-Authenticate": f'Bearer realm="https://{other}/token?a=1",service="s"'}, b""
        return 307, {"Location": f"https://{other}/cdn?signature=signed-link"}, b""

    (tmp_path / "ca.pem").write_text(AUTHORITY.certificate_pem)
    with http_server(elsewhere, identity := AUTHORITY.issue("127.0.0.1")) as other:
        trusting = f"ssl_verify_upstream_trusted_ca={tmp_path}/ca.pem"
        proxy = behind({"bandwidth": "10MB/s"}, trusting, answer=registry, identity=identity)
        realm = get(proxy).headers["WWW-Authenticate"].split('"')[1]
        token = get(proxy, f"{realm}?scope=repository:app:pull", headers={"Authorization": "Basic bG9naW4="}).json()
        bearer = {"Authorization": f"Bearer {token['token']}"}
        assert get(proxy, get(proxy, headers=bearer).headers["Location"], headers=bearer).data == BLOB
    assert realm.startswith(f"http://127.0.0.1:{proxy.port}/")
    assert seen == [("/token?a=1&scope=repository:app:pull", "Basic bG9naW4="), ("/cdn?signature=signed-link", None)]
    assert proxy.stop()["spent"][0]["bytes"] == len(BLOB)
    assert not any(secret in proxy.log for secret in ("a-token", "bG9naW4", "signed-link"))


def test_it_forwards_to_no_host_that_the_client_names_and_listens_only_on_loopback(behind):
    reached = []
    with http_server(lambda request: reached.append(request) or (200, {}, b"")) as other:
        proxy = behind({"bandwidth": "10MB/s"})
        assert get(proxy, headers={"Host": other}).data == BLOB
        for path in (f"{PATH}?chaoskube-hop=http://{other}/", f"/chaoskube-faults/token/http://{other}/", "/admin"):
            assert get(proxy, f"http://127.0.0.1:{proxy.port}{path}").status == 404
        urllib3.ProxyManager(f"http://127.0.0.1:{proxy.port}").request("GET", f"http://{other}{PATH}")
    assert reached == []
    with socket.socket() as probe:
        assert probe.connect_ex(("127.0.0.2", proxy.port)) != 0


def test_an_upstream_with_an_unknown_authority_gets_no_request(behind):
    reached = []
    proxy = behind({"bandwidth": "1MB/s"}, answer=reached.append, identity=AUTHORITY.issue("127.0.0.1"))
    assert (get(proxy).status, reached) == (502, [])


@pytest.mark.parametrize(
    ("rules", "cause"),
    [
        ({"bandwidth": "512"}, "with its unit"),
        ({"failure": "stalls"}, "is not one of"),
        ({"failure": "stall", "share": 50}, "with its sign"),
        ({"failure": "stall", "times": "often"}, "times='often'"),
        ({"failure": "stall", "after_byte": 1}, "after_byte is not one of"),
    ],
)
def test_bad_rules_stop_mitmdump_and_are_quoted(tmp_path, rules, cause):
    process = launch("registry", "http://127.0.0.1:1@127.0.0.1:0", rules, tmp_path, "fault_port=0")
    output = process.communicate(timeout=60)[0]
    assert process.returncode
    assert json.dumps(rules) in output
    assert cause in output


@pytest.fixture
def on_a_node(tmp_path):
    """Starts a proxy for the registry a.test, whose hosts.toml has this text."""
    with ExitStack() as stack:

        def start(hosts, **rules):
            (tmp_path / "a.test").mkdir()
            (tmp_path / "a.test/hosts.toml").write_text(hosts)
            rules |= {"registry": "a.test", "config_path": str(tmp_path)}
            return stack.enter_context(registry_proxy("http://127.0.0.1:1", rules, tmp_path))

        yield start


def test_repositories_are_selected_by_their_names_from_before_a_rewrite(on_a_node):
    with http_server(serve_blob) as address:
        hosts = f'server = "http://{address}"\nrewrite = {{"(.*)" = "hub/$1"}}'
        proxy = on_a_node(hosts, failure="not-found", repositories=["team/*"])
        assert [get(proxy, f"/v2/hub/{name}/manifests/1").status for name in ("team/app", "app")] == [404, 200]
    assert [hit["name"] for hit in proxy.stop()["hit_on"]] == ["team/app"]


def test_a_host_that_does_not_answer_is_given_up_after_its_dial_timeout(on_a_node):
    with socket.create_server(("127.0.0.1", 0), backlog=0) as deaf, socket.create_connection(deaf.getsockname()):
        hosts = f'server = "http://127.0.0.1:{deaf.getsockname()[1]}"\ndial_timeout = "200ms"'
        proxy = on_a_node(hosts, bandwidth="1MB/s")
        assert get(proxy).status == 502
    assert "dial_timeout" in proxy.stop()["upstream_error"]
