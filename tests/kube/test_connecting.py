"""Kubeconfigs, flags, exec plugins and authorities, against small servers that pose as API servers."""

import base64
import json
import logging
import os
import socket
import ssl
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from types import SimpleNamespace

import pytest
from click.testing import CliRunner
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec

from chaoskube_faults._cli import main
from chaoskube_faults._inputs import Refused
from chaoskube_faults._kube import ApiError
from chaoskube_faults._kube.certificates import Credentials
from chaoskube_faults._kube.client.choosing import choosing
from chaoskube_faults._kube.client.connect import connect
from support.cluster import eventually
from support.servers import http_server

pytestmark = pytest.mark.tools

AUTHORITY = Credentials.authority("test")
PLUGIN = """
import datetime, json, os, pathlib, sys
with open(os.environ["RUNS"], "a") as runs:
    runs.write("x")
status = {"token": f"plugins-secret-{os.path.getsize(runs.name)}"}
print("plugins-secret-prompt", file=sys.stderr)
if sys.argv[1] in ("fail", "garble"):
    print(status)
    sys.exit(sys.argv[1] == "fail")
if sys.argv[1] != "never":
    expiry = datetime.datetime.now(datetime.UTC) + datetime.timedelta(seconds=float(sys.argv[1]))
    status["expirationTimestamp"] = expiry.isoformat()
print(json.dumps({"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": status}))
"""


@pytest.fixture
def serve():
    def start(identity=None):
        server = SimpleNamespace(tokens=[], refuses=lambda token: False)

        def answer(request):
            server.tokens.append(token := request.headers.get("Authorization", "").removeprefix("Bearer "))
            content = {"gitVersion": "v1.34.0", "items": [], "metadata": {"resourceVersion": "1"}}
            return 401 if server.refuses(token) else 200, {}, json.dumps(content).encode()

        server.address = "https://" + stack.enter_context(http_server(answer, identity or AUTHORITY.issue("127.0.0.1")))
        return server

    with ExitStack() as stack:
        yield start


def written(folder, name, address, user=None, current=True, authority=AUTHORITY):
    folder.mkdir(exist_ok=True)
    (folder / "ca.crt").write_text(authority.certificate_pem)
    content = {
        "clusters": [{"name": name, "cluster": {"server": address, "certificate-authority": "ca.crt"}}],
        "users": [{"name": name, "user": user or {"token": f"token-of-{folder.name}"}}],
        "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
        "current-context": name if current else "",
    }
    (folder / "config").write_text(json.dumps(content))
    return str(folder / "config")


def invoke(*arguments, expect=0):
    result = CliRunner().invoke(main, list(map(str, arguments)))
    assert result.exit_code == expect, result.output
    return " ".join(result.output.split())


def their_probe(secrets=None):
    from chaosk8s.node.probes import get_nodes

    return get_nodes(secrets=secrets)


def test_a_list_is_merged_as_kubectl_does(serve, tmp_path, monkeypatch):
    first, shadowed, last = serve(), serve(), serve()
    (tmp_path / "empty").touch()
    files = [
        written(tmp_path / "a", "idle", last.address, current=False),
        written(tmp_path / "b", "one", first.address, {"tokenFile": "token"}),
        written(tmp_path / "c", "one", shadowed.address, authority=Credentials.authority("other")),
        written(tmp_path / "d", "two", last.address),
    ]
    (tmp_path / "b/token").write_text("from-a-file\n")
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(["", f"{tmp_path}/absent", f"{tmp_path}/empty", *files, ""]))

    assert f"one ({first.address})" in invoke("cleanup")
    (tmp_path / "b/token").write_text("rotated\n")
    their_probe()
    assert (first.tokens[0], first.tokens[-1], shadowed.tokens, last.tokens) == ("from-a-file", "rotated", [], [])
    assert connect({"KUBERNETES_CONTEXT": "two"}).address == last.address


def test_the_flags_beat_the_environment_and_secrets(serve, tmp_path, monkeypatch):
    ambient, wanted = serve(), serve()
    monkeypatch.setenv("KUBECONFIG", written(tmp_path / "a", "ambient", ambient.address))
    monkeypatch.setenv("KUBERNETES_CONTEXT", "ambient")
    file, before = written(tmp_path / "b", "wanted", wanted.address, current=False), dict(os.environ)

    assert wanted.address in invoke("status", "--kubeconfig", file, "--context", "wanted")
    assert "no context called 'ambient'" in invoke("status", "--kubeconfig", file, expect=2)
    assert os.environ == before
    monkeypatch.setenv("KUBECONFIG", os.environ["KUBECONFIG"] + os.pathsep + file)
    with choosing(None, "wanted"):
        assert connect({"KUBERNETES_CONTEXT": "ambient"}).context == "wanted"
        their_probe({"KUBERNETES_CONTEXT": "ambient"})
        assert ambient.tokens == []
        with pytest.MonkeyPatch.context() as child:  # as `audit --prove` starts one
            child.setenv("KUBECONFIG", written(tmp_path / "c", "sandbox", ambient.address))
            child.setenv("KUBERNETES_CONTEXT", "sandbox")
            assert connect().context == "sandbox"


@pytest.mark.parametrize(
    "command",
    [
        *("run slow-pull", "find-limit slow-pull --var bandwidth --from 1MB/s --to 2MB/s", "plan slow-pull"),
        *("doctor", "status", "cleanup", "init slow-pull deployment/web", "audit -A", "rbac"),
    ],
)
def test_every_command_takes_the_flags(tmp_path, command):
    file = written(tmp_path, "staging", "https://127.0.0.1:1")
    assert "did you mean staging?" in invoke(*command.split(), "--kubeconfig", file, "--context=stagin", expect=2)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("run slow-pull --sandbox --context a", "do not go with --sandbox"),
        ("run slow-pull --sandbox --kubeconfig config", "do not go with --sandbox"),
        ("audit config --context a", "not for files"),
        ("status --context=", "--context is empty"),
        ("status --context a", "needs a kubeconfig"),
        ("status --kubeconfig .", "one ordinary file"),
        ("status --kubeconfig config", "no current-context: give --context, or set KUBERNETES_CONTEXT. Known: a"),
        ("status --kubeconfig broken", "is not a kubeconfig: see line 2"),
        ("status --kubeconfig ca.crt", "is not a kubeconfig"),
    ],
)
def test_bad_choices(tmp_path, monkeypatch, command, message):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "absent"))
    written(tmp_path, "a", "https://127.0.0.1:1", current=False)
    (tmp_path / "broken").write_text("users:\n- token: open-sesame: [")
    output = invoke(*command.split(), expect=2)
    assert (message in output, "open-sesame" in output) == (True, False), output


def test_an_auth_providers_token_is_sent(serve, tmp_path, monkeypatch):
    server, token = serve(), "e30.e30.signature"
    user = {"auth-provider": {"name": "oidc", "config": {"id-token": token}}}
    monkeypatch.setenv("KUBECONFIG", written(tmp_path, "a", server.address, user, current=False) + os.pathsep)
    invoke("status", "--context", "a")
    assert set(server.tokens) == {token}


def test_a_cluster_that_is_not_there_is_reported_at_once(tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        file = written(tmp_path, "gone", f"https://127.0.0.1:{closed.getsockname()[1]}")
        invoke("status", "--kubeconfig", file, expect=2)  # for the imports
        began = time.monotonic()
        assert "no answer from the API server" in invoke("cleanup", "--kubeconfig", file, expect=2)
        assert time.monotonic() - began < 2


@pytest.fixture
def plugin(serve, tmp_path, monkeypatch):
    def configure(life):
        (program := tmp_path / "login").write_text(f"#!{sys.executable}{PLUGIN}")
        program.chmod(0o755)
        spec = {"apiVersion": "client.authentication.k8s.io/v1", "command": "./login", "args": [life]}
        spec["env"] = [{"name": "RUNS", "value": str(tmp_path / "runs")}]
        server = serve()
        server.runs = lambda: (tmp_path / "runs").stat().st_size
        monkeypatch.setenv("KUBECONFIG", written(tmp_path, "a", server.address, {"exec": spec}))
        return server

    return configure


def in_a_crowd():
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda number: connect({"KUBERNETES_N": number % 2}).get("/api"), range(24)))


@pytest.mark.parametrize("life", ["never", "60", "-60"])
def test_a_plugin_runs_once_and_again_after_a_401(plugin, life):
    server = plugin(life)
    in_a_crowd()
    their_probe()
    assert (server.runs(), set(server.tokens)) == (1, {"plugins-secret-1"})
    server.refuses = lambda token: token == "plugins-secret-1"
    in_a_crowd()
    assert server.runs() == 2

    server.refuses = lambda token: True
    for _ in range(5):
        with pytest.raises(ApiError):
            connect().get("/api")
    assert server.runs() == 3


def test_a_plugin_runs_again_when_its_token_expires(plugin):
    server, began = plugin("2"), time.monotonic()
    eventually(lambda: in_a_crowd() or server.tokens[-1] != "plugins-secret-1", True)
    assert 2 <= server.runs() <= 1 + (time.monotonic() - began) / 2


@pytest.mark.parametrize(("life", "message"), [("fail", "exit code 1"), ("garble", "no ExecCredential")])
def test_what_a_plugin_prints_is_never_shown(plugin, caplog, capfd, life, message):
    server = plugin(life)
    caplog.set_level(logging.DEBUG)
    shown = invoke("status", expect=2) + invoke("cleanup", expect=2)
    assert (message in shown, server.runs(), server.tokens) == (True, 1, [])
    assert "plugins-secret" not in shown + caplog.text + "".join(capfd.readouterr())


def without_key_identifiers(issuer=None):
    """As older EKS and GKE clusters have them."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=server" if issuer else "CN=kubernetes")
    builder = x509.CertificateBuilder(
        issuer.certificate.subject if issuer else name,
        name,
        key.public_key(),
        1,
        now - timedelta(1),
        now + timedelta(1),
    ).add_extension(x509.BasicConstraints(not issuer, None), critical=True)
    if issuer:
        builder = builder.add_extension(x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))]), False)
    return Credentials(key, builder.sign(issuer.key if issuer else key, hashes.SHA256()))


def test_an_old_authority_is_accepted_and_still_verified(serve, tmp_path, monkeypatch):
    server = serve(without_key_identifiers(old := without_key_identifiers()))
    strict = ssl.create_default_context(cadata=old.certificate_pem)
    strict.verify_flags |= ssl.VERIFY_X509_STRICT
    peer = socket.create_connection(("127.0.0.1", int(server.address.rpartition(":")[2])))
    with peer, pytest.raises(ssl.SSLCertVerificationError, match="Key Identifier"):
        strict.wrap_socket(peer, server_hostname="127.0.0.1")

    monkeypatch.setenv("KUBECONFIG", written(tmp_path / "a", "old", server.address, authority=old))
    assert connect().version
    assert their_probe()
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "absent"))
    secrets = {"KUBERNETES_HOST": server.address, "KUBERNETES_CA_CERT_FILE": f"{tmp_path}/a/ca.crt"}
    assert connect(secrets | {"KUBERNETES_VERIFY_SSL": "true", "KUBERNETES_API_KEY": "by-secret"}).version
    assert server.tokens[-1] == "by-secret"

    for folder, address, authority in [
        ("stranger", server.address, without_key_identifiers()),
        ("misnamed", serve(AUTHORITY.issue("other.test")).address, AUTHORITY),
    ]:
        monkeypatch.setenv("KUBECONFIG", written(tmp_path / folder, "a", address, authority=authority))
        with pytest.raises(ApiError, match="CERTIFICATE_VERIFY_FAILED"):
            connect()


def test_with_no_cluster_their_activities_do_not_fall_back_on_localhost(serve, tmp_path, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", written(tmp_path, "a", serve().address))
    connect()
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "absent"))
    import chaosk8s

    with pytest.raises(Refused, match="No cluster is configured"):
        chaosk8s.create_k8s_api_client()


@pytest.mark.parametrize("source", ["data", "files", "plugin"])
def test_a_client_certificate_is_presented_and_its_key_is_not_left_on_disk(tmp_path, monkeypatch, source):
    ours, tls = AUTHORITY.issue("client.test"), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    key = ours.pem.removesuffix(ours.certificate_pem)
    for name, text in {"crt": ours.certificate_pem, "key": key, "server": AUTHORITY.issue("127.0.0.1").pem}.items():
        (tmp_path / name).write_text(text)
    status = {"clientCertificateData": ours.certificate_pem, "clientKeyData": key}
    user = {
        "data": {
            "client-certificate-data": base64.b64encode(ours.certificate_pem.encode()).decode(),
            "client-key-data": base64.b64encode(key.encode()).decode(),
        },
        "files": {"client-certificate": "crt", "client-key": "key"},
        "plugin": {"exec": {"apiVersion": "v1", "command": "printf", "args": ["%s", json.dumps({"status": status})]}},
    }[source]
    tls.load_cert_chain(tmp_path / "server")
    tls.load_verify_locations(cadata=AUTHORITY.certificate_pem)
    tls.verify_mode = ssl.CERT_REQUIRED
    (temporary := tmp_path / "tmp").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(temporary))
    listener = tls.wrap_socket(socket.socket(), server_side=True)
    with http_server(lambda _: (200, {}, b'{"gitVersion": "v1.34.0", "items": []}'), listener=listener) as address:
        monkeypatch.setenv("KUBECONFIG", written(tmp_path, "a", f"https://{address}", user))
        assert connect().version
        assert their_probe()
    assert list(temporary.iterdir()) == []
