"""The headers, bodies and further paths of `requests_succeed`."""

import pytest

from chaoskube_faults._inputs import Refused
from chaoskube_faults._inputs.redaction import Redactor
from chaoskube_faults._kube import kube
from chaoskube_faults.traffic._content import content_of
from support.cluster import PROXIES, Cluster
from support.commands import activity, cli, experiment, results_in, saved, shell

PLAIN = {"method": "GET", "headers": None, "body": None, "other_paths": (), "connections": "browser"}
# It answers /cgi-bin/order only to a POST whose key and body have the right length.
SCRIPT = """#!/bin/sh
test "$REQUEST_METHOD $(echo $HTTP_X_SHOP $(head -c $CONTENT_LENGTH) | wc -c)" = "POST 49" || echo Status: 500
echo
"""
SERVE = f"mkdir /tmp/cgi-bin; cd /tmp; echo '{SCRIPT}' > cgi-bin/order; chmod +x cgi-bin/order; httpd -f -p 8080"


@pytest.mark.parametrize(
    ("protocol", "given", "complaint"),
    [
        ("http", {"headers": {"X-Key": "sesame\r\nHost: other"}}, "line break"),
        ("http", {"headers": {"X-Key: sesame": ""}}, "a colon"),
        ("http", {"headers": {"content-length": "3"}}, "Content-Length"),
        ("http", {"headers": {"X-Key": "sesame ${key}"}}, "is not set"),
        ("http", {"body": {"a": "sesame" * 3000}}, "characters in all"),
        ("grpc", {"body": "sesame"}, "no method or body"),
        ("tcp", {"connections": "kept"}, "only connects"),
    ],
)
def test_what_cannot_be_sent_is_refused_without_its_value(protocol, given, complaint):
    with pytest.raises(Refused, match=complaint) as refusal:
        content_of(PLAIN | given, protocol)
    assert "sesame" not in str(refusal.value)


def test_a_mapping_is_sent_as_json():
    content = content_of(PLAIN | {"body": {"count": 1}}, "http")
    assert (content.headers, content.body) == ({"Content-Type": "application/json"}, '{"count": 1}')


def test_a_short_value_is_hidden_in_its_place_and_a_long_one_everywhere():
    step = activity(
        "traffic.probes.requests_succeed", ns="shop", headers={"A": "shop", "B": "Bearer 12345"}, body="pin"
    )
    hide = Redactor({}, step)
    hidden = {"ns": "shop", "headers": {"A": "[redacted]", "B": "[redacted]"}, "body": "[redacted]"}
    assert hide(step)["provider"]["arguments"] == hidden
    assert hide("shop refused 12345") == "shop refused [redacted]"


def test_the_server_gets_the_request_and_no_record_log_or_report_does(cluster, ns, tmp_path):
    key, card = "key-0f3a9c7e51b2d864", "card=4000-1234-5678-9010-77"
    cluster.workload(container={"command": ["sh", "-c", SERVE], "readinessProbe": {"tcpSocket": {"port": 8080}}})
    cluster.service()
    request = {"method": "post", "path": "/cgi-bin/order", "headers": {"X-Shop": "${shop}"}, "body": card}
    others = {"other_paths": ["/absent", "/cgi-bin/order"], "connections": "both", "rate": 3, "timeout": 30}
    asks = activity("traffic.probes.requests_succeed", tolerance=True, ns=ns, service="web", **request, **others)
    kubectl = cluster.sandbox.programs.kubectl
    look = shell(f"{kubectl} get clusterroles,jobs,pods,configmaps -A -o json > {tmp_path}/cluster.json")
    content = experiment(look, hypothesis=[asks], configuration={"shop": key})

    output = cli("run", saved(tmp_path, content), "--verbose", "--report-dir", tmp_path / "out", expect=3)

    assert "No fault was injected" in results_in(tmp_path / "out")[0]["cause"]
    assert "404 for /absent" in output
    assert "leaving out /cgi-bin/order" in output
    written = [file.read_text() for file in [tmp_path / "cluster.json", *tmp_path.glob("out/**/*.*")]]
    assert "/cgi-bin/order" in written[0]
    assert not [secret for secret in (key, card) for text in (output, *written) if secret in text]
    assert not Cluster(cluster.sandbox, PROXIES).list(kube.SECRETS)
