"""Manifests tell who calls whom and what needs a quorum. One outage is reported once, with whom it affects."""

import pytest

from support.fleets import budget, made, pausing, service, sound, workload
from support.predicted import finding, fixed, fleet_of, stating

STORE = [workload("store"), service("store")]
SETTINGS = made("v1", "ConfigMap", "settings", "shop", data={"app.yaml": "cache:\n  host: store\n", "motd": "store"})
ALIVE = {"livenessProbe": {"httpGet": {"port": 8080, "path": "/cart"}}}


def variable(name, value):
    return {"env": [{"name": name, "value": value}]}


def calling(name="web", host="store", **container):
    return sound(name, container=pausing(5) | variable("NEXT_HOST", host) | container)


def mounting(**reference):
    return {"pod": {"volumes": [{"name": "settings", "configMap": {"name": "settings", **reference}}]}}


@pytest.mark.parametrize(
    ("fields", "calls"),
    [
        ({"container": variable("A", "redis://me:secret@store/0")}, True),
        ({"container": variable("A", "store.shop.svc.cluster.local.")}, True),
        ({"container": variable("A", "other:1,store:80")}, True),
        ({"container": variable("A", "store-0.store:80")}, True),
        ({"container": variable("CACHE_HOST", "store")}, True),
        ({"container": {"args": ["--cache-addr", "store.shop"]}}, True),
        ({"container": {"envFrom": [{"configMapRef": {"name": "settings"}}]}}, True),
        (mounting(), True),
        ({"ns": "bank", "container": variable("A", "http://store.shop")}, True),
        ({"ns": "bank", "container": variable("A", "http://store")}, False),
        (mounting(items=[{"key": "motd", "path": "motd"}]), False),
        ({"container": variable("MODE", "store")}, False),
        ({"container": variable("IMAGE", "store:7")}, False),
        ({"container": variable("URL", "https://store.example.com/store")}, False),
        ({"container": variable("URL", "http://store-front:80")}, False),
        ({"container": variable("URL", "store://elsewhere")}, False),
    ],
)
def test_a_setting_that_names_a_service_as_a_host_makes_a_caller(fields, calls):
    store = next(one for one in fleet_of([*STORE, SETTINGS, workload(**fields)]).workloads if one.name == "store")
    assert bool(store.callers) == calls


def test_an_outage_is_reported_once_with_all_that_it_affects():
    items = [*STORE, *calling(), *calling("front", "web", args=["http://front"]), *sound("apart")]
    assert finding(items, "node-drain", "store")["affects"] == ["deployment/front", "deployment/web"]
    assert finding(items, "registry-outage", "store")["affects"] == []
    caller = finding(items, "node-drain")
    assert (caller["causes"], caller["needs"]) == ([], ["deployment/store"])


def test_a_helm_test_is_no_caller():
    test = workload("test", kind="Job", container=variable("NEXT_HOST", "store"))
    assert finding([*STORE, test], "node-drain", "store")["affects"] == ["job/test"]
    test["metadata"]["annotations"] = {"helm.sh/hook": "test"}
    assert finding([*STORE, test], "node-drain", "store")["affects"] == []


def test_a_breach_of_its_budget_alone_affects_nobody():
    store = [workload("store", replicas=8), service("store"), budget("store", maxUnavailable=1)]
    found = finding([*store, *calling()], "slow-registry", "store")
    assert (found["causes"], found["affects"]) == (["rollout-below-floor"], [])


def test_the_fact_needs_takes_the_place_of_settings():
    assert finding([*stating(calling(), needs="none"), *STORE], "node-drain", "store")["affects"] == []
    assert finding([*stating(sound(), needs="service/store"), *STORE], "node-drain", "store")["affects"]


def test_a_caller_breaks_only_if_it_restarts_too():
    asking = calling(livenessProbe={"exec": {"command": ["nc", "-z", "store:80"]}})
    stated = stating(calling(**ALIVE), needs="service/store", request="GET /cart")
    for items in (asking, stated):
        assert finding([*items, *STORE], "node-drain")["causes"] == ["restarts-with-dependency"]
        assert finding([*items, *sound("store")], "node-drain")["causes"] == []
    unknown = finding([*calling(**ALIVE), *STORE], "node-drain")
    assert (unknown["causes"], unknown["rests_on_program"]) == ([], True)


def members(image, replicas=3, kind="StatefulSet", **container):
    return [workload(kind=kind, replicas=replicas, container={"image": image, **container}), budget(minAvailable=1)]


@pytest.mark.parametrize(
    ("items", "floor"),
    [
        (members("quay.io/coreos/etcd:v3.5"), 2),
        (members("confluentinc/cp-zookeeper:7", 5), 3),
        (members("hashicorp/consul:1", args=["agent", "-server"]), 2),
        (members("hashicorp/vault:1", args=["agent"]), 1),
        (members("mongo:8", command=["mongos"]), 1),
        (members("percona/mongodb_exporter:1"), 1),
        (members("etcd:3", 2), 1),
        (members("etcd:3", kind="Deployment"), 1),
        (stating(members("etcd:3"), at_least="1"), 1),
        (stating(members("example.test/own:1"), at_least="2"), 2),
    ],
)
def test_a_quorum_is_the_floor(items, floor):
    assert fleet_of(items).workloads[0].floor == floor
    assert finding(items, "node-drain")["causes"] == (["budget-below-need"] if floor > 1 else [])


def test_a_quorum_is_an_assumption_and_its_fix_a_budget():
    found = finding(members("etcd:3"), "node-drain")
    assert found["rests_on_program"]
    assert "while 2 are Ready (a majority)" in " ".join(found["assumes"])
    assert fixed(members("etcd:3"), "node-drain").budgets[0].spec["maxUnavailable"] == 1


def test_a_workload_that_needs_all_its_pods_gets_one_more():
    assert fixed(stating(sound(), at_least="2"), "node-drain").replicas == 3
