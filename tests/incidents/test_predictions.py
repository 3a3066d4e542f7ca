"""Predictions follow Kubernetes' own rules, and each fix mends one incident without breaking another."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from chaoskube_faults._audit.fleet import Fleet
from chaoskube_faults._audit.predicting import predict, with_changes
from chaoskube_faults._audit.proofs import batches
from chaoskube_faults._incidents.scenarios import AUDITED
from chaoskube_faults._sources import Manifest
from support import fleets
from support.fleets import IMAGE, autoscaler, budget, claim, mounting, pausing, service, sound, webhook, workload

ROLLS = {"rollout", "registry-outage", "slow-registry"}
SELECTOR = {"labelSelector": {"matchLabels": {"app": "web"}}, "topologyKey": "kubernetes.io/hostname"}
SPREAD = SELECTOR | {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
CHECKED = {"labels": {"check": "on"}}
HUNG_FOR_20 = webhook("check", failurePolicy="Ignore", timeoutSeconds=20, objectSelector={})


def fleet_of(items):
    return Fleet([Manifest(item, "a test") for item in items])


def predicted_for(fleet):
    return predict(fleet, fleet.workloads, list(AUDITED))


def broken(fleet):
    findings = (found.finding for found in predicted_for(fleet))
    return {(found["workload"], found["incident"]): found for found in findings if found["predicted"] == "breaks"}


def rolling(**fields):
    return {"rollingUpdate": fields}


def case(name, items, incidents=(), field=""):
    return pytest.param(items, {incidents} if isinstance(incidents, str) else set(incidents), field, id=name)


def pulling(**container):
    return sound(container=pausing(5) | container)


def stopping(grace, pause=5):
    return sound(container=pausing(pause), pod={"terminationGracePeriodSeconds": grace})


CASES = [
    case("sound", sound()),
    case("one replica is the default", [workload()], "node-drain", "spec.replicas is 1"),
    case("no pause", sound(container={}), "rollout", "containers[main].lifecycle.preStop is not set"),
    case("no pause and no Service", [workload(replicas=2), budget(maxUnavailable=1)]),
    case("a pause shorter than the lag", sound(container=pausing(1)), "rollout", "waits only 1 s"),
    case("Recreate", sound(strategy={"type": "Recreate"}), ROLLS, "spec.strategy.type is Recreate"),
    case("a Deployment rounds down", sound(strategy=rolling(maxUnavailable="99%"))),
    case("all unavailable", sound(strategy=rolling(maxUnavailable="100%")), ROLLS, "maxUnavailable is 100%"),
    case(
        "a rollout ignores the budget",
        [workload(replicas=8), budget(maxUnavailable=1)],
        ROLLS,
        "fewer than the 7 that poddisruptionbudget/web requires",
    ),
    case("a budget rounds up", [workload(replicas=2), budget(minAvailable="51%")], "node-drain", "is 51%"),
    case("half of two", [workload(replicas=2), budget(minAvailable="50%")]),
    case("maxUnavailable rounds up too", [workload(replicas=2), budget(maxUnavailable="1%")]),
    case(
        "two budgets",
        [*sound(), budget(maxUnavailable=1) | {"metadata": {"name": "b", "namespace": "shop"}}],
        "node-drain",
        "both",
    ),
    case("a budget elsewhere", [workload(replicas=2), budget(ns="other", maxUnavailable=1)], "node-drain", "no Pod"),
    case("an autoscaler's minimum", [*sound(replicas=3), autoscaler()], "node-drain", "spec.minReplicas"),
    case("an autoscaler above replicas", [*sound(replicas=1), autoscaler(minReplicas=2)]),
    case(
        "a hard spread",
        [workload(replicas=2, pod={"topologySpreadConstraints": [SPREAD]})],
        "node-drain",
        "does not wait",
    ),
    case(
        "a soft spread",
        [workload(replicas=2, pod={"topologySpreadConstraints": [SPREAD | {"whenUnsatisfiable": "ScheduleAnyway"}]})],
        "node-drain",
        "on the same node",
    ),
    case("no tag", pulling(image="registry.example.test:5000/app"), "registry-outage", "defaults to Always"),
    case("latest", pulling(image=f"{IMAGE}:latest"), "registry-outage", "defaults to Always"),
    case("a digest", pulling(image=f"{IMAGE}@sha256:{'0' * 64}")),
    case("latest from the cache", pulling(image=IMAGE, imagePullPolicy="IfNotPresent")),
    case(
        "an init container",
        sound(pod={"initContainers": [{"name": "setup", "image": IMAGE}]}),
        "registry-outage",
        "initContainers[setup]",
    ),
    case("a CronJob", [workload(kind="CronJob", container={"image": IMAGE})], "registry-outage", "spec.jobTemplate"),
    case("a short deadline", sound(progressDeadlineSeconds=60), "slow-registry", "progressDeadlineSeconds is 60"),
    case("a DaemonSet", [workload(kind="DaemonSet")]),
    case(
        "a DaemonSet rounds up",
        [workload(kind="DaemonSet", updateStrategy=rolling(maxUnavailable="51%"))],
        ROLLS,
        "51%",
    ),
    case("a StatefulSet of one", [workload(kind="StatefulSet")], {*ROLLS, "node-drain"}, "spec.replicas is 1"),
    case("a volume for one node", [*sound(pod=mounting()), claim()], {"slow-volume", "node-drain"}, "spec.accessModes"),
    case("a volume for many", [*sound(pod=mounting()), claim(mode="ReadWriteMany")]),
    case("a long grace period", stopping(3600)),
    case("a long hook", stopping(3600, 900), "long-grace", "preStop waits 900 s"),
    case("an overflow", stopping(10**17 - 1), "long-grace", "terminationGracePeriodSeconds overflows"),
    case("Fail is the default", [*sound(**CHECKED), webhook("check", "Validating")], "webhook-outage", "is Fail"),
    case("a webhook for others", [*sound(), webhook("check", "Validating")]),
    case(
        "a webhook for another namespace",
        [*sound(**CHECKED), webhook("check", namespaceSelector={"matchLabels": {"kubernetes.io/metadata.name": "b"}})],
    ),
    case("a check that fails open", [*sound(**CHECKED), webhook("check", "Validating", failurePolicy="Ignore")]),
    case("an injector", [*sound(**CHECKED), webhook("check", failurePolicy="Ignore")], "webhook-outage", "injects"),
    case("its own webhook", [*sound(**CHECKED), webhook("check", server="web")], "webhook-outage", "its own pods"),
    case("one timeout fits", [*sound(), HUNG_FOR_20]),
    case(
        "two timeouts add up",
        [*sound(), HUNG_FOR_20 | {"webhooks": [HUNG_FOR_20["webhooks"][0] | {"name": f"{n}.a.test"} for n in "ab"]}],
        "webhook-outage",
        "adds up to 40 s",
    ),
]


@pytest.mark.parametrize(("items", "incidents", "field"), CASES)
def test_what_breaks_and_the_field_that_is_named(items, incidents, field):
    found = broken(fleet_of(items))
    assert {incident for _, incident in found} == incidents
    assert all(field in finding["reason"] and (finding["fix"] or finding["advice"]) for finding in found.values())


@pytest.mark.parametrize(("items", "incidents", "field"), CASES)
def test_each_reason_names_its_workload_and_uses_no_word_of_our_own(items, incidents, field):
    for _, finding, _ in predicted_for(fleet_of(items)):
        reasons, fix = finding["reasons"] or [finding["reason"]], finding["fix"] or {}
        assert all(finding["workload"] in reason for reason in reasons)
        texts = [*reasons, *finding["assumes"], finding["advice"] or "", fix.get("summary", ""), fix.get("cost", "")]
        assert not re.findall(r"\b(?:floor|facts?|twin|lag|stand-in)\b", " ".join(texts))


@pytest.mark.parametrize(
    ("items", "incidents"),
    [
        (sound(), {*ROLLS, "node-drain"}),
        ([workload(kind="Job")], {"registry-outage"}),
        ([workload(kind="DaemonSet", updateStrategy={"type": "OnDelete"})], {"registry-outage"}),
        (pulling(imagePullPolicy="Never"), {"rollout", "node-drain"}),
        (sound(replicas=0), set()),
    ],
)
def test_an_incident_that_does_not_apply_has_no_finding(items, incidents):
    assert {found.finding["incident"] for found in predicted_for(fleet_of(items))} == incidents


def test_a_database_is_not_told_to_run_twice():
    found = broken(fleet_of([workload(container={"image": "postgres:15"})]))["deployment/web", "node-drain"]
    assert (found["fix"], "replication" in found["advice"]) == (None, True)


def test_a_second_replica_comes_with_the_budget_that_makes_it_count():
    fix = broken(fleet_of([workload(), service()]))["deployment/web", "node-drain"]["fix"]
    assert fix["summary"] == (
        "Set spec.replicas: 2 on deployment/web. Add a PodDisruptionBudget with maxUnavailable: 1 for deployment/web."
    )


def check_fixes(fleet):
    before, mendable = broken(fleet), [found for found in predicted_for(fleet) if found.changes]
    keys = [(found.finding["workload"], found.finding["incident"]) for found in mendable]
    for key, found in zip(keys, mendable, strict=True):
        assert broken(with_changes(fleet, found.changes)).keys() <= before.keys() - {key}
    together = with_changes(fleet, (change for found in mendable for change in found.changes))
    assert broken(together).keys() <= before.keys() - set(keys)


@pytest.mark.parametrize(("items", "incidents", "field"), CASES)
def test_a_fix_mends_its_incident_and_breaks_no_other(items, incidents, field):
    check_fixes(fleet_of(items))


@settings(max_examples=300)
@given(st.integers(0, 10**6))
def test_so_do_the_fixes_of_any_workload(seed):
    check_fixes(fleet_of([*fleets.WEBHOOKS, *fleets.random_workload(seed)]))


@given(st.integers(0, 10**6), st.randoms(use_true_random=False))
def test_other_workloads_and_the_order_of_objects_change_no_finding(seed, chance):
    alone = [*fleets.WEBHOOKS, *fleets.random_workload(seed)]
    crowd = alone + [item for other in range(seed + 1, seed + 6) for item in fleets.random_workload(other)]
    chance.shuffle(crowd)
    assert broken(fleet_of(alone)).items() <= broken(fleet_of(crowd)).items()


def test_batches_fit_a_sandbox_and_hold_each_workload_once():
    workloads = fleet_of(fleets.random_fleet(300, per_namespace=3)).workloads
    found = [[one for group in batch for one in group] for batch in batches.batches_of(batches.groups_of(workloads))]
    assert all(map(batches.fits, found))
    assert [workload.key for batch in found for workload in batch] == [workload.key for workload in workloads]
