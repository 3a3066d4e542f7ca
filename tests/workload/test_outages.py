"""Outages, floors and advice, from records and specs alone."""

import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from chaoskube_faults._families import FAMILIES
from chaoskube_faults._faults.activities.family import FailedWorkload
from chaoskube_faults._faults.observers.ready_counts import ReadyCounts
from chaoskube_faults._kube.model import Application, Pod, Service, workload_of
from chaoskube_faults.traffic._request_log import RequestLog
from chaoskube_faults.traffic._target import target_of
from chaoskube_shared import spans
from chaoskube_shared.behaviours.endpoints import EndpointLag
from chaoskube_shared.behaviours.service import ServiceDetour
from chaoskube_shared.traffic import Tally, Window


def workload(kind="Deployment", replicas=3, container=(), pod=(), name="web", **spec):
    template = {
        "metadata": {"labels": {"app": "web"}},
        "spec": {"containers": [{"name": "web", "image": "web:1", **dict(container)}], **dict(pod)},
    }
    return {"kind": kind, "metadata": {"name": name}, "spec": {"replicas": replicas, "template": template, **spec}}


def kept_under(spec, *items):
    budget = {"kind": "PodDisruptionBudget", "metadata": {"name": "web"}, "spec": {"selector": {}} | spec}
    return [one.pods_kept_by_budgets for one in Application([*items, budget]).controllers]


def rolling(**fields):
    return {"type": "RollingUpdate", "rollingUpdate": fields}


def track_of(counts, floor=1):
    track = ReadyCounts()
    for second, ready in enumerate(counts):
        track.note(100 + second, ready, floor)
    return track


@given(st.lists(st.integers(0, 3), min_size=1, max_size=40), st.integers(1, 3), st.integers(0, 39))
def test_the_outage_is_the_time_below_the_floor_since_the_method_began(counts, floor, began):
    began = min(began, len(counts) - 1)
    outages = track_of(counts, floor).outages(100 + began, 100 + len(counts))
    assert spans.total(outages) == sum(ready < floor for ready in counts[began:])
    assert track_of(counts, floor).lowest(100 + began) == min(counts[began:])


@pytest.mark.parametrize(
    ("counts", "since", "seconds"),
    [([0, 0, 1, 0, 1], None, 1), ([0, 0, 1, 1], 90, 0), ([0, 0, 0], 90, 3), ([1, 0, 1], 90, 1)],
)
def test_a_first_start_is_no_outage_unless_it_never_ends(counts, since, seconds):
    assert spans.total(track_of(counts).outages(since, 100 + len(counts))) == seconds


@given(st.lists(st.integers(0, 9), min_size=1, max_size=2000))
def test_a_chart_keeps_the_lowest_point(counts):
    shown = track_of(counts).shown()
    assert (min(point["ready"] for point in shown), len(shown) <= 401) == (min(counts), True)


def request_log_of(failing, seconds, skipped=range(0), skew=5000):
    """Ten requests a second, by a clock that is `skew` ahead. `failing` holds the numbers of those that fail."""
    request_log = RequestLog(10)
    for numbers in itertools.batched(range(seconds * 10), 5):
        outcomes = {}
        for number in numbers:
            key, tally = "reset" if number in failing else "ok", Tally(1, skew + number / 10, skew + number / 10)
            outcomes[key] = outcomes[key] + tally if key in outcomes else tally
        began = skew + numbers[0] / 10
        for _ in range(0 if numbers[0] in skipped else 2):  # as when a log is read again
            request_log.add(
                "a", Window(began=began, ended=began + 0.5, outcomes=outcomes, told_at=began + 1), began + 1 - skew
            )
    return request_log


@given(st.lists(st.tuples(st.integers(0, 11_900), st.integers(1, 90)), max_size=5))
def test_a_long_run_keeps_its_counts_and_outages_in_little_memory(stretches):
    failing = {number for first, length in stretches for number in range(first, first + length)}
    request_log = request_log_of(failing, 1200)
    found = request_log.summary(0, 1200)
    truth = spans.merged((spans.Span(number / 10, number / 10 + 0.1) for number in failing), 1.001)
    assert (found.requests, found.failed, found.blind) == (12_000, len(failing), [])
    assert spans.total(found.outages) == pytest.approx(spans.total(truth), abs=1.01)
    assert len(request_log._windows) <= 1000


def test_what_no_client_told_of_is_blind():
    found = request_log_of(set(range(10, 40, 3)), 20, skipped=range(100, 130)).summary(0, 25)
    assert found.blind == [(10, 13), (20, 25)]
    assert (found.failed, found.failed_share) == (10, pytest.approx(0.36, abs=0.01))


@pytest.mark.parametrize(
    ("spec", "replicas", "floor"),
    [
        ({"minAvailable": 2}, 3, 2),
        ({"minAvailable": "50%"}, 3, 2),
        ({"maxUnavailable": "50%"}, 3, 1),
        ({"maxUnavailable": 0}, 3, 3),
        ({"minAvailable": 5}, 3, 3),
        ({"minAvailable": 2, "selector": {"matchLabels": {"app": "db"}}}, 3, 0),
    ],
)
def test_what_a_budget_demands(spec, replicas, floor):
    assert kept_under(spec, workload(replicas=replicas)) == [floor]


def test_a_shared_budget_demands_only_what_the_others_cannot_give():
    both = [workload(), workload(name="canary", replicas=1)]
    assert kept_under({"minAvailable": 3}, *both) == [2, 0]


@pytest.mark.parametrize(
    ("item", "lowest"),
    [
        (workload(replicas=3), 3),
        (workload(replicas=4), 3),
        (workload(strategy={"type": "Recreate"}), 0),
        (workload(strategy=rolling(maxSurge=0, maxUnavailable="10%")), 2),
        (workload(replicas=1, strategy=rolling(maxUnavailable=1)), 0),
        (workload("StatefulSet"), 2),
    ],
)
def test_how_far_a_rollout_may_go_down(item, lowest):
    assert workload_of(item).lowest_in_rollout == lowest


def test_limits_come_from_the_workloads_own_probes():
    probes = {
        "startupProbe": {"periodSeconds": 5, "failureThreshold": 12},
        "readinessProbe": {"initialDelaySeconds": 7},
    }
    assert workload_of(workload(container=probes, minReadySeconds=30)).start_seconds == 30 + 60 + 17 + 30


def pause(seconds):
    return {"lifecycle": {"preStop": {"exec": {"command": ["sh", "-c", f"sleep {seconds}; nginx -s quit"]}}}}


@pytest.mark.parametrize(
    ("item", "symptom", "lowest", "trigger", "advice"),
    [
        (workload(strategy={"type": "Recreate"}), "below-floor", 0, "rollout", ["spec.strategy to RollingUpdate"]),
        (workload(replicas=1, strategy=rolling(maxUnavailable=1)), "below-floor", 0, "rollout", ["maxUnavailable: 0"]),
        (workload("StatefulSet", 1), "below-floor", 0, "rollout", ["spec.replicas: 2"]),
        (workload(replicas=1), "below-floor", 0, "eviction", ["spec.replicas: 2"]),
        (workload("StatefulSet", 1, {"image": "redis:7"}), "below-floor", 0, "rollout", ["is erased", "It keeps data"]),
        (
            workload(replicas=1, container={"image": "postgres:17"}),
            "below-floor",
            0,
            "eviction",
            ["is erased", "It keeps data"],
        ),
        (workload(replicas=1, container={"image": "memcached:1"}), "below-floor", 0, "eviction", ["It keeps data"]),
        (workload(), "below-floor", 0, "eviction", ["PodDisruptionBudget with minAvailable: 1"]),
        (workload(), "lost-requests", 3, "rollout", ["containers[web].lifecycle.preStop.sleep.seconds: 5"]),
        (workload(container=pause(1)), "lost-requests", 3, "rollout", ["too short"]),
        (
            workload(container=pause(9)),
            "lost-requests",
            3,
            "rollout",
            ["Add spec.template.spec.containers[web].readinessProbe"],
        ),
        (
            workload(container=pause(9), pod={"terminationGracePeriodSeconds": 1}),
            "lost-requests",
            3,
            "rollout",
            ["terminationGracePeriodSeconds: 30"],
        ),
        (
            workload(container={"imagePullPolicy": "Always"}),
            "pull-auth",
            3,
            "rollout",
            ["imagePullPolicy: IfNotPresent"],
        ),
        (workload(container={"imagePullPolicy": "IfNotPresent"}), "pull-auth", 3, "rollout", []),
    ],
)
def test_advice_names_the_field_to_change_and_nothing_that_is_so_already(item, symptom, lowest, trigger, advice):
    facts = {"floor": 1, "lowest": lowest, "lost_pods": True, "triggers": {trigger}, "rules": [EndpointLag(delay=2)]}
    facts["lost_nodes"] = []
    lines = [
        line
        for family in FAMILIES.values()
        for line in family.advise(FailedWorkload(workload=workload_of(item), symptom=symptom, **facts))
    ]
    assert [wanted in line for wanted, line in zip(advice, lines, strict=True)] == [True] * len(advice)


@pytest.mark.parametrize(("app", "is_its_own"), [("web", True), ("backend", False)])
def test_a_workload_is_not_blamed_for_a_fault_on_its_own_service(app, is_its_own):
    found = workload_of(workload())
    broken = ServiceDetour(ns=found.ns, service=app, spec={"selector": {"app": app}}, outcome="503")
    facts = {"floor": 1, "lowest": 3, "lost_pods": False, "triggers": set(), "rules": [broken], "lost_nodes": []}
    lines = FAMILIES["traffic"].advise(FailedWorkload(workload=found, symptom="lost-requests", **facts))
    assert ["the fault itself made service/web fail" in line for line in lines] == [True] * is_its_own


def test_advice_points_at_no_log_that_the_undo_has_removed():
    facts = {"floor": 1, "lowest": 0, "lost_pods": True, "triggers": set(), "rules": [], "lost_nodes": []}
    case = FailedWorkload(workload=workload_of(workload()), symptom="restarted", logs_are_gone=True, **facts)
    (line,) = FAMILIES["workload"].advise(case)
    assert ("Its log is gone" in line, "--previous" in line) == (True, False)


@pytest.mark.parametrize(
    ("ports", "probe", "expected"),
    [
        ([{"port": 6379}], None, (6379, "tcp", "/")),
        ([{"port": 81, "name": "http-admin"}], None, (81, "http", "/")),
        (
            [{"port": 9}, {"port": 80, "targetPort": "web"}],
            {"httpGet": {"port": 8080, "path": "up"}},
            (80, "http", "/up"),
        ),
        ([{"port": 8080}], {"httpGet": {"port": "web", "scheme": "HTTPS"}}, (8080, "https", "/")),
        (
            [{"port": 53, "protocol": "UDP"}, {"port": 8080}],
            {"grpc": {"port": 8080, "service": "a"}},
            (8080, "grpc", "/a"),
        ),
        ([{"port": 5432}], {"httpGet": {"port": 8080, "path": "/up"}}, (5432, "tcp", "/")),
    ],
)
def test_requests_follow_the_service_and_the_readiness_probe(ports, probe, expected):
    container = {"ports": [{"name": "web", "containerPort": 8080}], "readinessProbe": probe or {}}
    service = {"kind": "Service", "metadata": {"name": "web"}, "spec": {"clusterIP": "10.96.0.9", "ports": ports}}
    target = target_of(
        Service(service), "shop", Pod({"spec": {"containers": [{"name": "web", **container}]}}), None, None, None
    )
    assert (target.port, target.protocol, target.path) == expected
