"""Holds the probes for pods that stop badly, and for what that does to nodes."""

from collections import Counter

from chaoskube_faults._faults.activities.activity import probe
from chaoskube_faults._faults.activities.context import Context
from chaoskube_faults._faults.activities.probing import (
    ProbeOutcome,
    nothing_matches,
    nothing_to_check,
    over_limit,
    settle,
    settle_selection,
)
from chaoskube_faults._inputs.phrases import counted, some_of
from chaoskube_faults._inputs.selectors import EVERYTHING
from chaoskube_faults._inputs.toolkit import Values
from chaoskube_faults._inputs.values import (
    ALL_NAMESPACES,
    Count,
    Duration,
    Name,
    Namespace,
    NamespaceOrAll,
    Seconds,
    Selector,
)
from chaoskube_faults._kube import Json, Query, kube, objects, tolerating, units
from chaoskube_faults._kube.model import Application, Budget, Pod
from chaoskube_faults._kube.permissions import needs
from chaoskube_faults._kube.pod_state import TERMINATING, State, state_of
from chaoskube_faults._kube.symptoms import Symptom
from chaoskube_faults._kube.workloads import (
    TO_READ_WORKLOADS,
    Selection,
    node_query,
    selection_name,
    slim_pod,
)

from ._drain import Drain
from ._overflow import explain, fails_to_kill, overflows, stop_began

__all__ = [
    "no_failed_kills",
    "no_overflowing_grace_periods",
    "no_pods_stuck_terminating",
    "node_drains_within",
    "pod_slots_free",
]

_UNFINISHED = "status.phase!=Succeeded,status.phase!=Failed"
_TO_READ_NODES = needs("cluster", "list watch", kube.NODES, kube.PODS)


@probe(TO_READ_WORKLOADS)
def no_pods_stuck_terminating(
    ctx: Context, ns: Namespace = "default", label_selector: Selector = EVERYTHING, limit: Duration = 60
) -> ProbeOutcome:
    """True unless a selected pod stays `Terminating` for longer than `limit`.

    If pods are terminating when it is called, it waits to see whether they are gone in time.
    """
    history, counts_from = ctx.history(ns), ctx.run.clock.counts_from()

    def judge(selection: Selection, _: list[Json]) -> ProbeOutcome:
        # Once its containers have stopped, a pod's own stamps no longer tell when its stop began.
        stays = history.stays(State.STOPPING, label_selector, counts_from)
        times = {stay.pod["metadata"]["uid"]: (int(stay.seconds), stay.pod) for stay in stays if stay.seconds > limit}
        for pod in (pod for pod in selection.pods if state_of(pod) in TERMINATING):
            seen = times.get(pod["metadata"]["uid"], (0,))[0]
            times[pod["metadata"]["uid"]] = max(int(ctx.api.now() - stop_began(pod)), seen), pod
        if not times:
            return ProbeOutcome(True, f"none of {counted(len(selection.pods), 'pod')} is Terminating")
        ranked = sorted(times.values(), key=lambda found: -found[0])
        lines = [
            f"{objects.title_of(pod)} has been Terminating for {units.format_seconds(taken)}{_holder(pod)}"
            for taken, pod in ranked
        ]
        symptom = Symptom.FINALIZER if state_of(ranked[0][1]) == State.HELD else Symptom.TERMINATING
        return ProbeOutcome(False, some_of(lines), ranked[0][0], limit, symptom=symptom, final=ranked[0][0] > limit)

    return settle_selection(ctx.api, ns, label_selector, judge, limit + 2)


@probe(TO_READ_WORKLOADS)
def no_failed_kills(
    ctx: Context,
    ns: Namespace = "default",
    label_selector: Selector = EVERYTHING,
    within: Seconds = 30,
    look_back: Duration | None = None,
) -> ProbeOutcome:
    """True if the kubelet reported no `FailedKillPod` for a selected pod during the run, or in the last `look_back`.

    While pods are terminating, it keeps watching for up to `within`.
    """

    def judge(selection: Selection, events: list[Json]) -> ProbeOutcome:
        failures = {
            objects.subject_of(event): f"{objects.subject_of(event)}: FailedKillPod, {event['message']}"
            for event in selection.concerned_by(events)
            if event.get("reason") == "FailedKillPod" and objects.last_seen(event) >= ctx.since(look_back)
        }
        if failures:
            return ProbeOutcome(False, some_of(list(failures.values())), symptom=Symptom.OVERFLOW)
        if any(state_of(pod) == State.STOPPING for pod in selection.pods):
            return ProbeOutcome(True, "the kubelet reported no FailedKillPod for the selected pods", final=False)
        # The event can be lost, and with such a value the kubelet's first try always fails.
        for stay in ctx.history(ns).ended_stays(
            State.STOPPING, label_selector, ctx.since(look_back) - ctx.api.clock_skew
        ):
            if fails_to_kill(seconds := stay.pod["metadata"].get("deletionGracePeriodSeconds", 0)):
                return ProbeOutcome(
                    False,
                    f"{objects.title_of(stay.pod)} was deleted with a grace period that overflows. {explain(seconds)}",
                    symptom=Symptom.OVERFLOW,
                )
        return ProbeOutcome(True, "the kubelet reported no FailedKillPod for the selected pods")

    return settle_selection(ctx.api, ns, label_selector, judge, within)


@probe(_TO_READ_NODES)
def pod_slots_free(
    ctx: Context, label_selector: Selector = EVERYTHING, at_least: Count = 1, within: Seconds = 0
) -> ProbeOutcome:
    """True once each node that `label_selector` selects has room for `at_least` more pods under its `maxPods`.

    A `Terminating` pod still counts. It waits up to `within`.
    """

    def judge(lists: list[list[Json]]) -> ProbeOutcome:
        if not lists[0]:
            return nothing_matches(f"the node labels {label_selector}")
        taken = Counter(pod["spec"].get("nodeName") for pod in lists[1])
        stopping = Counter(pod["spec"].get("nodeName") for pod in lists[1] if objects.is_terminating(pod))
        slots = {objects.name_of(node): objects.pod_slots_of(node) for node in lists[0]}
        free, name = min((total - taken[name], name) for name, total in slots.items())
        message = (
            f"node/{name} has {free} of {slots[name]} pod slots free (maxPods), with {stopping[name]} taken by "
            "Terminating pods"
        )
        if not (ok := free >= at_least):
            message += f", and the probe needs room for {counted(at_least, 'more pod')}"
        return ProbeOutcome(ok, message, free, at_least, "slots", None if ok else Symptom.POD_SLOTS, final=ok)

    return settle(
        ctx.api,
        [node_query(label_selector), Query(kube.PODS, fields=_UNFINISHED, keep=slim_pod)],
        judge,
        max(within - ctx.waited(), 0),
    )


def _drain(ctx: Context, given: Values) -> Drain:
    name, ns, labels = given["name"], given["ns"], str(given["label_selector"])
    return ctx.run.observers.find_or_start(Drain, (name, ns, labels), lambda: Drain(ctx.api, name, ns, labels))


@probe(_TO_READ_NODES, observe=_drain)
def node_drains_within(
    ctx: Context, name: Name, limit: Duration, ns: Namespace | None = None, label_selector: Selector = EVERYTHING
) -> ProbeOutcome:
    """True if the node `name` runs only DaemonSet and static pods at most `limit` after it was cordoned.

    It only watches, so start the drain before it, for example with `drain_node`. `ns` and `label_selector` limit which
    pods must have left.
    """
    drain = _drain(ctx, {"name": name, "ns": ns, "label_selector": label_selector})
    drain.view.until(lambda *_: drain.cordoned_at, limit)
    if not drain.cordoned_at:
        return nothing_to_check(
            f"node/{name} is not cordoned, so there is no drain to time. Put drain_node before this probe"
            if drain.exists
            else f"node/{name} does not exist"
        )
    drain.view.until(lambda *_: not drain.left, max(limit - drain.seconds, 0))
    if error := drain.view.error:
        raise error
    if pods := list(drain.left.copy().values()):
        obstacles = [_obstacle(ctx, pod) for pod in pods]
        symptom = next(
            (found.symptom for found in obstacles if found.symptom != Symptom.TERMINATING), Symptom.TERMINATING
        )
        return ProbeOutcome(False, some_of([found.message for found in obstacles]), None, limit, symptom=symptom)
    message, ok = f"node/{name} was drained in {units.format_seconds(drain.seconds)}", drain.seconds <= limit
    message += over_limit(drain.seconds, limit)
    return ProbeOutcome(ok, message, drain.seconds, limit, symptom=None if ok else Symptom.TERMINATING)


@probe(TO_READ_WORKLOADS | needs("target", "list", kube.JOBS, kube.CRON_JOBS))
def no_overflowing_grace_periods(
    ctx: Context, ns: NamespaceOrAll = "default", label_selector: Selector = EVERYTHING
) -> ProbeOutcome:
    """True if no selected pod, workload, Job or CronJob has a `terminationGracePeriodSeconds` that overflows.

    Kubernetes converts the value to 64-bit nanoseconds, which hold about 292 years.
    """
    one_ns = None if ns == ALL_NAMESPACES else ns
    selection = Selection.read(ctx.api, one_ns, label_selector)
    jobs = Application(job for kind in (kube.JOBS, kube.CRON_JOBS) for job in Query(kind, one_ns).list(ctx.api))
    workloads = selection.workloads + [job for job in jobs.controllers if label_selector.matches(job.pod.labels)]
    checked = [(workload.raw, workload.pod) for workload in workloads] + [(pod, Pod(pod)) for pod in selection.pods]
    if not checked:
        return nothing_matches(selection_name(ns, label_selector))
    bad = [
        f"{objects.title_of(item)} in {item['metadata']['namespace']} has a terminationGracePeriodSeconds that "
        f"overflows. {explain(seconds)}"
        for item, pod in checked
        if overflows(seconds := pod.grace_seconds)
    ]
    if bad:
        return ProbeOutcome(False, some_of(bad), symptom=Symptom.OVERFLOW)
    return ProbeOutcome(
        True,
        f"no terminationGracePeriodSeconds is large enough to overflow, in the {counted(len(checked), 'object')} "
        "checked",
    )


def _obstacle(ctx: Context, pod: Json) -> ProbeOutcome:
    """Say why a pod has not left its node."""
    ns = pod["metadata"]["namespace"]
    title = f"{objects.title_of(pod)} in {ns}"
    if state_of(pod) in TERMINATING:
        symptom = Symptom.FINALIZER if _holder(pod) else Symptom.TERMINATING
        return ProbeOutcome(False, f"{title} is still Terminating{_holder(pod)}", symptom=symptom)
    with tolerating(403):
        for budget in map(Budget, ctx.budgets(ns)):
            if budget.covers(objects.labels_of(pod)) and not budget.status.get("disruptionsAllowed"):
                return ProbeOutcome(
                    False,
                    f"{title} is still on the drained node, because {budget.title} allows no eviction",
                    symptom=Symptom.BUDGET,
                )
    return ProbeOutcome(
        False, f"{title} is still on the drained node, and has not been evicted", symptom=Symptom.TERMINATING
    )


def _holder(pod: Json) -> str:
    finalizers = pod["metadata"].get("finalizers")
    return f", waiting on the finalizer {finalizers[0]}" if finalizers and state_of(pod) == State.HELD else ""
