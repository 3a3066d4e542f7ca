"""What the twin keeps of placement, quotas and hooks. Nothing here boots a sandbox."""

import copy
import math

import pytest

from chaoskube_faults._audit.fleet import Fleet
from chaoskube_faults._audit.proofs import batches, twin
from chaoskube_faults._audit.proofs.placing import Pool
from chaoskube_faults._audit.proofs.quotas import quotas_for
from chaoskube_faults._incidents.predictions import PREDICTIONS
from chaoskube_faults._incidents.scenarios import AUDITED
from chaoskube_faults._incidents.shared_rules.scheduling import quota_exceeded
from chaoskube_faults._incidents.shared_steps.scenario import TwinNeeds
from chaoskube_faults._sandbox.stand_ins.hooks import sleeps_in
from chaoskube_faults._sources import Manifest
from support.fleets import budget, claim, made, mounting, webhook, workload

HOST, ZONE = "kubernetes.io/hostname", "topology.kubernetes.io/zone"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def fleet_of(*items):
    return Fleet([Manifest(item, "test") for item in items])


def apart(key=HOST, app="web"):
    return {"podAntiAffinity": {REQUIRED: [{"topologyKey": key, "labelSelector": {"matchLabels": {"app": app}}}]}}


def among(key, *values):
    terms = [{"matchExpressions": [{"key": key, "operator": "In", "values": list(values)}]}]
    return {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}}


def node(name, taint=None, **labels):
    item = made("v1", "Node", name, spec={"taints": [{"key": taint, "effect": "NoSchedule"}] if taint else []})
    item["metadata"]["labels"] = labels
    return item


def placed(pod, nodes=()):
    (web,) = fleet_of(workload(replicas=3, pod=pod)).workloads
    Pool([web], nodes).place(web, spec := copy.deepcopy(web.pod.spec), packed=False)
    return spec


@pytest.mark.parametrize(
    ("pod", "nodes", "count"),
    [
        ({"nodeSelector": {"pool": "a"}}, [], 2),
        ({"nodeSelector": {HOST: "edge"}}, [], 1),
        ({"nodeName": "edge"}, [], 1),
        ({"affinity": apart()}, [], 4),
        ({"affinity": apart() | among(HOST, "a", "b", "c")}, [], 3),
        ({"affinity": apart()}, [node("a"), node("b"), node("c"), node("d", taint="gpu")], 3),
        ({"affinity": apart()}, [node(name) for name in "abcdefgh"], 4),
        ({"nodeSelector": {"pool": "a"}}, [node("a", pool="a"), node("b", pool="b")], 1),
    ],
)
def test_a_tie_stays_a_tie_and_a_pool_has_enough_nodes_unless_the_cluster_lacks_them(pod, nodes, count):
    (term,) = placed(pod, nodes)["affinity"]["nodeAffinity"][REQUIRED]["nodeSelectorTerms"]
    assert len(term["matchExpressions"][0]["values"]) == count


def test_a_tie_to_two_zones_keeps_two_zones():
    (term,) = placed({"affinity": apart(ZONE) | among(ZONE, "a", "b")})["affinity"]["podAntiAffinity"][REQUIRED]
    assert term["topologyKey"] == "chaoskube-faults/domains-2"


@pytest.mark.parametrize(
    ("fields", "counts_from_zero"), [({}, True), ({"nodeTaintsPolicy": "Honor"}, False), ({"topologyKey": ZONE}, False)]
)
def test_a_spread_still_counts_a_node_that_no_pod_can_enter(fields, counts_from_zero):
    nodes = [node("a", **{ZONE: "a"}), node("b", **{ZONE: "b"}), node("master", taint="control-plane", **{ZONE: "a"})]
    spread = {"maxSkew": 2, "topologyKey": HOST, "labelSelector": {"matchLabels": {"app": "web"}}} | fields
    (kept,) = placed({"topologySpreadConstraints": [spread]}, nodes)["topologySpreadConstraints"]
    assert (kept.get("minDomains", 0) > len(nodes)) == counts_from_zero


def test_neighbours_share_a_sandbox():
    fleet = fleet_of(
        *(workload(), budget(maxUnavailable=1), workload("nightly", kind="CronJob", labels={"app": "web"})),
        *(workload("rival", pod={"affinity": apart()}), workload("stranger", "other", pod={"affinity": apart()})),
        *(workload("reader", pod=mounting()), workload("writer", pod=mounting()), claim()),
    )
    groups = sorted(sorted(one.name for one in group) for group in batches.groups_of(fleet.workloads))
    assert groups == [["nightly", "rival", "web"], ["reader", "writer"], ["stranger"]]


def test_a_webhook_stays_although_its_chart_gives_it_a_namespace():
    stray = webhook("policy")
    stray["metadata"]["namespace"] = "elsewhere"
    fleet = fleet_of(workload(), stray)

    kept = twin.manifests_for(fleet, [Pool(fleet.workloads, ())], TwinNeeds(keeps_webhooks=True), whole=False)

    assert "policy" in {manifest.name for manifest in kept}


def test_each_incident_that_a_quota_can_break_is_replayed_with_quotas():
    kept = {name: AUDITED[name].twin.keeps_quotas for name, one in PREDICTIONS.items() if quota_exceeded in one.rules}
    assert kept == dict.fromkeys(["rollout", "slow-registry", "slow-volume", "node-drain"], True)


def test_a_quota_keeps_the_room_that_other_workloads_leave():
    asking = {"resources": {"limits": {"cpu": "500m"}}}
    quota = made("v1", "ResourceQuota", "team", "shop", spec={"hard": {"cpu": "3", "pods": "9", "secrets": "1"}})
    fleet = fleet_of(workload(container=asking), workload("work", replicas=4, container=asking), quota)
    web = fleet.workloads[0]

    (own,) = quotas_for(fleet, web, spec := copy.deepcopy(web.pod.spec))

    assert own["spec"]["hard"] == {"pods": "5", "requests.quota.chaoskube-faults.test/cpu": "1000"}
    assert spec["containers"][0]["resources"]["limits"]["quota.chaoskube-faults.test/cpu"] == "500"


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        (["/bin/sleep", "1m"], (60, 60, True)),
        (["sleep", "infinity"], (math.inf, math.inf, True)),
        (["sh", "-c", "sleep 0"], (0, 0, True)),
        (["bash", "-ec", 'echo "bye; now" && sleep $PAUSE'], (7, 7, True)),
        (["sh", "-c", "sleep 5; nginx -s quit; sleep 2"], (7, 5, False)),
        (["sh", "-c", "while [ -e /tmp/busy ]; do sleep 1; done"], (0, 0, False)),
        (["sh", "-c", "sleep 9 &"], (0, 0, False)),
        (["sh", "-c", "sleep $UNSET"], (0, 0, False)),
        (["/drain.sh"], (0, 0, False)),
    ],
)
def test_a_stand_in_runs_only_the_sleeps_that_are_sure(command, expected):
    assert sleeps_in({"exec": {"command": command}}, {"env": [{"name": "PAUSE", "value": "7"}]}) == expected
