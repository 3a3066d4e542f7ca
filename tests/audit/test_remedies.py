"""A fix is offered only if the API server would take it, and if no workload is the worse for it."""

import pytest

from chaoskube_faults._audit.fleet import Fleet
from chaoskube_faults._audit.predicting import predict, with_changes
from chaoskube_faults._incidents.predictions import PREDICTIONS
from chaoskube_faults._incidents.shared_rules.changes import Change, patch
from chaoskube_faults._incidents.shared_rules.prediction import Cause
from chaoskube_faults._sources import Manifest
from support.fleets import budget, sound, workload


def fleet_of(items):
    return Fleet([Manifest(item, "a test") for item in items])


def findings_of(fleet):
    return {
        (found.workload.name, found.finding["incident"]): found
        for found in predict(fleet, fleet.workloads, PREDICTIONS)
    }


@pytest.fixture
def offering(monkeypatch):
    """Adds a careless rule, which the given changes mend, for the workloads that have the label `careless`."""

    def add(changes_for):
        def careless(one):
            if "careless" in one.pod.labels and "mended" not in one.annotations:
                marked = {"metadata": {"name": one.name, "namespace": one.ns, "annotations": {"mended": "yes"}}}
                return Cause("It is careless.", [patch(one, "mark", marked, "Mend it.", "None."), *changes_for(one)])
            return None

        rules = [*PREDICTIONS["slow-registry"].rules, careless]
        monkeypatch.setitem(vars(PREDICTIONS["slow-registry"]), "rules", rules)

    return add


def new_budget(name, app):
    content = budget(app, maxUnavailable=1)
    content["metadata"]["name"] = name
    return Change(topic="budget", content=content, summary="Add a budget.", cost="None.", is_new=True)


def test_a_harmless_change_is_offered(offering):
    offering(lambda one: [])
    assert findings_of(fleet_of(sound(labels={"careless": "yes"})))["web", "slow-registry"].changes


def test_a_change_that_breaks_a_neighbour_becomes_advice(offering):
    offering(lambda one: [new_budget("second", "worker")])
    found = findings_of(fleet_of([*sound(labels={"careless": "yes"}), *sound("worker")]))["web", "slow-registry"]
    assert (found.changes, found.finding["fix"]) == ([], None)
    assert "deployment/worker would break" in found.finding["advice"]


def test_a_change_that_the_api_server_would_refuse_becomes_advice(offering):
    offering(lambda one: [patch(one, "ready", {"spec": {"minReadySeconds": 600}}, "Wait.", "None.")])
    found = findings_of(fleet_of(sound(labels={"careless": "yes"})))["web", "slow-registry"]
    assert found.finding["fix"] is None
    assert "the API server would refuse it: spec.progressDeadlineSeconds" in found.finding["advice"]


def test_of_two_changes_that_clash_only_together_one_is_withheld(offering):
    offering(lambda one: [new_budget(f"from-{one.name}", "worker")])
    careless = [item for name in "ab" for item in sound(name, labels={"careless": "yes"})]
    fleet = fleet_of([*careless, workload("worker", replicas=2)])

    found = findings_of(fleet)
    after = findings_of(with_changes(fleet, (change for one in found.values() for change in one.changes)))

    assert found["a", "slow-registry"].changes
    assert "with the other fixes deployment/worker would break" in found["b", "slow-registry"].finding["advice"]
    assert after["worker", "node-drain"].finding["causes"] == []
