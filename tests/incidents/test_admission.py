"""A webhook on anything that a workload needs can keep it from being deployed, or from getting its pods."""

import pytest

from support.fleets import claim, service, sound, webhook, workload
from support.predicted import finding

CLAIMING = {"kind": "StatefulSet", "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": claim()["spec"]}]}
NO_PODS, NO_ROLLOUT = ["webhook-fails-closed"], ["webhook-blocks-rollout"]


def on(group, resource, operation="CREATE", **fields):
    rules = [{"apiGroups": [group], "apiVersions": ["*"], "resources": [resource], "operations": [operation]}]
    return webhook("gate", "Validating", **({"rules": rules, "objectSelector": {}} | fields))


@pytest.mark.parametrize(
    ("fields", "gate", "causes"),
    [
        ({}, on("apps", "deployments", "UPDATE"), NO_ROLLOUT),
        ({}, on("apps", "replicasets"), NO_ROLLOUT),
        ({}, on("apps", "deployments", "DELETE"), None),
        ({}, on("apps", "deployments/scale", "UPDATE"), None),
        ({}, on("apps", "deployments", failurePolicy="Ignore"), None),
        ({}, on("apps", "deployments", objectSelector={"matchLabels": {"app": "web"}}), None),  # only its pods have it
        ({}, on("networking.k8s.io", "*"), None),
        ({}, on("", "pods/binding"), NO_PODS),
        ({}, on("", "pods/exec", "CONNECT"), None),
        ({}, on("*", "*", "*"), NO_PODS),
        ({}, on("", "persistentvolumeclaims"), None),
        (CLAIMING, on("", "persistentvolumeclaims"), NO_ROLLOUT),
        (CLAIMING, on("apps", "replicasets"), None),
        ({"kind": "CronJob"}, on("batch", "jobs"), NO_PODS),
        ({}, on("batch", "jobs"), None),
    ],
)
def test_what_a_webhook_blocks(fields, gate, causes):
    found = finding([workload(**fields), gate], "webhook-outage")
    assert (found and found["causes"]) == causes


def test_conditions_are_assumed_to_match_only_where_there_are_some():
    conditions = [{"name": "people", "expression": "true"}]
    assert finding([*sound(), on("", "pods")], "webhook-outage")["assumes"] == []
    assert (
        "matchConditions"
        in finding([*sound(), on("", "pods", matchConditions=conditions)], "webhook-outage")["assumes"][0]
    )


@pytest.mark.parametrize(("policy", "is_told"), [("Fail", True), ("Ignore", False)])
def test_a_webhooks_own_workload_is_told_what_its_outage_blocks(policy, is_told):
    items = [workload(), service(), on("networking.k8s.io", "ingresses", server="web", failurePolicy=policy)]
    assert ("refuses changes to ingresses in the whole cluster" in finding(items, "node-drain")["reason"]) == is_told
