"""Blobs that the rules do not select, which the registry addon downloads without mitmproxy."""

import http.client
import json
import queue
import random
import socket
import ssl
from contextlib import ExitStack, closing, contextmanager, suppress

import pytest
import urllib3

from chaoskube_faults._kube.certificates import Credentials
from chaoskube_faults._sandbox.isolation.sockets import serving
from support.mitmdump import registry_proxy
from support.servers import http_server, ranged

pytestmark = pytest.mark.tools

BLOB = random.Random(0).randbytes(3 << 20)
AUTHORITY = Credentials.authority("private")
PATH = "/v2/app/blobs/sha256:1"
ANOTHER = {"bandwidth": "100MB/s", "repositories": ["another"]}
SIZED = b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (len(BLOB), BLOB)
CHUNKED = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n%x\r\n%b\r\n0\r\n\r\n" % (len(BLOB), BLOB)


@contextmanager
def tcp_server(handle):
    def guarded(connection):
        with connection, suppress(OSError):
            handle(connection)

    with serving(listener := socket.socket(), ("127.0.0.1", 0), guarded):
        yield f"127.0.0.1:{listener.getsockname()[1]}"


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """One proxy, whose registry answers each request by calling the next function in `script` with its connection."""
    script = queue.SimpleQueue()

    def handle(connection):
        while connection.recv(4096):
            script.get_nowait()(connection)

    folder = tmp_path_factory.mktemp("proxy")
    with tcp_server(handle) as address, registry_proxy(f"http://{address}", ANOTHER, folder) as proxy:
        yield proxy, script


@pytest.fixture
def ask(shared):
    """Sends requests over one connection, which the registry answers in the given ways."""
    proxy, script = shared

    def send(*answers, path=PATH):
        for answer in answers:
            script.put(answer)
        client.request("GET", path)
        return client.getresponse()

    with closing(http.client.HTTPConnection("127.0.0.1", proxy.port, timeout=60)) as client:
        yield send
    assert script.empty()


def saying(text, *, then_close=False):
    def answer(connection):
        connection.sendall(text)
        if then_close:
            connection.shutdown(socket.SHUT_RDWR)

    return answer


@pytest.mark.parametrize(
    ("text", "status", "body"),
    [
        (SIZED, 200, BLOB),
        (CHUNKED, 200, BLOB),
        (b"HTTP/1.1 103 Early Hints\r\n\r\n" + SIZED, 200, BLOB),
        (b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n", 200, b""),
        (b"HTTP/1.1 404 Not Found\r\nContent-Length: 4\r\n\r\ngone", 404, b"gone"),
        (b"HTTP/1.1 304 Not Modified\r\nContent-Length: 4\r\n\r\n", 304, b""),
    ],
    ids=["sized", "chunked", "hints", "empty", "missing", "no body"],
)
def test_each_answer_arrives_whole_and_both_connections_serve_on(ask, text, status, body):
    connections = []

    def noting(said):
        return lambda connection: connections.append(connection) or connection.sendall(said)

    for _ in range(2):
        response = ask(noting(text))
        assert (response.status, response.read() == body) == (status, True)
        assert ask(noting(SIZED), path="/v2/another/blobs/sha256:1").read() == BLOB
    ours, mitmproxys = connections[:2]
    assert (ours is mitmproxys, connections[2:]) == (False, [ours, mitmproxys])


def test_a_body_that_ends_with_its_connection_arrives_whole(ask):
    assert ask(saying(b"HTTP/1.0 200 OK\r\n\r\n" + BLOB, then_close=True)).read() == BLOB


@pytest.mark.parametrize("text", [SIZED, CHUNKED], ids=["sized", "chunked"])
def test_a_body_that_breaks_off_does_so_for_the_client(ask, text):
    with pytest.raises(http.client.IncompleteRead):
        ask(saying(text[:-1000], then_close=True)).read()


def test_a_request_that_gets_no_answer_is_sent_again(ask):
    assert ask(saying(b"", then_close=True), saying(SIZED)).read() == BLOB


def test_a_kept_connection_that_the_registry_has_closed_costs_no_request(ask):
    assert ask(saying(SIZED, then_close=True)).read() == BLOB
    assert ask(saying(SIZED)).read() == BLOB


@pytest.mark.parametrize("sent", [b"", SIZED[:1000]], ids=["before the head", "in the body"])
def test_a_client_that_gives_up_ends_the_download(shared, sent):
    (proxy, script), news = shared, queue.SimpleQueue()

    def stalling(connection):
        connection.sendall(sent)
        news.put("asked")
        news.put(connection.recv(1))

    script.put(stalling)
    with socket.create_connection(("127.0.0.1", proxy.port), 60) as client:
        client.sendall(f"GET {PATH} HTTP/1.1\r\nHost: proxy\r\n\r\n".encode())
        assert news.get(timeout=60) == "asked"
        assert not sent or client.recv(4096)
    assert news.get(timeout=60) == b""


def test_a_client_that_waits_holds_up_the_registry_and_loses_no_byte(ask):
    copies, held_up = 60, queue.SimpleQueue()

    def flooding(connection):
        connection.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % (copies * len(BLOB)))
        connection.settimeout(0.5)
        for _ in range(copies):
            rest = memoryview(BLOB)
            while rest:
                try:
                    rest = rest[connection.send(rest) :]
                except TimeoutError:
                    held_up.put(True)
        connection.settimeout(None)

    response = ask(flooding)
    assert held_up.get(timeout=60)
    assert all(response.read(len(BLOB)) == BLOB for _ in range(copies))


@pytest.fixture
def on_a_node(tmp_path):
    """Starts a proxy for the registry a.test, whose hosts.toml has this text. Later ones join its chain."""
    (folder := tmp_path / "a.test").mkdir()
    (folder / "ca.pem").write_text(AUTHORITY.certificate_pem)
    (folder / "client.pem").write_text(AUTHORITY.issue("node").pem)
    with ExitStack() as stack:

        def start(rules, hosts=None):
            if hosts:
                (folder / "hosts.toml").write_text(hosts)
            rules = rules | {"registry": "a.test", "config_path": str(tmp_path)}
            return stack.enter_context(registry_proxy("http://127.0.0.1:1", rules, tmp_path))

        yield start


def get(port, path=PATH, **options):
    url = path if "://" in path else f"http://127.0.0.1:{port}{path}"
    return urllib3.PoolManager(retries=False, timeout=60).request("GET", url, **options)


def test_a_login_and_a_link_to_a_cdn_stay_behind_the_proxy(on_a_node):
    def registry(request):
        if request.headers["Authorization"] != "Bearer a-token":
            return 401, {"WWW-Authenticate": f'Bearer realm="https://{cdn}/token"'}, b""
        return 307, {"Location": f"https://{cdn}/blob?signature=signed-link"}, b"see there"

    def deliver(request):
        seen.append((request.path, request.headers["Authorization"]))
        return ranged(request, BLOB)

    seen, identity, headers = [], AUTHORITY.issue("127.0.0.1"), {"Authorization": "Bearer a-token", "Range": "bytes=9-"}
    with http_server(deliver, identity) as cdn, http_server(registry, identity) as address:
        proxy = on_a_node(ANOTHER, f'server = "https://{address}"\nca = "ca.pem"')
        assert f'realm="http://127.0.0.1:{proxy.port}/' in get(proxy.port).headers["WWW-Authenticate"]
        link = get(proxy.port, headers=headers).headers["Location"]
        assert get(proxy.port, link, headers=headers).data == BLOB[9:]
    assert seen == [("/blob?signature=signed-link", None)]
    assert proxy.stop()["hits"] == 0
    assert "signed-link" not in link + proxy.log


def test_each_host_keeps_its_authority_its_client_certificate_and_its_headers(on_a_node, tmp_path):
    (identity := tmp_path / "server.pem").write_text(AUTHORITY.issue("127.0.0.1").pem)
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cadata=AUTHORITY.certificate_pem)
    tls.load_cert_chain(identity)
    tls.verify_mode, connections, requests = ssl.CERT_REQUIRED, [], []

    def handle(connection):
        connections.append(connection)
        with tls.wrap_socket(connection, server_side=True) as stream:
            requests.append(stream.recv(4096))
            stream.sendall(SIZED)

    with tcp_server(handle) as address:
        misnamed = address.replace("127.0.0.1", "localhost")
        proxy = on_a_node(
            ANOTHER,
            f"""
            [host."https://{address}/trusted"]
            ca = "ca.pem"
            client = "client.pem"
            header = {{X-Team = "shop"}}
            [host."https://{address}/unchecked"]
            skip_verify = true
            client = "client.pem"
            [host."https://{address}/unknown"]
            client = "client.pem"
            [host."https://{misnamed}"]
            ca = "ca.pem"
            client = "client.pem"
            """,
        )
        trusted, unchecked, *refused, _ = json.loads(proxy.log.splitlines()[-1])["totals"]["ports"]
        assert [get(port).data == BLOB for port in (trusted, unchecked)] == [True, True]
        assert len(connections) == 2  # mitmproxy did not have to step in
        assert [get(port).status for port in refused] == [502, 502]
    assert [request.split()[1].decode() for request in requests] == [f"/trusted{PATH}", f"/unchecked{PATH}"]
    assert b"X-Team: shop" in requests[0]


def test_an_older_fault_still_hits_what_a_newer_one_does_not_select(on_a_node):
    with http_server(lambda request: ranged(request, BLOB)) as address:
        older = on_a_node({"failure": "reset", "repositories": ["app"], "times": 1}, f'server = "http://{address}"')
        newer = on_a_node(ANOTHER)
        with pytest.raises(urllib3.exceptions.ProtocolError, match="reset by peer"):
            get(newer.port)
        assert [get(newer.port, f"/v2/{name}/blobs/sha256:1").data for name in ("app", "another", "c")] == [BLOB] * 3
    assert (older.stop()["hits"], newer.stop()["spent"][0]["bytes"]) == (1, len(BLOB))
