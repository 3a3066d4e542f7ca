"""What real clients raise and return for a server's bad answer, as a verdict and an abort condition quote it."""

import json
import logging

import pytest
from chaoslib.activity import execute_activity

from chaoskube_faults._runs.observers.abort import AbortConditions
from chaoskube_faults._runs.steps import read_steps
from chaoskube_faults._runs.verdicts.judging import judge
from chaoskube_faults._runs.verdicts.quoting import line_of_error, shorten_logged_error
from support.commands import activity, experiment
from support.journals import FAULT, journal
from support.servers import http_server

pytestmark = pytest.mark.tools

STATUS = {"kind": "Status", "apiVersion": "v1", "status": "Failure", "message": 'user "ci" can\'t', "code": 403}
JSON = {"Content-Type": "application/json", "Set-Cookie": "visit=1"}
POD = {"metadata": {"name": "web", "namespace": "default"}, "spec": {"containers": [{"name": "main"}]}}


@pytest.fixture
def address(monkeypatch):
    def answer(request):
        if request.path.partition("?")[0] == "/api/v1/namespaces/default/pods":
            return 200, JSON, json.dumps({"items": [POD]}).encode()
        if "/nodes" in request.path or request.path == "/health":
            return 502, {"Set-Cookie": "visit=1"}, b"upstream is down\nSee the gateway's log.\n"
        return 403, JSON, json.dumps(STATUS).encode() + b"\n"

    with http_server(answer) as served:
        monkeypatch.setenv("KUBERNETES_HOST", f"http://{served}")
        yield served


@pytest.mark.parametrize(
    ("step", "ending"),
    [
        (activity("chaosk8s.pod.probes.read_pod_logs", label_selector="a"), '403 Forbidden: user "ci" can\'t'),
        (activity("chaosk8s.node.probes.get_nodes"), "502 Bad Gateway: upstream is down"),
        (
            activity("chaosk8s.crd.probes.get_custom_object", group="a", version="v1", plural="b", name="c"),
            "'Forbidden' user \"ci\" can't",
        ),
        (
            activity("chaosk8s.pod.actions.exec_in_pods", cmd="true", container_name="main") | {"type": "probe"},
            'Handshake status 403 Forbidden: user "ci" can\'t',
        ),
        (None, "it returned HTTP 502: upstream is down See the gateway's log."),
    ],
    ids=["status", "gateway", "body", "exec", "http"],
)
def test_one_line_is_quoted_and_no_header(address, caplog, step, ending):
    http = {"type": "probe", "name": "up", "provider": {"type": "http", "url": f"http://{address}/health"}}
    step = (step or http) | {"tolerance": 200}
    run = execute_activity({}, step, {}, {}, None)
    steps = read_steps(experiment(control={"abort_unless": [step]}), {}, {})

    cause = judge(journal(run=[run]), faults=[FAULT], residue=[])["cause"]

    assert "Set-Cookie".lower() in json.dumps(run).lower() or "apiVersion" in json.dumps(run)
    logged = [
        record.getMessage()
        for record in filter(shorten_logged_error, caplog.records)
        if record.levelno >= logging.ERROR
    ]
    for text in (cause, AbortConditions(steps, {}, {}).first_broken()):
        assert text.endswith(ending)
        assert "visit=1" not in text
    assert [ending in text and "visit=1" not in text for text in logged] == [True] * (run["status"] == "failed")


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ("", ""),
        ("no luck\n  at one\n  at two", "no luck"),
        ("The command failed:\n\nno such pod\nusage: ...", "The command failed: no such pod"),
        ('Traceback (most recent call last):\n  File "a.py"\nKeyError: 1\n', "KeyError: 1"),
        ('it said {"kind":"Status","mess', 'it said {"kind":"Status","mess'),
    ],
)
def test_other_errors_keep_the_line_that_tells(text, line):
    assert line_of_error(text) == line
