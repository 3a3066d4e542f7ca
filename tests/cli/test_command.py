"""The command without a cluster: bad input is refused before one is even looked for."""

import json
import re
import sys

import pytest
import yaml
from click.testing import CliRunner

from chaoskube_faults._cli import main
from chaoskube_faults._inputs import Refused
from chaoskube_faults._kube.client.connect import check_version
from support.commands import ROOT, activity, cli, experiment, results_in, saved, shell


def refusal(*arguments):
    result = CliRunner().invoke(main, list(map(str, arguments)))
    assert result.exit_code == 2, result.output
    return result.output


def throttle(**arguments):
    return activity("registry.actions.throttle_registry", **{"registry": "a.test", "bandwidth": "1MB/s"} | arguments)


def grace(seconds):
    return activity("termination.actions.inject_grace_period", ns="a", label_selector="a=b", seconds=seconds)


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (throttle(bandwith="1MB/s"), "bandwith is unknown: did you mean bandwidth?"),
        (throttle(bandwidth=512), "bandwidth=512: give a rate with its unit"),
        (throttle(duration="-5s"), "duration='-5s': a time cannot be negative"),
        (throttle(registry="${where}"), "registry='${where}': ${where} is not set"),
        (throttle(node_selector="a: b"), "node_selector='a: b': 'a: b' is not a selector term"),
        (throttle(repositories=["a"] * 101), "at most 100 items"),
        (throttle(allow="cluster-wid"), "did you mean cluster-wide?"),
        (activity("storage.actions.delay_provisioning", namespace="a", delay=1), "did you mean ns?"),
        (activity("storage.actions.delay_provisioning", delay=1), "ns is required"),
        (activity("registry.actions.fail_registry", registry="a.test", failure="stalls"), "did you mean stall?"),
        (activity("webhook.actions.inject_webhook_latency", ns="a", delay=1, timeout=31), "timeout=31"),
        (activity("webhook.actions.inject_webhook_latency", ns="a", delay=1, share=50), "with its sign"),
        (activity("registry.actions.throtle_registry"), "did you mean throttle_registry?"),
        (activity("webhooks.actions.inject_webhook_latency"), "did you mean webhook.actions?"),
        (grace(1e17), "has lost digits"),
        (grace(2**63), "seconds=9223372036854775808"),
        (throttle() | {"secrets": ["k8s"]}, "belongs inside `provider`"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_last_steps_bad_argument_stops_the_first_step(tmp_path, step, message):
    path = saved(tmp_path, experiment(shell(f"touch {tmp_path}/ran"), step))
    assert message in refusal("run", path, "--report-dir", tmp_path)
    assert results_in(tmp_path)[0]["verdict"] == "refused"
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("run slow-pul", "did you mean slow-pull?"),
        ("run slow-pull --var bandwith=1MB/s", "did you mean bandwidth?"),
        ("run slow-pull --var bandwidth", "give KEY=VALUE"),
        ("run slow-pull --var chaoskube_proxy_imag=a", "did you mean chaoskube_proxy_image?"),
        ("run slow-pull --var manifests=absent.yaml", "absent.yaml are neither"),
        ("run slow-pull --nodes 3", "need --sandbox"),
        ("find-limit slow-pull --var bandwidth --from 1MB/s --to 5s", "give two rates"),
        ("find-limit slow-pull --var bandwidth --from 1MB/s --to 2MB/s --require 3MB/s", "from 1MB/s to 2MB/s"),
        ("sandbox exec --kubernetes 1.29 true", "1.30 or later"),
        ("sandbox exec --kubelet node-3:maxPods=5 true", "the nodes are node-1, node-2"),
        ("sandbox up --name ../x", "use letters"),
        ("status", "No cluster is configured"),
        ("cleanup", "No cluster is configured"),
    ],
)
def test_bad_usage(command, message):
    assert message in refusal(*command.split())


@pytest.mark.parametrize("content", [[], {}, {"method": {}}, {"title": "a", "description": "b", "method": [1]}])
def test_what_is_no_experiment_or_journal(tmp_path, content):
    assert "experiment.json" in refusal("run", saved(tmp_path, content))
    assert "experiment.json" in refusal("report", saved(tmp_path, content))


def test_too_many_faults(tmp_path):
    assert "20 faults" in refusal("run", saved(tmp_path, experiment(*[throttle()] * 21)))


def test_the_sandbox_says_where_it_cannot_run(monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    assert "Use a Linux VM" in refusal("sandbox", "exec", "true")


def test_an_old_cluster_is_named():
    check_version("v1.30.2-eks-1552ad0")
    with pytest.raises(Refused, match=r"runs Kubernetes v1.29.4.* needs 1.30"):
        check_version("v1.29.4")


def test_a_familys_role_has_no_wildcard_and_nothing_of_another_family():
    output = CliRunner().invoke(main, ["rbac", "registry", "-n", "shop"]).output
    rules = [rule for item in yaml.safe_load_all(output) for rule in item.get("rules", ())]
    words = {word for rule in rules for word in rule["verbs"] + rule["resources"]}
    assert "jobs" in words
    assert not words & {"*", "escalate", "bind", "secrets", "mutatingwebhookconfigurations"}


def test_chaos_discover_lists_the_promised_activities_and_arguments(tmp_path):
    cli("discover", "chaoskube-faults", "--no-install", program="chaos", cwd=tmp_path)
    found = json.loads((tmp_path / "discovery.json").read_text())["activities"]
    arguments = {f"{a['mod']}.{a['name']}": [argument["name"] for argument in a["arguments"]] for a in found}
    promised = {
        "registry.actions.throttle_registry": "registry bandwidth duration repositories node_selector",
        "registry.actions.fail_registry": "registry failure duration repositories node_selector",
        "webhook.actions.inject_webhook_latency": "ns delay duration timeout failure_policy count resources "
        "operations label_selector",
        "webhook.actions.delay_existing_webhook": "name delay duration ns",
        "storage.actions.delay_provisioning": "ns delay duration storage_class label_selector",
        "termination.actions.inject_grace_period": "ns label_selector seconds hold duration",
        "workload.probes.pods_ready": "ns label_selector within at_least",
        "node.probes.nodes_healthy": "label_selector within",
    }
    for name, first in promised.items():
        assert arguments[f"chaoskube_faults.{name}"][: len(first.split())] == first.split()
    files = {*ROOT.glob("chaoskube_faults/**/*.py")} - {*ROOT.glob("chaoskube_faults/_incidents/**/*.py")}
    sources = "".join(file.read_text() for file in files)  # a replay has a fault of its own
    assert len(arguments) == len(re.findall(r"^@(fault|action|probe)\(", sources, re.MULTILINE))


def test_rbac_takes_a_kinds_scope_from_its_definition_and_not_from_its_name(tmp_path):
    def definition(kind, plural, scope):
        spec = {"group": "example.test", "names": {"kind": kind, "plural": plural}, "scope": scope}
        return {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "spec": spec}

    manifests = [definition("ClusterMouse", "clustermice", "Namespaced"), definition("Tenant", "tenants", "Cluster")]
    manifests += [{"apiVersion": "example.test/v1", "kind": kind} for kind in ("ClusterMouse", "Tenant", "Unknown")]
    manifests += [{"apiVersion": "storage.k8s.io/v1", "kind": "CSIDriver"}]
    named = [item | {"metadata": {"name": f"a{number}"}} for number, item in enumerate(manifests)]
    (tmp_path / "all.yaml").write_text(yaml.safe_dump_all(named))
    path = saved(tmp_path, experiment(control={"manifests": "all.yaml"}))

    result = CliRunner().invoke(main, ["rbac", "--experiment", str(path), "-n", "shop"])

    roles = [item for item in yaml.safe_load_all(result.stdout) if "rules" in item]
    allowed = {name: role["kind"] for role in roles for rule in role["rules"] for name in rule["resources"]}
    assert [allowed[name] for name in ("clustermice", "tenants", "csidrivers")] == [
        "Role",
        "ClusterRole",
        "ClusterRole",
    ]
    assert "Unknown is defined neither" in result.stderr
