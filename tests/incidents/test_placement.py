"""Each rule on eviction and scheduling, on a weak workload and on a sound one that looks like it."""

import pytest

from chaoskube_faults._audit.fleet import Fleet
from chaoskube_faults._audit.predicting import predict, with_changes
from chaoskube_faults._inputs import Refused
from chaoskube_faults._kube.model import Budget
from chaoskube_faults._kube.model.validation import validated
from chaoskube_faults._sources import Manifest, Reading
from support.fleets import budget, claim, made, mounting, service, workload

HOST, ZONE = "kubernetes.io/hostname", "topology.kubernetes.io/zone"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
ONE_AT_A_TIME = budget(maxUnavailable=1)
SAME_LABELS = {"app": "web"}
PORT_80 = {"ports": [{"containerPort": 80, "hostPort": 80}]}
CPU = {"resources": {"requests": {"cpu": "500m"}}}
RECREATE = {"type": "Recreate"}
TAINTED = {"taints": [{"key": "control-plane", "effect": "NoSchedule"}]}


def node(name, labels=(), **spec):
    return {"apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": dict(labels)}, "spec": spec}


def nodes(count, **labels):
    return [node(f"n{number}", labels) for number in range(count)]


def zones(*names):
    return [node(f"n{number}", {ZONE: name}) for number, name in enumerate(names)]


def term(app="web", key=HOST, **fields):
    return {"topologyKey": key, "labelSelector": {"matchLabels": {"app": app}}, **fields}


def apart(*args, **fields):
    return {"affinity": {"podAntiAffinity": {REQUIRED: [term(*args, **fields)]}}}


def near(*args, **fields):
    return {"affinity": {"podAffinity": {REQUIRED: [term(*args, **fields)]}}}


def spread(**fields):
    return {"topologySpreadConstraints": [term(**{"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"} | fields)]}


def on(*values, key=HOST, operator="In", listed_in="matchExpressions"):
    terms = [{listed_in: [{"key": key, "operator": operator, "values": list(values)}]}]
    return {"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}}}


def quota(hard, used=None, **spec):
    return made("v1", "ResourceQuota", "team", "shop", spec={"hard": hard, **spec}, status={"used": used or {}})


def web(replicas=2, **fields):
    return [workload(replicas=replicas, **fields), ONE_AT_A_TIME]


def bare_pod(name):
    pod = made("v1", "Pod", name, "shop", spec=workload()["spec"]["template"]["spec"])
    pod["metadata"]["labels"] = SAME_LABELS
    return pod


def annotated(annotations, **fields):
    found = web(**fields)
    found[0]["spec"]["template"]["metadata"]["annotations"] = annotations
    return found


def for_pod(number, **spec):
    selector = {"matchLabels": {"statefulset.kubernetes.io/pod-name": f"web-{number}"}}
    return budget(f"web-{number}", selector=selector, **spec)


def fleet_of(items):
    return Fleet([Manifest(item, "a test") for item in items])


def predicted(fleet, incident, name="web"):
    workloads = [one for one in fleet.workloads if one.name == name]
    return predict(fleet, workloads, [incident])[0]


def finding(items, incident):
    return predicted(fleet_of(items), incident).finding


def cases(table):
    return pytest.mark.parametrize(("items", "causes"), table.values(), ids=list(table))


JOB = workload("clean", kind="CronJob", labels=SAME_LABELS)
DAEMON = workload("agent", kind="DaemonSet", labels=SAME_LABELS, selector={"matchLabels": SAME_LABELS})
OTHER = {"name": "other", "replicas": 1}
SAFE_TO_EVICT = "cluster-autoscaler.kubernetes.io/safe-to-evict"
NO_DISRUPTION = {"karpenter.sh/do-not-disrupt": "true"}

DRAINS = {
    "a budget without a limit": ([workload(replicas=2), budget()], "budget-without-a-limit"),
    "a job under maxUnavailable": ([*web(), JOB], "budget-cannot-count-pods"),
    "a job under a percentage": ([workload(replicas=2), budget(minAvailable="50%"), JOB], "budget-cannot-count-pods"),
    "a job under a number": ([workload(replicas=2), budget(minAvailable=1), JOB], ""),
    "a job that is soon deleted": (
        [*web(), workload("j", kind="Job", labels=SAME_LABELS, ttlSecondsAfterFinished=0)],
        "",
    ),
    "a DaemonSet under maxUnavailable": ([*web(), DAEMON], "budget-cannot-count-pods"),
    "a DaemonSet makes up the number": ([workload(replicas=2), budget(minAvailable=2), DAEMON], "pods-share-a-node"),
    "a bare pod is healthy, and not expected": ([*web(), bare_pod("debug")], "pods-share-a-node"),
    "a bare pod beside three": ([*web(3), bare_pod("debug")], ""),
    "a budget for each pod": (
        [workload(kind="StatefulSet", replicas=2), for_pod(0, minAvailable=1), for_pod(1, minAvailable=1)],
        "budget-allows-no-eviction",
    ),
    "a second budget on one pod": ([*web(kind="StatefulSet"), for_pod(1, minAvailable=0)], "overlapping-budgets"),
    "a budget for a pod that it lacks": ([*web(kind="StatefulSet"), for_pod(2, minAvailable=1)], ""),
    "do-not-disrupt on Karpenter's nodes": (
        [*annotated(NO_DISRUPTION), *nodes(2, **{"karpenter.sh/nodepool": "default"})],
        "annotation-blocks-drain",
    ),
    "do-not-disrupt on other nodes": ([*annotated(NO_DISRUPTION), *nodes(2)], ""),
    "not safe to evict": (annotated({SAFE_TO_EVICT: "false"}), "annotation-blocks-drain"),
    "safe to evict": (annotated({SAFE_TO_EVICT: "true"}), ""),
    "anti-affinity alone": ([workload(replicas=2, pod=apart())], "drains-outrun-replacements"),
    "anti-affinity for another namespace": ([workload(replicas=2, pod=apart(namespaces=["b"]))], "pods-share-a-node"),
    "anti-affinity and a budget, with no spare node": ([*web(pod=apart()), *nodes(2)], ""),
    "nodeName": (web(pod={"nodeName": "a"}), "tied-to-one-node"),
    "one hostname": (web(pod=on("a")), "tied-to-one-node"),
    "one name": (web(pod=on("a", key="metadata.name", listed_in="matchFields")), "tied-to-one-node"),
    "two hostnames": (web(pod=on("a", "b")), ""),
    "all hostnames but one": (web(pod=on("a", operator="NotIn")), ""),
    "a label of one node": (
        [*web(pod=on("4", key="gpus", operator="Gt")), *nodes(2, gpus="4"), node("a", {"gpus": "8"})],
        "tied-to-one-node",
    ),
    "a label of two nodes": ([*web(pod={"nodeSelector": {"disk": "ssd"}}), *nodes(2, disk="ssd"), node("a")], ""),
    "a tainted second node": ([*web(), node("a"), node("b", **TAINTED)], "tied-to-one-node"),
    "a tolerated second node": (
        [*web(pod={"tolerations": [{"key": "control-plane", "operator": "Exists"}]}), node("a"), node("b", **TAINTED)],
        "",
    ),
    "affinity to itself": (web(pod=near()), "tied-to-one-node"),
    "affinity to its own zone": (web(pod=near(key=ZONE)), ""),
    "affinity to a tied pod": ([*web(pod=near("other")), workload(**OTHER, pod=on("a"))], "tied-to-one-node"),
    "affinity to a free pod": ([*web(pod=near("other")), workload(**OTHER)], ""),
    "another's anti-affinity leaves one node": (
        [*web(), workload(**OTHER, pod=apart()), *nodes(2)],
        "tied-to-one-node",
    ),
    "another's anti-affinity leaves two": ([*web(), workload(**OTHER, pod=apart()), *nodes(3)], ""),
    "every taint is tolerated": (web(pod={"tolerations": [{"operator": "Exists"}]}), "tolerates-cordon"),
    "NoExecute is tolerated": (web(pod={"tolerations": [{"operator": "Exists", "effect": "NoExecute"}]}), ""),
    "four spread over two": ([*web(4, pod=spread()), *nodes(2)], "spread-blocks-drain"),
    "three spread over two": ([*web(3, pod=spread()), *nodes(2)], ""),
    "four spread over three": ([*web(4, pod=spread()), *nodes(3)], ""),
    "a spread that honors taints": ([*web(4, pod=spread(nodeTaintsPolicy="Honor")), *nodes(2)], ""),
    "but needs both domains": (
        [*web(4, pod=spread(nodeTaintsPolicy="Honor", minDomains=2)), *nodes(2)],
        "spread-blocks-drain",
    ),
    "a zone of one node": ([*web(4, pod=spread(key=ZONE)), *zones("a", "b", "b")], "spread-blocks-drain"),
    "zones of two nodes": ([*web(4, pod=spread(key=ZONE)), *zones("a", "a", "b", "b")], ""),
    "two pods on a claim for one node": ([*web(pod=mounting()), claim()], "volume-for-one-node"),
    "two pods on a claim for one pod": ([*web(pod=mounting()), claim(mode="ReadWriteOncePod")], "pods-do-not-fit"),
    "two pods on a claim for many": ([*web(pod=mounting()), claim(mode="ReadWriteMany")], ""),
}


@cases(DRAINS)
def test_a_drain(items, causes):
    assert finding(items, "node-drain")["causes"] == causes.split()


SURGE = "no-room-for-surge"
SURGING_DAEMON = {"kind": "DaemonSet", "updateStrategy": {"rollingUpdate": {"maxUnavailable": 0, "maxSurge": 1}}}
ELSEWHERE = {**OTHER, "ns": "lab"}
ROLLOUTS = {
    "a pod on every node": ([*web(3, pod=apart()), *nodes(3)], SURGE),
    "a spare node": ([*web(3, pod=apart()), *nodes(4)], ""),
    "a cordoned spare node": ([*web(3, pod=apart()), *nodes(3), node("a", unschedulable=True)], SURGE),
    "nodes on demand": ([*web(3, pod=apart()), *nodes(3, **{"karpenter.sh/nodepool": "default"})], ""),
    "four may lose one": ([*web(4, pod=apart()), *nodes(4)], ""),
    "too few nodes": ([*web(3, pod=apart()), *nodes(2)], "pods-do-not-fit"),
    "apart within a revision": ([*web(pod=apart(matchLabelKeys=["pod-template-hash"])), *nodes(2)], ""),
    "apart from other tenants": ([*web(labels={"t": "a"}, pod=apart(mismatchLabelKeys=["t"])), *nodes(2)], ""),
    "apart in every namespace": ([*web(pod=apart(namespaceSelector={})), *nodes(2)], SURGE),
    "apart in other namespaces": ([*web(pod=apart(namespaceSelector={"matchLabels": {"a": "b"}})), *nodes(2)], ""),
    "a pod in every zone": ([*web(pod=apart(key=ZONE)), *zones("a", "a", "b", "b")], SURGE),
    "a spare zone": ([*web(pod=apart(key=ZONE)), *zones("a", "b", "c")], ""),
    "a port on its only node": ([workload(container=PORT_80, pod=on("a"))], SURGE),
    "a port on one of two nodes": ([workload(container=PORT_80, pod=on("a", "b"))], ""),
    "hostPort 0": ([workload(container={"ports": [{"containerPort": 80, "hostPort": 0}]}, pod=on("a"))], ""),
    "hostNetwork": ([*web(pod={"hostNetwork": True}), *nodes(2)], SURGE),
    "a port that another has": ([*web(container=PORT_80), workload(**ELSEWHERE, container=PORT_80), *nodes(3)], SURGE),
    "the same port for UDP": (
        [
            *web(container=PORT_80),
            workload(**ELSEWHERE, container={"ports": [PORT_80["ports"][0] | {"protocol": "UDP"}]}),
            *nodes(3),
        ],
        "",
    ),
    "a DaemonSet surges onto its port": ([workload(**SURGING_DAEMON, container=PORT_80)], SURGE),
    "a DaemonSet surges": ([workload(**SURGING_DAEMON)], ""),
    "a DaemonSet on the one node": ([workload(kind="DaemonSet"), *nodes(1)], "rollout-below-floor"),
    "a spread counts a tainted node": ([*web(pod=spread()), *nodes(2), node("a", **TAINTED)], SURGE),
    "a spread leaves it out": ([*web(pod=spread(nodeTaintsPolicy="Honor")), *nodes(2), node("a", **TAINTED)], ""),
    "a spread ignores affinity": ([*web(pod=spread(nodeAffinityPolicy="Ignore") | on("n0", "n1")), *nodes(3)], SURGE),
    "a spread honors affinity": ([*web(pod=spread() | on("n0", "n1")), *nodes(3)], ""),
    "fewer than minDomains": ([*web(pod=spread(minDomains=3)), *nodes(2)], SURGE),
    "as many as minDomains": ([*web(3, pod=spread(minDomains=2)), *nodes(2)], ""),
    "a key that no node has": ([*web(pod=spread(key=ZONE)), *nodes(2)], "pods-do-not-fit"),
    "a claim for one pod": ([workload(pod=mounting()), claim(mode="ReadWriteOncePod")], SURGE),
    "a full quota": ([*web(), quota({"pods": 2})], SURGE),
    "a quota with room": ([*web(), quota({"pods": "3"})], ""),
    "a quota that others fill": (
        [*web(container=CPU), workload(**OTHER, container=CPU), quota({"cpu": "1900m"})],
        SURGE,
    ),
    "a quota that the cluster says is full": ([*web(), quota({"pods": "9"}, {"pods": "9"})], SURGE),
    "a quota for other pods": ([*web(container=CPU), quota({"pods": 2}, scopes=["BestEffort"])], ""),
    "an init container's request": (
        [*web(pod={"initContainers": [{"name": "i", "image": "i:1", **CPU}]}), quota({"requests.cpu": 1})],
        SURGE,
    ),
    "an init container runs first": (
        [*web(container=CPU, pod={"initContainers": [{"name": "i", "image": "i:1", **CPU}]}), quota({"cpu": 1.5})],
        "",
    ),
    "a quota that is too small": ([*web(4), quota({"pods": 3})], "quota-exceeded"),
}


@cases(ROLLOUTS)
def test_a_rollout(items, causes):
    assert finding(items, "rollout")["causes"] == causes.split()


SHARING = [workload(**OTHER, pod=mounting()), claim()]
VOLUMES = {
    "a claim of two workloads": (
        [workload(pod=mounting(), strategy=RECREATE), *SHARING],
        "recreate-strategy claim-shared-with-others",
    ),
    "which stay together": (
        [workload(pod=mounting() | near("other"), strategy=RECREATE), *SHARING],
        "recreate-strategy",
    ),
    "a pod that never leaves its node": ([workload(pod=mounting() | on("a")), claim()], ""),
}


@cases(VOLUMES)
def test_a_slow_volume(items, causes):
    assert finding(items, "slow-volume")["causes"] == causes.split()


@pytest.mark.parametrize(
    ("items", "incident", "words"),
    [
        (web(3, pod=apart()), "rollout", "at least 4 nodes"),
        (web(3, pod=apart()), "node-drain", "at least 3 nodes"),
        (web(6, pod=spread()), "node-drain", "at least 4 nodes"),
        ([*web(pod=apart()), *nodes(2)], "rollout", "no autoscaler adds one"),
        (web(), "node-drain", "unhealthyPodEvictionPolicy"),
        (annotated({SAFE_TO_EVICT: "false"}), "node-drain", "Cluster Autoscaler"),
        ([workload(replicas=2), budget(minAvailable=1), JOB], "node-drain", "No pod of cronjob/clean runs"),
    ],
)
def test_what_is_assumed(items, incident, words):
    assert words in " ".join(finding(items, incident)["assumes"])


def test_nothing_is_assumed_that_is_known():
    items = [
        workload(replicas=2, pod=apart()),
        budget(maxUnavailable=1, unhealthyPodEvictionPolicy="AlwaysAllow"),
        *nodes(3),
    ]
    assert finding(items, "node-drain")["assumes"] == []


WORKER = workload("worker", replicas=2, labels=SAME_LABELS | {"role": "w"}, selector={"matchLabels": {"role": "w"}})
MISTYPED = budget(maxUnavailable=1, selector={"matchLabels": {"ap": "web"}})


@pytest.mark.parametrize(
    ("items", "budgets"),
    [
        ([workload(replicas=2), JOB], {"web": ["web"]}),
        ([*web(), JOB, DAEMON], {"web": ["web"]}),
        ([workload(replicas=2), WORKER], {"web": ["web"]}),
        ([workload(replicas=2), budget()], {"web": ["web"]}),
        ([workload(replicas=2), MISTYPED], {"web": ["web"]}),
        (
            [workload(replicas=2), MISTYPED, workload("b", labels={"ap": "web"})],
            {"web": ["b"], "web-deployment": ["web"]},
        ),
        ([*web(4, pod=spread()), *nodes(2)], {"web": ["web"]}),
    ],
)
def test_after_its_fix_a_drain_holds_and_each_budget_has_its_own_pods(items, budgets):
    fixed = with_changes(fleet_of(items), predicted(fleet_of(items), "node-drain").changes)
    covered = {}
    for one in fixed.workloads:
        for found in fixed.application.selecting(one, Budget):
            covered.setdefault(found.name, []).append(one.name)
    assert (covered, predicted(fixed, "node-drain").finding["causes"]) == (budgets, [])


@pytest.mark.parametrize("items", [[*web(3, pod=apart()), *nodes(3)], web(3, pod=apart(), strategy=RECREATE)])
def test_pods_that_are_kept_apart_are_replaced_one_by_one(items):
    assert finding(items, "rollout")["fix"]["summary"].endswith("with maxUnavailable: 1 and maxSurge: 0.")


def test_no_surge_is_advised_where_the_new_pod_cannot_be_placed():
    found = finding([workload(container=PORT_80, pod=on("a"), strategy=RECREATE)], "rollout")
    assert (found["fix"], bool(found["advice"])) == (None, True)


@pytest.mark.parametrize("room", [[quota({"pods": 4})], [*nodes(4)]], ids=["the quota", "the spare node"])
def test_a_second_replica_does_not_take_what_another_needs_for_its_surge(room):
    fields = {"container": PORT_80, "strategy": {"rollingUpdate": {"maxUnavailable": 1}}}
    found = finding([workload(**fields), workload("other", replicas=2, container=PORT_80), *room], "node-drain")
    assert (found["fix"], "deployment/other would break" in found["advice"]) == (None, True)


def test_a_store_of_one_is_told_which_budget_blocks_drains():
    found = finding([workload(container={"image": "postgres:15"}), budget(minAvailable=1)], "node-drain")
    assert "remove poddisruptionbudget/web or give it maxUnavailable: 1" in found["advice"]


@pytest.mark.parametrize(("pod", "is_told"), [("web-1", False), ("web-2", True)])
def test_a_service_for_one_pod_selects_it(pod, is_told):
    single = service("one") | {"spec": {"selector": {"statefulset.kubernetes.io/pod-name": pod}}}
    fleet = Fleet.of(Reading([Manifest(item, "a test") for item in (workload(kind="StatefulSet", replicas=2), single)]))
    assert (any("service/one" in note for note in fleet.notes), fleet.workloads[0].services) == (is_told, [])


@pytest.mark.parametrize(
    ("item", "path"),
    [
        (workload(pod={"tolerations": ["all"]}), "tolerations.0"),
        (workload(pod=spread(minDomains="3")), "minDomains"),
        (quota(["pods"]), "spec.hard"),
        (node("a", taints=[{"key": "a"}]), "spec.taints.0.effect"),
    ],
)
def test_a_bad_field_is_refused_by_its_path(item, path):
    with pytest.raises(Refused, match=path):
        validated(item, "a test")
