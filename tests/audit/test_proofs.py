"""`audit --prove`. It boots a sandbox for each incident."""

import json
import signal

import pytest

from support.cluster import VERSIONS
from support.commands import cli, read_until, start
from support.fleets import (
    IMAGE,
    WEBHOOKS,
    budget,
    claim,
    mounting,
    pausing,
    saved_fleet,
    service,
    sound,
    webhook,
    workload,
)
from support.marks import each_of

pytestmark = pytest.mark.own_sandbox

LONG = {"terminationGracePeriodSeconds": 3600}
OWN_VOLUME = {"serviceName": "good", "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": claim()["spec"]}]}
# For each incident: workloads side by side, of which only `good` withstands it, and what the others' proofs say.
FLEETS = {
    "registry-outage": (
        [
            workload("good"),
            workload("good-once", kind="Job", ttlSecondsAfterFinished=0),
            workload("recreated", strategy={"type": "Recreate"}),
            workload("nightly", kind="CronJob", container={"image": IMAGE}),
        ],
        {"deployment/recreated": "below", "cronjob/nightly": "although the node has its image"},
    ),
    "rollout": ([*sound("good"), workload("abrupt", replicas=2), service("abrupt")], {"deployment/abrupt": "failed"}),
    "slow-registry": (
        # More than containerd 2 would download at once, on two nodes.
        [*(workload(f"good-{number}") for number in range(7)), workload("hasty", progressDeadlineSeconds=20)],
        {"deployment/hasty": "Its rollout failed after 20 s"},
    ),
    "webhook-outage": (
        [
            *WEBHOOKS,
            webhook("own", "Validating", server="server"),
            workload("good", labels={"advisor": "on"}),
            workload("checked", labels={"policy": "on"}),
            workload("meshed", labels={"mesh": "on"}),
            workload("server", labels={"own": "on"}),
            service("server"),
        ],
        {
            "deployment/checked": "No pod was created",
            "deployment/meshed": "runs without",
            "deployment/server": "No pod was created",
        },
    ),
    "slow-volume": (
        [workload("good", kind="StatefulSet", replicas=2, **OWN_VOLUME), workload(pod=mounting()), claim()],
        {"deployment/web": "Its rollout cannot finish"},
    ),
    "node-drain": (
        [*sound("good"), workload("single"), workload("pinned", replicas=2), budget("pinned", minAvailable=2)],
        {"deployment/single": "below", "deployment/pinned": "cannot finish"},
    ),
    "long-grace": (
        [workload("good", pod=LONG), workload("slow", container=pausing(3000), pod=LONG)],
        {"deployment/slow": "still Terminating"},
    ),
}


def arguments(folder, items, *incidents):
    chosen = [word for incident in incidents for word in ("--incident", incident)]
    return ["audit", saved_fleet(folder, items), "--prove", *VERSIONS, "--report-dir", folder, *chosen]


def audit_in(folder):
    return json.loads((folder / "audit.json").read_text())


@each_of(FLEETS, "incident", thorough=FLEETS.keys() - {"registry-outage"})
def test_each_workload_gets_its_own_verdict_and_its_fix_is_verified(tmp_path, tmp_path_factory, incident):
    items, causes = FLEETS[incident]

    cli(*arguments(tmp_path, items, incident), "--fix-dir", tmp_path_factory.mktemp("fixes"), expect=1)

    findings = {found["workload"]: found for found in audit_in(tmp_path)["findings"]}
    verdicts = {name: (found["predicted"], found["proved"]) for name, found in findings.items()}
    expected = {name: ("holds", "held") if "good" in name else ("breaks", "deviated") for name in findings}
    assert verdicts == expected, json.dumps({name: found["evidence"] for name, found in findings.items()})
    assert {name for name in findings if "good" not in name} == causes.keys()
    for name, cause in causes.items():
        assert cause in findings[name]["evidence"]["cause"]
        assert findings[name]["advice"] or findings[name]["fix"]["verified"], findings[name]["fix"]
    assert all(found["evidence"]["met"] and "stand-in" in found["evidence"]["rests_on"] for found in findings.values())


@pytest.mark.thorough
def test_a_workload_that_never_gets_ready_is_inconclusive_and_spoils_no_other(tmp_path):
    nowhere = {
        "requiredDuringSchedulingIgnoredDuringExecution": [
            {"labelSelector": {"matchLabels": {"a": "b"}}, "topologyKey": "a"}
        ]
    }
    items = [workload("good"), workload("stuck", pod={"affinity": {"podAffinity": nowhere}})]
    cli(*arguments(tmp_path, items, "slow-registry"), expect=3)
    assert [found["proved"] for found in audit_in(tmp_path)["findings"]] == ["held", "inconclusive"]


@pytest.mark.thorough
def test_ctrl_c_leaves_a_report_of_what_was_done(tmp_path):
    process = start(*arguments(tmp_path, [workload(pod=LONG)], "slow-registry", "long-grace"))
    read_until(process, "[2/2]")

    process.send_signal(signal.SIGINT)
    output = process.communicate()[0]

    audit = audit_in(tmp_path)
    assert (process.returncode, audit["interrupted"], "Traceback" in output) == (3, True, False), output
    assert [found["proved"] for found in audit["findings"]] == ["held", None]
    assert "interrupted" in (tmp_path / "report.html").read_text()
