"""Each rule of `zone-outage`, on a weak workload and on a sound one that looks like it, and its replay."""

import json

import pytest

from chaoskube_faults._audit.fleet import Fleet
from chaoskube_faults._audit.predicting import predict
from chaoskube_faults._sources import Manifest
from chaoskube_shared import kube, objects
from support.audits import audit, stored
from support.cluster import VERSIONS
from support.commands import cli, start
from support.fleets import budget, claim, made, mounting, saved_fleet, workload

HOST, ZONE = "kubernetes.io/hostname", "topology.kubernetes.io/zone"
REQUIRED, PREFERRED = (f"{how}DuringSchedulingIgnoredDuringExecution" for how in ("required", "preferred"))


def term(name, key=ZONE):
    return {"topologyKey": key, "labelSelector": {"matchLabels": {"app": name}}}


def spread(name, when="DoNotSchedule", skew=1, key=ZONE):
    return {"topologySpreadConstraints": [term(name, key) | {"maxSkew": skew, "whenUnsatisfiable": when}]}


def in_zones(*zones):
    terms = [{"matchExpressions": [{"key": ZONE, "operator": "In", "values": list(zones)}]}]
    return {"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}}}


def case(name, replicas, pod=(), *beside):
    return [workload(name, replicas=replicas, pod=pod), *beside]


def preferring_apart(name):
    return {"affinity": {"podAntiAffinity": {PREFERRED: [{"weight": 1, "podAffinityTerm": term(name)}]}}}


# Each workload, with the causes that it must have.
CASES = [
    (case("plain", 2), ["pods-share-a-zone"]),
    (case("hosts", 2, {"affinity": {"podAntiAffinity": {REQUIRED: [term("hosts", HOST)]}}}), ["pods-share-a-zone"]),
    (case("loose", 2, spread("loose", skew=2)), ["pods-share-a-zone"]),
    (case("stranger", 2, spread("nobody", "ScheduleAnyway")), ["pods-share-a-zone"]),
    (case("single", 1, spread("single")), ["one-replica"]),
    (case("tied", 2, {"nodeSelector": {ZONE: "a"}} | spread("tied")), ["tied-to-one-zone"]),
    (case("disk", 2, mounting("disk") | spread("disk", "ScheduleAnyway"), claim("disk")), ["volume-in-one-zone"]),
    (case("two", 3, in_zones("a", "b") | spread("two"), budget("two", minAvailable=2)), ["no-zone-to-spare"]),
    (case("hard", 3, spread("hard"), budget("hard", minAvailable=2)), []),
    (case("soft", 2, spread("soft", "ScheduleAnyway", skew=5)), []),
    (case("apart", 2, preferring_apart("apart")), []),
    (case("share", 2, mounting("share") | spread("share"), claim("share", mode="ReadWriteMany")), []),
]


def finding_of(items):
    fleet = Fleet([Manifest(item, "test") for item in items], with_zones=True)
    (found,) = predict(fleet, fleet.workloads, ["zone-outage"])
    return found.finding


@pytest.mark.parametrize(("items", "causes"), CASES, ids=[objects.name_of(items[0]) for items, _ in CASES])
def test_each_cause(items, causes):
    assert finding_of(items)["causes"] == causes


def test_a_finding_says_what_it_assumes():
    assumed = " ".join(finding_of(case("web", 2, spread("web", "ScheduleAnyway")))["assumes"])
    assert "three zones" in assumed
    assert "only prefers" in assumed
    assert "stay Pending" in " ".join(finding_of(case("web", 3, spread("web")))["assumes"])


@pytest.mark.parametrize(
    ("zones", "causes"), [("aa", ["tied-to-one-zone"]), ("ab", ["no-zone-to-spare"]), ("abcd", [])]
)
def test_known_nodes_give_the_number_of_zones(zones, causes):
    nodes = [made("v1", "Node", f"n{number}") for number in range(len(zones))]
    for node, zone in zip(nodes, zones, strict=True):
        node["metadata"]["labels"] = {ZONE: zone}
    assert finding_of([*nodes, *case("web", 4, spread("web"), budget(maxUnavailable=1))])["causes"] == causes


def test_manifests_meet_it_only_when_asked_and_its_fix_blocks_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    items = case("web", 2, (), budget(maxUnavailable=1))
    audit(items, "--report-dir", "usual", expect=0)
    assert "zone-outage" not in {found["incident"] for found in stored("usual/audit.json")["findings"]}

    audit(items, "--incident", "zone-outage", "--report-dir", "asked", "--experiment-dir", "experiments")

    result = stored("asked/audit.json")
    assert "whenUnsatisfiable: ScheduleAnyway" in result["findings"][0]["fix"]["files"][0]["text"]
    assert "No experiment was written for zone-outage" in " ".join(result["notes"])


@pytest.mark.thorough
@pytest.mark.own_sandbox
def test_a_replay_agrees_with_each_case(tmp_path):
    fleet = saved_fleet(tmp_path, [item for items, _ in CASES for item in items])
    options = ["--incident", "zone-outage", "--report-dir", tmp_path / "reports", "--fix-dir", tmp_path / "fixes"]

    cli("audit", fleet, "--prove", *VERSIONS, *options, expect=1)

    findings = stored(tmp_path / "reports/audit.json")["findings"]
    expected = {objects.title_of(items[0]): "deviated" if causes else "held" for items, causes in CASES}
    said = {found["workload"]: found["evidence"]["cause"] for found in findings}
    assert {found["workload"]: found["proved"] for found in findings} == expected, said
    assert {found["fix"]["verified"] for found in findings if found["fix"]} == {True}


def test_a_cluster_with_zones_is_judged_by_where_its_pods_are(cluster, ns, request):
    nodes = [objects.name_of(node) for node in cluster.until(kube.NODES, list)]
    request.addfinalizer(lambda: cluster.kubectl("label", "nodes", "--all", f"{ZONE}-"))
    cluster.workload(replicas=len(nodes), affinity={"podAntiAffinity": {REQUIRED: [term("web", HOST)]}})
    cluster.ready(count=len(nodes))

    def findings(*zones):
        for node, zone in zip(nodes, zones, strict=True):
            cluster.kubectl("label", "node", node, f"{ZONE}={zone}", "--overwrite")
        result = json.loads(start("audit", "--json", "-n", ns, stderr=None).communicate()[0])
        return [found for found in result["findings"] if found["incident"] == "zone-outage"]

    assert findings(*["a"] * len(nodes)) == []
    (found,) = findings(*nodes)
    assert found["predicted"] == "holds"
    assert "stay in the zones where they run now" in " ".join(found["assumes"])
