"""The model of a pod's life, against pods that are built to be at a known point of it."""

from hypothesis import given
from hypothesis import strategies as st

from chaoskube_faults._kube import objects
from chaoskube_faults._kube.pod_state import State, state_of, waiting_since
from chaoskube_faults._kube.workloads import slim_pod

TROUBLES = {
    State.CREATING: [{"waiting": {"reason": reason}} for reason in ("ContainerCreating", "PodInitializing")],
    State.PULL_FAILED: [{"waiting": {"reason": reason}} for reason in ("ErrImagePull", "ImagePullBackOff")],
    State.FAILING: [{"waiting": {"reason": "CrashLoopBackOff"}}, {"terminated": {"exitCode": 1}}],
}
NOT_ITS_TURN = {"waiting": {"reason": "PodInitializing"}}
inits = st.lists(st.sampled_from(["init", "sidecar"]), max_size=4)
troubles = st.sampled_from([(state, shown) for state, ways in TROUBLES.items() for shown in ways])


def stamp(second):
    return f"2027-01-15T08:00:{second:02}Z"


def passed(kind, number):
    if kind == "init":
        return {"state": {"terminated": {"exitCode": 0, "finishedAt": stamp(number + 2)}}}
    return {"state": {"running": {"startedAt": stamp(number + 2)}}, "started": True}


def pod(kinds, statuses, true=(), **metadata):
    """`statuses` has one entry for each of `kinds`, and then one for each ordinary container."""
    named = [status | {"name": f"c{number}"} for number, status in enumerate(statuses)]
    specs = [{"name": status["name"], "image": "web"} for status in named]
    for spec, kind in zip(specs, kinds, strict=False):
        spec.update({"restartPolicy": "Always"} if kind == "sidecar" else {})
    conditions = [{"type": kind, "status": "True", "lastTransitionTime": stamp(1)} for kind in ("PodScheduled", *true)]
    return {
        "kind": "Pod",
        "metadata": {"name": "a", "uid": "a", "creationTimestamp": stamp(0), **metadata},
        "spec": {"nodeName": "n", "initContainers": specs[: len(kinds)], "containers": specs[len(kinds) :]},
        "status": {
            "phase": "Running",
            "conditions": conditions,
            "initContainerStatuses": named[: len(kinds)],
            "containerStatuses": named[len(kinds) :],
        },
    }


def running(kinds, true, **metadata):
    return pod(kinds, [passed(kind, n) for n, kind in enumerate([*kinds, "sidecar"])], true, **metadata)


def read(made):
    """Watches keep only a part of each pod, which must tell the same."""
    assert (state_of(slim_pod(made)), waiting_since(slim_pod(made))) == (state_of(made), waiting_since(made))
    return state_of(made)


@given(inits, inits, troubles)
def test_the_first_container_that_is_not_past_decides_whatever_runs_before_it(before, after, trouble):
    statuses = [passed(kind, n) for n, kind in enumerate(before)] + [{"state": trouble[1]}]
    made = pod([*before, *after], statuses + [{"state": NOT_ITS_TURN}] * len(after))
    assert read(made) == trouble[0]
    assert waiting_since(made) == objects.epoch(stamp(len(before) + 1))


@given(inits, st.sampled_from(["init", "sidecar"]))
def test_a_pod_whose_init_container_runs_is_not_stuck_creating(before, kind):
    statuses = [passed(found, n) for n, found in enumerate(before)]
    statuses += [{"state": {"running": {}}, "started": kind == "init"}, {"state": NOT_ITS_TURN}]
    assert read(pod([*before, kind], statuses)) == State.INITIALIZING


@given(inits, troubles, st.booleans())
def test_one_running_container_does_not_hide_another_that_waits(kinds, trouble, first):
    ordinary = [passed("sidecar", 9), {"state": trouble[1]}][:: 1 if first else -1]
    assert read(pod(kinds, [passed(kind, n) for n, kind in enumerate(kinds)] + ordinary)) == trouble[0]


@given(inits)
def test_ready_containers_do_not_make_a_ready_pod(kinds):
    conditions = [(), ("ContainersReady",), ("ContainersReady", "Ready")]
    assert [read(running(kinds, true)) for true in conditions] == [State.NOT_READY, State.READINESS_GATED, State.READY]


@given(inits, st.sampled_from([(), ("ContainersReady", "Ready")]), st.sampled_from(["Succeeded", "Failed"]))
def test_a_deleted_pod_is_terminating_until_it_is_gone(kinds, true, end):
    deleted, kept = running(kinds, true, deletionTimestamp=stamp(30)), running(kinds, true)
    assert read(deleted) == State.STOPPING
    deleted["status"]["phase"] = kept["status"]["phase"] = end
    assert (read(deleted), read(kept)) == (State.HELD, State.FINISHED)


def test_a_scheduling_gate_is_told_from_a_lack_of_room():
    def unplaced(reason):
        condition = {"type": "PodScheduled", "status": "False", "reason": reason}
        made = pod([], [{}]) | {"status": {"phase": "Pending", "conditions": [condition]}}
        del made["spec"]["nodeName"]
        return read(made)

    assert (unplaced("SchedulingGated"), unplaced("Unschedulable")) == (State.SCHEDULING_GATED, State.UNSCHEDULED)
