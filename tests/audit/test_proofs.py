"""`audit --prove`. It boots a sandbox for each incident."""

import json
import signal

import pytest

from support.cluster import VERSIONS
from support.commands import cli, read_until, start
from support.fleets import (
    IMAGE,
    WEBHOOKS,
    claim,
    made,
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

HOST = "kubernetes.io/hostname"
LONG = {"terminationGracePeriodSeconds": 3600}
OWN_VOLUME = {"serviceName": "good", "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": claim()["spec"]}]}
PROBED = {"readinessProbe": {"httpGet": {"port": 8080}}}
ON_ONE_NODE = {"nodeSelector": {HOST: "edge"}}
HOST_PORT = {"ports": [{"containerPort": 8080, "hostPort": 80}]}
REQUESTING = {"resources": {"requests": {"cpu": "8"}}}
ON_CHANGES = [{"apiGroups": ["apps"], "apiVersions": ["v1"], "resources": ["replicasets"], "operations": ["CREATE"]}]


def argo_rollout(name, **spec):
    return workload(name, **spec) | {"apiVersion": "argoproj.io/v1alpha1", "kind": "Rollout"}


def bare_pod(name, **container):
    return made("v1", "Pod", name, "shop", spec=workload(name, container=container)["spec"]["template"]["spec"])


def quota(ns, cpu):
    return made("v1", "ResourceQuota", "team", ns, spec={"hard": {"requests.cpu": cpu}})


# For each incident: workloads side by side, of which only the `good` ones withstand it, and what the others meet.
FLEETS = {
    "registry-outage": (
        [
            workload("good"),
            workload("good-once", kind="Job", ttlSecondsAfterFinished=0),
            workload("recreated", strategy={"type": "Recreate"}),
            workload("nightly", kind="CronJob", container={"image": IMAGE}),
            workload("copies", kind="ReplicaSet", container={"image": IMAGE}),
        ],
        {
            "deployment/recreated": "Ready pod",
            "cronjob/nightly": "although the node has its image",
            "replicaset/copies": "although the node has its image",
        },
    ),
    "rollout": (
        [
            *sound("good", container=pausing(5) | PROBED),
            # The Service of `good` selects its pods too.
            argo_rollout(
                "abrupt",
                container=PROBED,
                labels={"app": "good", "track": "new"},
                replicas=2,
                selector={"matchLabels": {"track": "new"}},
                strategy={"canary": {}},
            ),
            workload("edge", container=HOST_PORT, pod=ON_ONE_NODE),
            workload("large", "full", container=REQUESTING),
            quota("full", "15"),
            workload("good-large", "roomy", container=REQUESTING),
            quota("roomy", "16"),
        ],
        {
            "rollout/abrupt": "service/good failed",
            "deployment/edge": "free ports",
            "deployment/large": "exceeded quota",
        },
    ),
    "slow-registry": (
        # More than containerd 2 would download at once, on two nodes.
        [
            *(workload(f"good-{number}") for number in range(7)),
            workload("hasty", progressDeadlineSeconds=20),
            workload("large", "full", container=REQUESTING),
            quota("full", "15"),
        ],
        {"deployment/hasty": "outlasts its deadline of 20 s", "deployment/large": "exceeded quota"},
    ),
    "webhook-outage": (
        [
            *WEBHOOKS[:2],
            webhook("guard", "Validating", rules=ON_CHANGES),
            workload("good", labels={"advisor": "on"}),
            workload("checked", labels={"policy": "on"}),
            workload("guarded", labels={"advisor": "on", "guard": "on"}),
        ],
        {"deployment/checked": "No pod was created", "deployment/guarded": "No ReplicaSet was created"},
    ),
    "slow-volume": (
        [workload("good", kind="StatefulSet", replicas=2, **OWN_VOLUME), workload(pod=mounting()), claim()],
        {"deployment/web": "Multi-Attach"},
    ),
    "node-drain": (
        [
            *sound("good"),
            bare_pod("single"),
            *sound("tied", pod=ON_ONE_NODE),
            *sound("tolerant", pod={"tolerations": [{"operator": "Exists"}]}),
            *sound("beside-a-job"),
            workload("beside-a-job", kind="CronJob"),
        ],
        {
            "pod/single": "Ready pod",
            "deployment/tied": "The scheduler has no node",
            "deployment/tolerant": "came back to it",
            "deployment/beside-a-job": "scale",
        },
    ),
    "long-grace": (
        [
            workload("good", container=pausing(120), pod=LONG),
            workload("slow", container=pausing(3000), pod=LONG),
            workload("huge", kind="CronJob", pod={"terminationGracePeriodSeconds": 10**17 - 1}),
            workload("wraps-forward", pod={"terminationGracePeriodSeconds": 10**11 - 1}),
            workload("good-for-a-century", pod={"terminationGracePeriodSeconds": 3 * 10**9}),
        ],
        {
            "deployment/slow": "still Terminating",
            "cronjob/huge": "FailedKillPod",
            "deployment/wraps-forward": "99999999999 s overflows",
        },
    ),
}


def arguments(folder, items, *incidents):
    chosen = [word for incident in incidents for word in ("--incident", incident)]
    return ["audit", saved_fleet(folder, items), "--prove", *VERSIONS, "--report-dir", folder, *chosen]


def audit_in(folder):
    return json.loads((folder / "audit.json").read_text())


def replayed(folder, incident, *more):
    """Replay an incident's fleet, check each verdict, and return the findings that break."""
    items, causes = FLEETS[incident]

    cli(*arguments(folder, items, incident), "--no-reuse", *more, expect=1)

    findings = {found["workload"]: found for found in audit_in(folder)["findings"]}
    verdicts = {name: found["proved"] for name, found in findings.items()}
    expected = {name: "held" if "good" in name else "deviated" for name in findings}
    assert verdicts == expected, json.dumps({name: found["evidence"]["cause"] for name, found in findings.items()})
    assert {name for name in findings if "good" not in name} == causes.keys()
    assert len(findings) > len(causes)
    for name, cause in causes.items():
        assert cause in findings[name]["evidence"]["cause"]
        assert findings[name]["causes"]
        assert findings[name]["advice"] or findings[name]["fix"]
    assert all(found["evidence"]["met"] and "stand-in" in found["evidence"]["rests_on"] for found in findings.values())
    return [findings[name] for name in causes]


@pytest.mark.parametrize("incident", [name for name in FLEETS if name != "registry-outage"])
def test_each_workload_gets_its_own_verdict(tmp_path, incident):
    replayed(tmp_path, incident)


@each_of(FLEETS, "incident", thorough=FLEETS.keys() - {"registry-outage"})
def test_each_fix_holds_in_a_replay(tmp_path, tmp_path_factory, incident):
    for finding in replayed(tmp_path, incident, "--fix-dir", tmp_path_factory.mktemp("fixes")):
        assert not finding["fix"] or finding["fix"]["verified"], finding["fix"]


@pytest.mark.thorough
def test_equal_workloads_share_a_replay_and_a_second_run_reuses_it_with_its_fix(tmp_path, tmp_path_factory):
    items = [workload(name, container={"image": f"{IMAGE}-{name}"}) for name in ("a", "b")]
    command = [*arguments(tmp_path, items, "registry-outage"), "--fix-dir", tmp_path_factory.mktemp("fixes")]
    runs = []
    for _ in range(2):
        output = cli(*command, expect=1, env={"CHAOSKUBE_PROOF_CACHE": str(tmp_path / "proofs")})
        runs.append((output, audit_in(tmp_path)["findings"]))

    for is_second, (output, findings) in enumerate(runs):
        assert output.count("registry-outage on 1 workload") == (0 if is_second else 2), output
        assert [found["evidence"].get("replayed_on") for found in findings] == [None, "shop/deployment/a"]
        for found in findings:
            assert (found["proved"], found["fix"]["verified"]) == ("deviated", True)
            assert found["evidence"].get("reused", False) == found["fix"].get("reused", False) == is_second


@pytest.mark.thorough
def test_a_webhook_blocks_its_own_pods_and_a_stand_in_cannot_tell_what_one_injects(tmp_path):
    own = [webhook("own", "Validating", server="server"), workload("server", labels={"own": "on"}), service("server")]
    cli(
        *arguments(tmp_path, [WEBHOOKS[2], workload("meshed", labels={"mesh": "on"}), *own], "webhook-outage"), expect=1
    )
    assert [found["proved"] for found in audit_in(tmp_path)["findings"]] == ["inconclusive", "deviated"]


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("incident", "causes"),
    [
        ("rollout", {"even": ["no-room-for-surge"]}),
        ("node-drain", {"even": ["spread-blocks-drain"], "crowded": ["spread-blocks-drain"]}),
    ],
)
def test_the_scheduler_confirms_what_a_spread_does_on_a_clusters_nodes(tmp_path, incident, causes):
    def node(name, **spec):
        return made("v1", "Node", name, spec=spec)

    def spread(name, replicas, pod=(), **fields):
        own = {"topologyKey": HOST, "labelSelector": {"matchLabels": {"app": name}}}
        constraint = own | {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"} | fields
        strategy = {"rollingUpdate": {"maxUnavailable": 0}}
        pod = {"topologySpreadConstraints": [constraint], **dict(pod)}
        item, _, its_budget = sound(name, replicas=replicas, pod=pod, strategy=strategy)
        return [item, its_budget]

    workers = {"nodeSelector": {"pool": "work"}}
    nodes = [node("a"), node("b"), node("master", taints=[{"key": "control-plane", "effect": "NoSchedule"}])]
    for worker in nodes[:2]:
        worker["metadata"]["labels"] = workers["nodeSelector"]
    items = [
        *spread("even", 4, maxSkew=2),
        *spread("crowded", 4, workers),
        *spread("good", 4, nodeTaintsPolicy="Honor"),
    ]

    cli(*arguments(tmp_path, [*nodes, *items], incident), expect=1)

    findings = {found["workload"].partition("/")[2]: found for found in audit_in(tmp_path)["findings"]}
    assert {name: found["causes"] for name, found in findings.items() if found["predicted"] == "breaks"} == causes
    verdicts = {name: found["proved"] for name, found in findings.items()}
    assert verdicts == {name: "deviated" if name in causes else "held" for name in findings}, findings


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
    slow = workload(container=pausing(3000), pod=LONG)  # so that its stop is the longer replay
    process = start(*arguments(tmp_path, [slow], "slow-registry", "long-grace"))
    read_until(process, "Finished slow-registry")

    process.send_signal(signal.SIGINT)
    output = process.communicate()[0]

    audit = audit_in(tmp_path)
    assert (process.returncode, audit["interrupted"], "Traceback" in output) == (3, True, False), output
    assert [found["proved"] for found in audit["findings"]] == ["held", None]
    assert "interrupted" in (tmp_path / "report.html").read_text()
