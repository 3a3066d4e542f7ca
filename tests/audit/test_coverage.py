"""What runs pods is judged or named, and the rest is counted."""

import pytest

from chaoskube_faults._audit.fleet import Fleet
from chaoskube_faults._sources import Manifest, Omission, Reading
from support.fleets import made, service, workload

TEMPLATE = {"spec": {"containers": [{"name": "main", "image": "app:1"}]}}


def fleet_of(*items, **reading):
    return Fleet.of(Reading([Manifest(item, "a.yaml", 3) for item in (workload(), service(), *items)], **reading))


@pytest.mark.parametrize(
    "item",
    [
        made("monitoring.coreos.com/v1", "Prometheus", "a", spec={"replicas": 2}),
        made("postgresql.cnpg.io/v1", "Cluster", "a"),
        made("serving.knative.dev/v1", "Service", "a"),
        made("helm.toolkit.fluxcd.io/v2", "HelmRelease", "a"),
        made("argoproj.io/v1alpha1", "ApplicationSet", "a"),
        made("example.test/v1", "Widget", "a", spec={"parts": [{"pod": TEMPLATE}]}),
        made("example.test/v1", "Deployment", "web", "shop", spec={"template": TEMPLATE}),
    ],
    ids=lambda item: item["kind"],
)
def test_what_runs_pods_and_is_not_judged_is_named(item):
    item["metadata"]["annotations"] = {"team": "data"}
    (omission,) = fleet_of(item).omissions
    assert omission.name == f"{item['kind'].lower()}/{item['metadata']['name']}"
    assert (omission.file, omission.line, omission.annotations) == ("a.yaml", 3, {"team": "data"})


def test_the_rest_is_counted_in_one_line():
    hook = workload("check", kind="Job")
    hook["metadata"]["annotations"] = {"helm.sh/hook": "test"}
    fleet = fleet_of(
        made("v1", "ConfigMap", "a"),
        made("cluster.x-k8s.io/v1beta1", "Cluster", "a"),
        made("kyverno.io/v1", "Policy", "a", spec={"rules": [{"validate": {"pattern": TEMPLATE}}]}),
        workload("off", replicas=0),
        hook,
    )
    assert fleet.omissions == []
    assert fleet.notes == [
        "Left out: 2 objects of kinds that are not known to run pods (Cluster, Policy); "
        "1 workload scaled to zero (deployment/off); 1 Helm test hook (job/check)."
    ]


def test_a_workload_that_keda_wakes_is_judged_or_named():
    scaler = made("keda.sh/v1alpha1", "ScaledObject", "a", "shop", spec={"scaleTargetRef": {"name": "asleep"}})
    fleet = fleet_of(workload("asleep", replicas=0), scaler)
    assert len(fleet.workloads) + len(fleet.omissions) == 2


def test_the_readers_omissions_are_kept():
    unread = Omission(name="x/a.yaml", reason="It cannot be parsed.")
    assert fleet_of(omissions=[unread]).omissions == [unread]


@pytest.mark.parametrize(
    ("api_version", "kind", "is_named"),
    [
        ("monitoring.coreos.com/v1", "Promethues", True),
        ("monitoring.coreos.com/v1", "prometheus", True),
        ("monitorng.coreos.com/v1", "Prometheus", True),
        ("monitoring.coreos.com/v1", "PrometheusRule", False),
        ("kafka.strimzi.io/v1", "KafkaConnector", False),
    ],
)
def test_a_misspelt_operators_kind_is_named_and_a_similar_one_is_not(api_version, kind, is_named):
    omissions = Fleet.of(Reading([Manifest(made(api_version, kind, "watch"), "a test")])).omissions
    assert ["misspelling of Prometheus." in found.reason for found in omissions] == [True] * is_named
