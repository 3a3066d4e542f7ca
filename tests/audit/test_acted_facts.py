"""Stand-ins act out stated facts, so that a replay tests what the prediction rests on."""

import json

import pytest

from support.cluster import VERSIONS
from support.commands import cli
from support.fleets import pausing, saved_fleet, sound, workload

IMPATIENT = {"livenessProbe": {"httpGet": {"port": 8080}, "periodSeconds": 1, "failureThreshold": 2}}


def stating(items, **facts):
    stated = {f"chaoskube-faults/{name.replace('_', '-')}": value for name, value in facts.items()}
    items[0]["metadata"]["annotations"] = stated
    return items


def proved(folder, items, incident):
    arguments = [saved_fleet(folder, items), "--prove", *VERSIONS, "--report-dir", folder, "--incident", incident]
    cli("audit", *arguments, expect=1)
    findings = json.loads((folder / "audit.json").read_text())["findings"]
    return {found["workload"].partition("/")[2]: found for found in findings}


def check(findings, **causes):
    """Check that those with a cause broke for it, and that the others held."""
    said = {name: (found["proved"], found["evidence"]["cause"]) for name, found in findings.items()}
    for name, (verdict, cause) in said.items():
        assert verdict == ("deviated" if name in causes else "held"), said
        assert causes.get(name, "") in cause, said
        assert findings[name]["predicted"] == ("breaks" if name in causes else "holds")


@pytest.mark.thorough
@pytest.mark.own_sandbox
def test_a_stand_in_stops_as_its_facts_say(tmp_path):
    items = [
        *stating(sound("lingers", container={}), serves_after_sigterm="6s"),
        *stating(sound("finishes"), longest_request="1s", finishes_requests="true"),
        *stating(sound("cuts"), longest_request="1s", finishes_requests="false"),
        *stating([workload("once")], singleton="true"),
    ]
    check(proved(tmp_path, items, "rollout"), cuts="cut in flight", once="ran at the same time")
    assert not (tmp_path / "facts.yaml").exists()


@pytest.mark.own_sandbox
@pytest.mark.thorough
def test_a_stand_in_starts_as_its_facts_say(tmp_path):
    patient = {"startupProbe": {"httpGet": {"port": 8080}, "periodSeconds": 1, "failureThreshold": 40}}
    items = [
        *stating(sound("killed", container=pausing(5) | IMPATIENT), starts_in="12s"),
        *stating(sound("awaited", container=pausing(5) | IMPATIENT | patient), starts_in="8s"),
        *stating(sound("hasty"), longest_request="6s"),
    ]
    check(proved(tmp_path, items, "rollout"), killed="liveness probe failed", hasty="failed")


@pytest.mark.own_sandbox
@pytest.mark.thorough
def test_a_stand_in_fails_without_what_it_needs(tmp_path):
    def caller(name, probed_path):
        probe = {"livenessProbe": {"httpGet": {"port": 8080, "path": probed_path}}}
        return stating(sound(name, container=probe), needs="service/store", request="GET /cart")

    items = [*caller("needy", "/cart"), *caller("web", "/alive"), *sound("store", replicas=1)[:2]]

    check(proved(tmp_path, items, "node-drain"), needy="liveness probe failed", store="Ready pod")
