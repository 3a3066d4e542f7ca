"""Proofs on real programs: small Python servers, on the sandbox's own image of mitmproxy."""

import json

import pytest
import yaml

from chaoskube_faults._inputs.images import STOCK_PROXY_IMAGE
from support.cluster import VERSIONS
from support.commands import cli
from support.fleets import pausing, saved_fleet, service, sound

pytestmark = [pytest.mark.own_sandbox, pytest.mark.thorough]

SERVER = """
import http.server, os, signal, socket, threading, time
setting = lambda name: float(os.environ.get(name, 0))

class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    def do_GET(self):
        status = 200
        if self.path == "/":
            time.sleep(setting("WORK"))
            try:
                if "PEERS" in os.environ and len(socket.gethostbyname_ex(os.environ["PEERS"])[2]) < 2:
                    status = 503
                if "STORE_HOST" in os.environ:
                    socket.create_connection((os.environ["STORE_HOST"], 80), 1).close()
            except OSError:
                status = 503
                if served.is_set() and setting("EXITS"):
                    os._exit(7)
                if served.is_set() and setting("GIVES_UP"):
                    os.environ["STORE_HOST"] = "127.0.0.1"
            else:
                served.set()
        self.send_response(status)
        self.send_header("Content-Length", "0")
        if stopping.is_set() and setting("LINGER"):  # or else SIGKILL may meet a request on a kept connection
            self.send_header("Connection", "close")
        self.end_headers()
    def log_message(self, *_):
        pass

def stop(*_):
    stopping.set()
    threading.Timer(setting("LINGER"), os._exit, [0]).start()

stopping, served = threading.Event(), threading.Event()
signal.signal(signal.SIGTERM, stop)
time.sleep(setting("START"))
http.server.ThreadingHTTPServer.request_queue_size = 128
http.server.ThreadingHTTPServer(("", 8080), Handler).serve_forever()
"""
FIRST_RELEASE = "import os, sys; sys.exit(bool(os.environ['RELEASE']))"
RELEASE = {
    "name": "RELEASE",
    "valueFrom": {"fieldRef": {"fieldPath": "metadata.annotations['chaoskube-faults/release']"}},
}
LATE = {"tcpSocket": {"port": 8080}, "initialDelaySeconds": 10, "periodSeconds": 1}


def program(name, container=(), pod=(), replicas=2, **settings):
    fields = {
        "image": STOCK_PROXY_IMAGE,
        "command": ["python3", "-c", SERVER],
        "env": [{"name": key, "value": str(value)} for key, value in settings.items()],
        "readinessProbe": {"httpGet": {"port": 8080, "path": "/ready"}, "periodSeconds": 1, "timeoutSeconds": 5},
    }
    return sound(name, container=fields | dict(container), pod=pod, replicas=replicas)


def audited(folder, items, incident, *options):
    arguments = [saved_fleet(folder, items), "--incident", incident, "--report-dir", folder / "reports", *options]
    cli("audit", *arguments, expect=1)
    findings = json.loads((folder / "reports/audit.json").read_text())["findings"]
    return {found["workload"].partition("/")[2]: found for found in findings}


def proved(folder, items, incident, *options):
    return audited(folder, items, incident, "--prove", "--images", "loaded", *VERSIONS, *options)


def elsewhere(items):
    return [item | {"metadata": item["metadata"] | {"namespace": "bank"}} for item in items]


def test_a_proof_sees_what_the_manifests_hide_and_its_facts_correct_the_prediction(tmp_path):
    never_stops = program("lingers", pod={"terminationGracePeriodSeconds": 15}, LINGER=99)
    items = [*program("cuts", pausing(5), WORK=1), *elsewhere(never_stops)]

    found = proved(tmp_path, items, "rollout")

    cuts, lingers = found["cuts"], found["lingers"]
    assert (cuts["predicted"], cuts["proved"], cuts["causes"]) == ("holds", "deviated", ["requests-cut-off"]), cuts
    assert (lingers["predicted"], lingers["proved"]) == ("breaks", "held"), lingers["evidence"]["cause"]
    assert "SIGKILL" in " ".join(lingers["evidence"]["warnings"])
    facts = tmp_path / "reports/facts.yaml"
    measured = yaml.safe_load(facts.read_text())["workloads"]["shop/deployment/cuts"]
    assert (measured["finishes-requests"], measured["measured-on"]) == ("false", STOCK_PROXY_IMAGE)
    assert 1 <= float(measured["longest-request"].removesuffix("s")) < 2
    informed = audited(tmp_path, items, "rollout", "--config", facts)
    assert {name: one["predicted"] for name, one in informed.items()} == {"cuts": "breaks", "lingers": "holds"}


def test_a_start_that_a_probe_cuts_short_is_measured_and_mended(tmp_path):
    impatient = {"livenessProbe": {"tcpSocket": {"port": 8080}, "periodSeconds": 1, "failureThreshold": 3}}
    items = program("slow", pausing(5) | impatient, START=20) + elsewhere(program("cuts", pausing(5), WORK=1))

    slow = proved(tmp_path, items, "rollout", "--fix-dir", tmp_path / "fixes")["slow"]

    assert slow["causes"] == ["killed-while-starting"], slow["evidence"]["cause"]
    assert "startup probe" in slow["fix"]["summary"]
    assert slow["fix"]["verified"], slow["fix"]["doubt"]


def test_an_outage_in_a_drain_is_reported_once_and_names_the_callers_that_failed(tmp_path):
    needy = {"livenessProbe": {"httpGet": {"port": 8080}, "periodSeconds": 1, "timeoutSeconds": 5}}
    items = [
        *program("store", replicas=1, START=6)[:2],
        *program("web", STORE_HOST="store"),
        *program("needy", needy, STORE_HOST="store"),
    ]
    needy["livenessProbe"]["initialDelaySeconds"] = 15

    found = proved(tmp_path, items, "node-drain")

    verdicts = {name: one["proved"] for name, one in found.items()}
    causes = {name: one["evidence"]["cause"] for name, one in found.items()}
    assert verdicts == {"store": "deviated", "web": "held", "needy": "deviated"}, causes
    assert found["needy"]["causes"] == ["restarts-with-dependency"]
    assert found["web"]["evidence"]["measured"]["needs"] == "service/store"


@pytest.mark.parametrize(
    ("setting", "cause"), [("EXITS", "restarts-with-dependency"), ("GIVES_UP", "stays-down-after-dependency")]
)
def test_a_caller_that_makes_an_outage_worse_has_a_finding_of_its_own(tmp_path, setting, cause):
    items = [*program("store", replicas=1, START=4)[:2], *program("web", STORE_HOST="store", **{setting: 1})]

    found = proved(tmp_path, items, "node-drain")

    assert found["web"]["causes"] == [cause], found["web"]["evidence"]["cause"]


def test_a_stuck_rollout_breaks_a_program_that_needs_all_its_pods(tmp_path):
    def members(name, **settings):
        items = program(name, **settings)
        items[0]["spec"]["strategy"] = {"rollingUpdate": {"maxUnavailable": 1, "maxSurge": 0}}
        peers = service(name)
        peers["metadata"]["name"] += "-peers"
        peers["spec"]["clusterIP"] = "None"
        return [*items, peers]

    items = [*members("quorum", PEERS="quorum-peers"), *elsewhere(members("plain"))]

    found = proved(tmp_path, items, "registry-outage")

    causes = {name: one["evidence"]["cause"] for name, one in found.items()}
    assert {name: one["proved"] for name, one in found.items()} == {"quorum": "deviated", "plain": "held"}, causes
    assert "keep failing" in causes["quorum"]
    assert "requests succeeded" in causes["plain"]


def test_a_cause_is_named_for_what_was_seen(tmp_path):
    short = {"terminationGracePeriodSeconds": 7}
    only_at_first = {"readinessProbe": {"exec": {"command": ["python3", "-c", FIRST_RELEASE]}, "timeoutSeconds": 9}}
    wrong_port = {"livenessProbe": {"tcpSocket": {"port": 9}, "periodSeconds": 1}, "readinessProbe": LATE}
    stuck = program("stuck", pausing(5) | only_at_first, replicas=1)
    stuck[0]["spec"]["template"]["spec"]["containers"][0]["env"] = [RELEASE]
    items = [
        *program("killed", pausing(5), short, WORK=4, LINGER=99),
        *elsewhere(stuck),
        *program("probed", wrong_port),
    ]

    found = proved(tmp_path, items, "rollout")

    causes = {name: one["causes"] for name, one in found.items() if name != "probed"}
    assert causes == {"killed": ["killed-after-grace-period"], "stuck": ["never-ready"]}, found
    assert "as its liveness probe failed" in found["probed"]["evidence"]["cause"]
