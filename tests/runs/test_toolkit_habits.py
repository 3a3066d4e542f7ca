"""Plain `chaos run`: its hypothesis strategies, and the errors of its other extensions."""

import json

import pytest

from support.commands import activity, chaos_run, cli, experiment, saved, shell

pytestmark = pytest.mark.thorough


@pytest.mark.parametrize(
    ("strategy", "verdict", "cause"),
    [
        ("before-method-only", "inconclusive", "the strategy `before-method-only` checks the hypothesis only before"),
        ("during-method-only", "inconclusive", "the strategy `during-method-only` stops with the method"),
        ("after-method-only", "held", "Every probe passed"),
        ("continuously", "held", "Every probe passed"),
    ],
)
def test_each_strategy_gets_its_own_cause(cluster, ns, tmp_path, strategy, verdict, cause):
    """The hypothesis is checked once during the method, before the fault."""
    slow = activity("webhook.actions.inject_webhook_latency", ns=ns, delay="100ms") | {"pauses": {"before": 2}}
    hit = shell(
        f"{cluster.sandbox.programs.kubectl} run hit --image=unused --dry-run=server -n {ns} --cache-dir={tmp_path}"
    )
    content = experiment(slow, hit) | {"$schema": "experiment.schema.json"}
    flags = ("--hypothesis-strategy", strategy, "--hypothesis-frequency", 300)
    result = chaos_run(tmp_path, content, *flags, expect=int(verdict != "held"))["chaoskube"]
    assert result["verdict"] == verdict
    assert cause in result["cause"]


@pytest.mark.parametrize(
    ("path", "arguments", "message"),
    [
        ("deployment.actions.scale_deployment", {"replicas": 1}, '404 Not Found: deployments.apps "absent" not found'),
        ("crd.actions.delete_custom_object", {"group": "apps", "version": "v1", "plural": "deployments"}, "not found"),
    ],
)
def test_an_error_of_the_api_is_one_line_everywhere(cluster, ns, tmp_path, path, arguments, message):
    content = experiment(activity(f"chaosk8s.{path}", name="absent", ns=ns, **arguments))
    said = cli("run", saved(tmp_path, content), program="chaos", cwd=tmp_path, expect=1)
    said += cli("report", "journal.json", "--report-dir", "out", cwd=tmp_path, expect=3)
    assert message in json.loads((tmp_path / "journal.json").read_text())["chaoskube"]["cause"]
    for text in (said, *(file.read_text() for file in (tmp_path / "out").iterdir())):
        assert not any(noise in text for noise in ("Audit-Id", "HTTP response", "apiVersion"))
