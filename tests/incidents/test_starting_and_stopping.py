"""Each rule on how pods start and stop tells a weak workload from a sound one that looks like it."""

import pytest

from support.fleets import IMAGE, PROBED, budget, pausing, service, sound, workload
from support.predicted import finding, fixed, fleet_of, predicted, stating

PAUSE, NO_PAUSE = pausing(5), ["no-pre-stop-pause"]
FRONT = {"name": "nginx", "image": "nginx:1", "ports": [{"containerPort": 8080}], **PROBED}
PHP = {"name": "php", "image": "php:8-fpm"}
APP = {"name": "app", "image": f"{IMAGE}:1", **PROBED}
FOR_CALLERS = service() | {"metadata": {"name": "callers", "namespace": "shop"}}
EXPORTER = {"name": "stats", "image": "nginx-prometheus-exporter:1", "ports": [{"containerPort": 9113}]}
SIDECAR = FRONT | {"restartPolicy": "Always"}
LIVENESS = {"livenessProbe": {"httpGet": {"port": 8080}, "initialDelaySeconds": 10}}


def running(*containers, sidecars=(), **served):
    return serving(pod={"containers": list(containers), "initContainers": list(sidecars)}, served=served)


def serving(served=(), **changes):
    own, front, limit = sound(**changes)
    return [own, front | {"spec": front["spec"] | dict(served)}, limit]


def hooked(handler, **changes):
    return sound(container={"lifecycle": {"preStop": handler}}, **changes)


def script(text, **changes):
    return hooked({"exec": {"command": ["sh", "-c", text]}}, **changes)


def unprobed(**container):
    return [workload(replicas=2, container=PAUSE | container), service(), budget(maxUnavailable=1)]


def ready_after(seconds, **container):
    probe = {"readinessProbe": {"httpGet": {"port": 8080}, "initialDelaySeconds": seconds}}
    return sound(container=PAUSE | LIVENESS | probe | container)


def grace(seconds):
    return {"terminationGracePeriodSeconds": seconds}


CASES = {
    "php behind nginx stops at once": (running(FRONT | PAUSE, PHP), NO_PAUSE),
    "both pause": (running(FRONT | PAUSE, PHP | PAUSE), []),
    "an exporter needs no pause": (
        running(EXPORTER, FRONT | PAUSE, ports=[{"name": "a", "port": 9113}, {"name": "b", "port": 8080}]),
        [],
    ),
    "nor does a log shipper": (running(APP | PAUSE, {"name": "ship", "image": "fluent-bit:3"}), []),
    "a pause on the log shipper": (running(APP, {"name": "ship", "image": "fluent-bit:3"} | PAUSE), NO_PAUSE),
    "a database proxy stops at once": (running(APP | PAUSE, {"name": "db", "image": "cloud-sql-proxy:2"}), NO_PAUSE),
    "as a sidecar it waits": (
        running(APP | PAUSE, sidecars=[{"name": "db", "image": "cloud-sql-proxy:2", "restartPolicy": "Always"}]),
        [],
    ),
    "a container called on localhost": (
        running(APP | PAUSE | {"args": ["--pdf=localhost:70"]}, PHP | {"ports": [{"containerPort": 70}]}),
        NO_PAUSE,
    ),
    "a worker beside the server": (running(APP | PAUSE, {"name": "worker", "image": f"{IMAGE}:1"}), []),
    "a sidecar in front waits for the server": (running(PHP | PAUSE, sidecars=[SIDECAR]), []),
    "the server does not wait for the sidecar": (running(PHP, sidecars=[SIDECAR | PAUSE]), NO_PAUSE),
    "a shared Service": ([*sound(container={}), workload("canary", labels={"app": "web"})], NO_PAUSE),
    "a shared Service, with a pause": ([*sound(), workload("canary", labels={"app": "web"})], []),
    "a named port that it lacks": (serving({"ports": [{"port": 1, "targetPort": "admin"}]}, container={}), []),
    "sleep 0": (script("sleep 0"), NO_PAUSE),
    "a signal and then a sleep": (script("nginx -s quit; sleep 9"), NO_PAUSE),
    "a sleep and then a signal": (script("sleep 9; nginx -s quit"), []),
    "a sleep in the background": (script("sleep 9 &"), NO_PAUSE),
    "a loop": (script("while [ -e /busy ]; do sleep 1; done"), []),
    "tcpSocket": (hooked({"tcpSocket": {"port": 8080}}), NO_PAUSE),
    "httpGet": (hooked({"httpGet": {"port": 8080}}), []),
    "the grace period cuts the pause": (script("sleep 9", pod=grace(0)), ["short-grace-period"]),
    "it cuts an endless one late enough": (script("sleep infinity"), []),
    "no readiness probe": (unprobed(), ["no-readiness-probe"]),
    "a liveness probe is none": (unprobed(**LIVENESS), ["no-readiness-probe"]),
    "a startup probe does as well": (unprobed(startupProbe={"tcpSocket": {"port": 8080}}), []),
    "a probe on the exporter only": (
        running(PHP | PAUSE, EXPORTER | {"readinessProbe": {"tcpSocket": {"port": 9113}}}),
        ["no-readiness-probe"],
    ),
    "no probe, and only metrics": (
        [unprobed()[0], serving({"ports": [{"name": "metrics", "port": 8080}]})[1]],
        [],
    ),
    "it starts at once": (stating(unprobed(), starts_in="200ms"), []),
    "pods that are not ready": (serving({"publishNotReadyAddresses": True}), ["publishes-not-ready-pods"]),
    "a headless peer Service": (serving({"publishNotReadyAddresses": True, "clusterIP": "None"}), []),
    "a peer Service with an address, beside one for callers": (
        [*serving({"publishNotReadyAddresses": True}, kind="StatefulSet", serviceName="web"), FOR_CALLERS],
        [],
    ),
    "a peer Service that is the only one with an address": (
        serving({"publishNotReadyAddresses": True}, kind="StatefulSet", serviceName="web"),
        ["publishes-not-ready-pods"],
    ),
    "liveness gives up first": (ready_after(90), ["killed-while-starting"]),
    "liveness waits": (ready_after(35), []),
    "a startup probe holds it back": (ready_after(90, startupProbe={"tcpSocket": {"port": 8080}}), []),
    "it is known to start sooner": (stating(ready_after(90), starts_in="5s"), []),
    "it is known to start later": (stating(ready_after(0), starts_in="45s"), ["killed-while-starting"]),
    "it serves on by itself": (stating(sound(container={}), serves_after_sigterm="10s"), []),
    "but not for long": (stating(sound(container={}), serves_after_sigterm="1s"), NO_PAUSE),
    "its strategy still counts": (
        stating(sound(container={}, strategy={"type": "Recreate"}), serves_after_sigterm="10s"),
        ["recreate-strategy"],
    ),
    "long requests": (stating(sound(), longest_request="8s"), ["pause-shorter-than-requests"]),
    "long requests that it finishes": (stating(sound(), longest_request="8s", finishes_requests="true"), []),
    "but not within the grace period": (
        stating(sound(), longest_request="28s", finishes_requests="true"),
        ["short-grace-period"],
    ),
    "it exits in mid-request": (
        stating(sound(), longest_request="300ms", finishes_requests="false"),
        ["requests-cut-off"],
    ),
    "its requests are too brief for that": (stating(sound(), longest_request="2ms", finishes_requests="false"), []),
}


@pytest.mark.parametrize(("items", "causes"), CASES.values(), ids=CASES)
def test_the_causes_and_their_fix(items, causes):
    found = finding(items)
    assert found["causes"] == causes
    assert bool(found["fix"] or found["advice"]) == bool(causes)
    if found["fix"]:
        fixed(items)


@pytest.mark.parametrize(
    ("case", "words"),
    [
        ("a loop", "does not tell how long"),
        ("httpGet", "does not tell how long"),
        ("sleep 0", "chaoskube-faults/serves-after-sigterm"),
        ("a worker beside the server", "no request passes through the container worker"),
        ("both pause", "also pass through the container php"),
        ("no readiness probe", "chaoskube-faults/starts-in"),
        ("liveness gives up first", "first 90 s"),
    ],
)
def test_what_is_not_known_is_assumed_aloud(case, words):
    assert words in " ".join(finding(CASES[case][0])["assumes"])


def test_nothing_is_assumed_once_the_facts_are_stated():
    assert finding(stating(sound(), finishes_requests="true"))["assumes"] == []


def test_the_pause_goes_on_each_container_that_needs_it():
    pod = fixed(running(FRONT, PHP, EXPORTER)).pod
    assert [bool(container.pre_stop) for container in pod.containers] == [True, True, False]


def test_a_pause_replaces_another_handler():
    assert fixed(CASES["tcpSocket"][0]).pod.containers[0].pre_stop == {"sleep": {"seconds": 5}}


def test_before_the_sleep_action_a_pause_is_a_command():
    assert "only from 1.30" in finding(sound(), kubernetes="1.29")["reason"]
    assert fixed(sound(), kubernetes="1.29").pod.containers[0].pre_stop == {"exec": {"command": ["sleep", "5"]}}


def test_a_hook_that_does_other_work_is_not_overwritten():
    assert finding(script("touch /draining; sleep 1"))["fix"] is None


def test_fixes_are_sized_from_the_facts():
    pod = fixed(stating(ready_after(0), longest_request="40s", starts_in="2m")).pod
    startup = pod.containers[0].raw["startupProbe"]
    assert pod.containers[0].pre_stop == {"sleep": {"seconds": 45}}
    assert pod.grace_seconds > 45
    assert (startup["failureThreshold"] - 1) * startup["periodSeconds"] > 120


@pytest.mark.parametrize(
    ("text", "breaks"),
    [("sleep infinity", True), ("kill 1; sleep 900", True), ("until /idle; do sleep 900; done", False)],
)
def test_a_hook_against_a_drain(text, breaks):
    found = finding(script(text, pod=grace(86400)), "long-grace")
    assert (bool(found["causes"]), bool(found["assumes"])) == (breaks, not breaks)


def test_a_shorter_grace_period_shortens_a_sidecars_sleep():
    items = sound(pod=grace(3600) | {"initContainers": [SIDECAR | pausing(900)]})
    pod = fixed(items, "long-grace").pod
    assert pod.init_containers[0].pre_stop["sleep"]["seconds"] <= pod.grace_seconds == 300


def test_a_long_hook_that_no_patch_can_shorten_gets_advice_and_keeps_its_grace_period():
    hook = {"lifecycle": {"preStop": {"exec": {"command": ["sleep", "3000"]}}}}
    items = sound(container=hook, pod={"terminationGracePeriodSeconds": 3600})
    found = predicted(fleet_of(items), "long-grace")
    assert not found.changes
    assert "Shorten the preStop hook of the container main in deployment/web to 270 s or less" in str(found.finding)
