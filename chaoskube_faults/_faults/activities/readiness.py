"""Waits for pods to be Ready, for the steady-state probe and the recovery probe."""

import math
from dataclasses import replace

from chaoskube_faults._inputs.phrases import counted, some_of
from chaoskube_faults._inputs.selectors import LabelSelector
from chaoskube_faults._kube import Json, objects, pulls
from chaoskube_faults._kube.client.connect import Cluster
from chaoskube_faults._kube.pod_state import State
from chaoskube_faults._kube.readiness import Diagnosis, laggards
from chaoskube_faults._kube.workloads import Selection, event_query, selection_name, selection_queries

from .context import Context
from .probing import ProbeOutcome, Stopwatch, nothing_matches, settle

_RETRY_LAG = 15  # after a back-off has run out, the kubelet tries again only at its next pod sync


def await_ready(
    api: Cluster, ns: str, selector: LabelSelector, within: float, at_least: int | None = None, hold_for: float = 0
) -> ProbeOutcome:
    name, stopwatch = selection_name(ns, selector), Stopwatch()
    selection = Selection(selector, [], [])

    def judge(lists: list[list[Json]]) -> ProbeOutcome:
        nonlocal selection
        if not (selection := Selection.of(selector, lists)):
            return nothing_matches(name)
        ready = sum(map(objects.is_ready, selection.pods))
        ok = ready >= at_least if at_least else ready > 0 and not laggards(selection)
        return ProbeOutcome(ok, f"{counted(ready, 'pod')} Ready for {name}", stopwatch.seconds, within, final=ok)

    finding = settle(api, selection_queries(api, ns, selector), judge, within, hold_for)
    if finding.ok or not selection:
        return finding
    diagnosis = Diagnosis(selection, event_query(ns).list(api), api.now())
    causes = [diagnosis.of(item, problem) for item, problem in laggards(selection)]
    lines = [f"{finding.message}, and the probe needs {at_least or 1}"] if at_least or not causes else []
    symptom = next((cause.symptom for cause in causes if cause.symptom), None)
    return replace(finding, message=some_of(lines + [cause.text for cause in causes]), measured=None, symptom=symptom)


def ready_since(api: Cluster, ns: str, selector: LabelSelector, at_least: int | None = None) -> float:
    """Return when the last of the Ready pods became so, or the first `at_least` of them, in whole seconds."""
    ready = filter(objects.is_ready, Selection.read(api, ns, selector).pods)
    stamps = (objects.condition_of(pod, "Ready").get("lastTransitionTime") for pod in ready)
    return max(sorted(map(objects.epoch, filter(None, stamps)))[:at_least], default=0)


def await_recovery(
    ctx: Context, ns: str, selector: LabelSelector, limit: float, at_least: int | None = None
) -> ProbeOutcome:
    """Wait for Ready pods, counting from the end of the last fault. The kubelet's pull back-off extends `limit`."""
    api = ctx.api
    ends = [fault.result["ended"] + api.clock_skew for fault in ctx.run.faults if fault.result["ended"]]
    ended = max(ends, default=api.now())
    waits = [pulls.longest_back_off(pod, ended) for pod in Selection.read(api, ns, selector).pods]
    stays = ctx.history(ns).stays(State.PULL_FAILED, selector, ended - api.clock_skew)  # of pods that have it by now
    back_off = max([*waits, *(pulls.longest_back_off(stay.pod, ended) for stay in stays)], default=0)
    back_off = round(back_off + _RETRY_LAG) if back_off else 0
    finding = await_ready(api, ns, selector, max(ended + back_off + limit - api.now(), 0), at_least)
    if not finding.ok:
        return replace(finding, limit=limit + back_off)
    taken = max(math.ceil(ready_since(api, ns, selector, at_least) - ended), 0)
    last = "the last fault" if ends else "the method"
    when = f"{taken}s after {last} ended" if taken else f"when {last} ended"
    message = f"the pods for {selection_name(ns, selector)} were Ready {when}"
    if back_off and taken:
        message += (
            f" (the limit was extended by {back_off}s, because the kubelet waits before it retries a failed image pull)"
        )
    return ProbeOutcome(taken <= limit + back_off, message, taken, limit + back_off)
