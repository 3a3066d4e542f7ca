"""`chaos validate`, in this process but through its own command."""

import json
import logging

import pytest
import yaml
from chaostoolkit.commands.run import run
from chaostoolkit.commands.validate import validate
from click.testing import CliRunner

from chaoskube_faults._runs.experiment_files import shipped_experiments
from support.commands import activity, cli, experiment, saved
from support.servers import http_server

LATENCY = "webhook.actions.inject_webhook_latency"


def slowing(configuration=(), **arguments):
    action = activity(LATENCY, "slow", **{"ns": "shop", "delay": "5s"} | arguments)
    return experiment(action, configuration=dict(configuration))


@pytest.fixture
def chaos(tmp_path, caplog, monkeypatch):
    """Gives the exit code, and the warnings and errors."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(logging.getLogger("chaostoolkit"), "handlers", [caplog.handler])
    monkeypatch.setattr(logging.getLogger("chaostoolkit"), "propagate", False)

    def invoke(source, command=validate):
        source = saved(tmp_path, source) if isinstance(source, dict) else source
        settings = {"settings_path": str(tmp_path / "none.yaml")}
        done = CliRunner().invoke(command, [str(source)], obj=settings, catch_exceptions=False)
        return done.exit_code, [record.getMessage() for record in caplog.records if record.levelno >= logging.WARNING]

    return invoke


@pytest.mark.thorough
def test_the_command_rejects_a_bad_value_in_yaml(tmp_path):
    (path := tmp_path / "slow.yaml").write_text(yaml.safe_dump(slowing(delay="banana")))
    said = cli("validate", path, program="chaos", cwd=tmp_path, expect=1)
    assert "\"slow\": inject_webhook_latency: delay='banana': give seconds" in said


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (slowing(delay="banana"), "give seconds"),
        (slowing(ns="${namespace}", delay="banana"), "delay='banana'"),
        (slowing(allow="budgte"), "did you mean budget?"),
        (slowing(ns="${namespace}", allow="budgte"), "did you mean budget?"),
        (experiment(rollbacks=[activity("actions.wait_for_hits", within="soon")]), "within='soon'"),
        (experiment(hypothesis=[activity("node.probes.nodes_healthy", tolerance=True, within=-1)]), "negative"),
        (experiment(control={"abort_unless": [{"provider": "python"}]}), "have the wrong structure"),
        (experiment(control={"ns": "Shop"}), "control: ns='Shop'"),
        (experiment(control={"manifest": "${manifests}"}), "did you mean manifests?"),
        (experiment(control={"abort_unless": [activity("node.probes.node_healthy")]}), "did you mean nodes_healthy?"),
        (slowing(delay="open-sesame") | {"secrets": {"db": {"key": "open-sesame"}}}, "delay='[redacted]'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_no_variable_can_mend_is_rejected(chaos, content, message):
    code, (said,) = chaos(content)
    assert (code, len(said.splitlines())) == (1, 1)
    assert message in said


@pytest.mark.parametrize(
    "content",
    [
        slowing({"delay": "5s", "ns": "shop"}, delay="${delay}", ns="$ns"),
        slowing({"delay": {"type": "env", "key": "UNSET_DELAY", "default": "banana"}}, delay="${delay}"),
        slowing({"delay": activity("node.probes.nodes_healthy")}, delay="${delay}"),
        slowing(delay="${seconds}s", operations=["CREATE", "${other}"], label_selector={"app": "${app}"}),
        slowing(timeout=None, count="", outcome="HANG") | {"$schema": "experiment.schema.json"},
        experiment(activity("chaosk8s.pod.actions.terminate_pods", qty="banana"), {"ref": "nodes_healthy"}),
        *shipped_experiments().values(),
    ],
)
def test_a_valid_experiment_passes_in_silence(chaos, content):
    assert chaos(content) == (0, [])


@pytest.mark.parametrize("key", ["delay", "chaoskube_undo_timeout"])
def test_a_default_that_var_can_replace_gets_a_warning(chaos, key):
    code, (said,) = chaos(slowing({"delay": "5s", key: "banana"}, delay="${delay}"))
    assert code == 0
    assert "unless it is given another value" in said
    assert f"{key}='banana'" in said


def test_it_sends_nothing_to_the_cluster_and_fetches_a_url_once(chaos, monkeypatch):
    asked = []

    def answer(request):
        asked.append(request.path)
        return 200, {"Content-Type": "application/json"}, json.dumps(slowing()).encode()

    with http_server(answer) as address:
        monkeypatch.setenv("KUBERNETES_HOST", f"http://{address}")
        assert chaos(slowing()) == (0, [])
        code, (said,) = chaos(f"http://{address}/slow.json")
    assert (code, asked) == (0, ["/slow.json"])
    assert "only in a local file" in said


def test_a_run_is_still_refused_with_a_journal(chaos, tmp_path):
    assert chaos(slowing(delay="banana"), run)[0] == 1
    assert json.loads((tmp_path / "journal.json").read_text())["chaoskube"]["verdict"] == "refused"
