"""The JSON Schema of experiments, beside the code that it is generated from."""

import json
import subprocess
import sys
from importlib.resources import files

import pytest
import yaml
from jsonschema import Draft7Validator

from chaoskube_faults._audit.fleet import Fleet
from chaoskube_faults._families import MODULES
from chaoskube_faults._faults.activities.activity import activities_of
from chaoskube_faults._incidents.scenarios import INCIDENTS
from chaoskube_faults._incidents.shared_steps.draft import Draft
from chaoskube_faults._inputs import Refused
from chaoskube_faults._inputs.settings import PREFIX
from chaoskube_faults._runs.checks.experiment_warnings import warnings_about
from chaoskube_faults._runs.experiment import Experiment
from chaoskube_faults._runs.experiment_files import shipped_experiments
from chaoskube_faults._runs.steps import read_steps
from support import fleets
from support.commands import CONTROL, ROOT, activity, experiment, saved, shell
from support.docs import code_blocks
from support.fleets import random_fleet, saved_fleet
from support.repositories import read_inputs

TEXT = files("chaoskube_faults").joinpath("experiment.schema.json").read_text()
SCHEMA = json.loads(TEXT)
ACTIVITIES = {f"{module}.{name}": found for module in MODULES for name, found in activities_of(module).items()}
LATENCY = "webhook.actions.inject_webhook_latency"
# As people write them. Each argument is tried with each.
VALUES = [None, "", 0, 1, 2.0, 0.5, 30, 503, 99999999999999999, [], ["web"], ["pods", "PVC"], {"app": "web"}]
VALUES += ["3", " 3 ", "-1", "1.5", "1m 30S", "500ms", "2 minutes", "25 %", "64Ki", "2 MB", "1Mbps", "512 KBit / sec"]
VALUES += ["web", "a, b,", "*", "/ready", "deployment/web", "app=web", "docker.io", "requests.cpu", "yes", "False"]
VALUES += ["FAIL", "Expired_Certificate", "create, UPDATE", "mutating", "HTTP", "blob", "Budget,cluster_wide", "banana"]


def errors(content):
    return [error.message for error in Draft7Validator(SCHEMA).iter_errors(content)]


def slowing(**arguments):
    return experiment(activity(LATENCY, **{"ns": "shop", "delay": "5s"} | arguments))


def test_the_schema_is_current(tmp_path):
    subprocess.run([sys.executable, ROOT / "scripts/schema.py", tmp_path / "schema.json"], check=True)
    assert (tmp_path / "schema.json").read_text() == TEXT, "run `make reference`"
    Draft7Validator.check_schema(SCHEMA)


def test_every_shipped_example_and_documented_experiment_fits():
    paths = [*shipped_experiments().values(), *ROOT.glob("examples/**/*.json"), *ROOT.glob("examples/**/*.yaml")]
    texts = [path.read_text() for path in paths if "templates" not in path.parts]
    texts += [text for language in ("json", "yaml") for _, text in code_blocks(language)]
    documents = [found for text in texts for found in yaml.load_all(text, yaml.CSafeLoader) if "method" in found]
    assert len(documents) > len(shipped_experiments()) + 4
    assert {found["title"]: errors(found) for found in documents if errors(found)} == {}


def test_every_generated_experiment_fits(tmp_path):
    written = {}
    caller = [fleets.workload("caller", container={"args": ["http://db"]}), fleets.service("db")]
    for workload in Fleet.of(read_inputs([saved_fleet(tmp_path, [*random_fleet(40), *caller])])).workloads:
        for name, incident in INCIDENTS.items():
            try:
                content = incident.experiment(Draft(workload))
            except Refused:  # the incident does not apply to it
                continue
            written[name, *(step["provider"]["func"] for step in content["method"])] = content
    assert {name for name, *_ in written} == set(INCIDENTS)
    assert {key: errors(content) for key, content in written.items() if errors(content)} == {}


def marked(schema, value):
    return not Draft7Validator(schema | {"definitions": SCHEMA["definitions"]}).is_valid(value)


@pytest.mark.parametrize("path", ACTIVITIES)
def test_an_argument_takes_a_variable_and_all_that_the_code_takes(path):
    definition, described = ACTIVITIES[path], SCHEMA["definitions"][path]["properties"]["arguments"]
    assert described["description"].split() == definition.function.__doc__.split()
    for name, schema in described["properties"].items():
        assert not any(marked(schema, value) for value in ("${value}", "${number}s", "$value"))
        if name == "allow":  # the guards' names are checked with the whole experiment
            continue
        for value in (value for value in VALUES if marked(schema, value)):
            with pytest.raises(Refused, match=f": {name}="):
                definition.arguments({name: value})


def test_a_setting_takes_all_that_the_code_takes():
    for name, schema in SCHEMA["properties"]["configuration"]["properties"].items():
        assert not marked(schema, {"type": "env", "key": "NAME"})
        for value in (value for value in VALUES if marked(schema, value)):
            with pytest.raises(Refused, match=f": {name}="):
                read_steps(experiment(), {name: value}, {})


@pytest.mark.parametrize(
    "content",
    [
        slowing(operations="*", allow="Budget, cluster_wide"),
        slowing(operations=["CREATE", "${other}"], label_selector={"app": "${app}"}, allow=["${guard}"]),
        experiment(activity(LATENCY, ns="a", delay=1) | {"pauses": {"after": "${pause}"}}, {"ref": "nodes_healthy"}),
        experiment(control={"manifests": "${manifests}", "ns": "${ns}", "abort_unless": "${conditions}"}),
        experiment(activity("chaosk8s.pod.actions.terminate_pods", delay="banana", anything=[1]), shell("true")),
        experiment({"type": "probe", "name": "up", "provider": {"type": "http", "url": "${url}", "timeout": [1, 2]}}),
        experiment(controls=[{"name": "theirs", "provider": {"type": "python", "module": "a", "arguments": {"b": 1}}}]),
    ],
)
def test_variables_and_other_extensions_pass(content):
    assert errors(content) == []


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (slowing(delay="banana"), "'banana' does not match"),
        (slowing(delay=-1), "less than the minimum"),
        (slowing(dealy="5s"), "'dealy' was unexpected"),
        (slowing(count=17), "greater than the maximum of 16"),
        (slowing(outcome="explode"), "'explode' does not match"),
        (slowing(ns="Shop"), "'Shop' does not match"),
        (slowing(allow=["budgte"]), "'budgte' does not match"),
        (
            experiment(activity("registry.actions.throttle_registry", registry="a.test", bandwidth="512")),
            "'512' does not match",
        ),
        (
            experiment(activity("registry.actions.throttle_registry", registry="a.test")),
            "'bandwidth' is a required property",
        ),
        (experiment(activity("webhook.actions.inject_webhok_latency")), "'inject_webhok_latency' is not one of"),
        (experiment(activity("webhooks.actions.inject_webhook_latency")), "webhooks.actions' is not one of"),
        (experiment(rollbacks=[activity("actions.lift")]), "'lift' is not one of"),
        (experiment(hypothesis=[activity("node.probes.nodes_healthy")]), "'tolerance' is a required property"),
        (experiment(control={"manifest": "a.yaml"}), "'manifest' was unexpected"),
        (experiment(control={"abort_unless": [activity("node.probes.healthy")]}), "'healthy' is not one of"),
        (experiment(controls=[CONTROL | {"provider": {"module": "chaoskube_faults.controls"}}]), "was expected"),
        (experiment(configuration={f"{PREFIX}undo_timout": 1}), "undo_timout' is not one of"),
        (experiment(configuration={f"{PREFIX}undo_timeout": "banana"}), "'banana' does not match"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_mistake_gets_one_mark(content, message):
    (error,) = errors(content)
    assert message in error


def test_an_experiment_may_name_its_schema(tmp_path):
    content = slowing() | {"$schema": "../experiment.schema.json"}
    assert errors(content) == []
    assert list(warnings_about(content, Experiment.read(saved(tmp_path, content)).check())) == []
