"""Holds the probes for admission."""

import math

from chaoskube_faults._faults.activities.activity import probe
from chaoskube_faults._faults.activities.context import Context
from chaoskube_faults._faults.activities.manifests import canary_pod, load_manifests
from chaoskube_faults._faults.activities.probing import (
    ProbeOutcome,
    Stopwatch,
    nothing_to_check,
    over_limit,
    settle_selection,
)
from chaoskube_faults._inputs.phrases import counted, some_of
from chaoskube_faults._inputs.selectors import EVERYTHING, LabelSelector
from chaoskube_faults._inputs.values import Duration, Namespace, Seconds, Selector, Text
from chaoskube_faults._kube import ApiError, Json, Query, kube, objects, units
from chaoskube_faults._kube.discovery import Served, find_kind, find_resource
from chaoskube_faults._kube.model.webhooks import DEADLINE, takes_in
from chaoskube_faults._kube.owners import is_reached
from chaoskube_faults._kube.permissions import needs
from chaoskube_faults._kube.symptoms import Symptom
from chaoskube_faults._kube.workloads import TO_READ_WORKLOADS, Selection, selection_name
from chaoskube_shared.retries import ONCE, patiently

from ._injection import pods_are_injected
from ._rules import KINDS, Operation

__all__ = ["admitted_within", "no_failed_creates", "pods_are_injected", "webhook_timeouts_fit"]


@probe(TO_READ_WORKLOADS | needs("target", "create", kube.PODS))
def admitted_within(
    ctx: Context,
    limit: Duration,
    ns: Namespace = "default",
    label_selector: Selector = EVERYTHING,
    manifest: Text | None = None,
) -> ProbeOutcome:
    """True if the API server admits a new object within `limit`. It is a server-side dry run, so nothing is stored.

    The object is the first one in the file `manifest`. Without that, it is a pod of the workload that `label_selector`
    selects, or else a minimal pod with the selector's labels.
    """
    if manifest:
        body = load_manifests([manifest], ctx.run.folders, ctx.configuration)[0]
    else:
        body = _sample_pod(ctx, ns, label_selector)
    served = find_kind(ctx.api, body)
    body["metadata"] = body["metadata"] | {"namespace": ns if served.namespaced else None}

    def refused(error: ApiError, seconds: float | None) -> ProbeOutcome:
        return ProbeOutcome(
            False,
            f"a test {body['kind']} (a dry run) was refused by the API server: {error}",
            seconds,
            limit,
            symptom=Symptom.ADMISSION,
        )

    def time_one_try() -> ProbeOutcome:
        """Time one request. The wait for a busy API server is no part of admission."""
        stopwatch = Stopwatch()
        try:
            ctx.api.create(served.resource, body, dryRun="All", timeout=2 * DEADLINE, patience=ONCE)
        except ApiError as error:
            # Slow webhooks end in the server's own timeout, and a quicker second try must not hide that.
            timed_out = error.status >= 500 and stopwatch.seconds > min(limit, DEADLINE)
            if (error.trouble and not timed_out) or error.status in (0, 401) or "cannot create resource" in str(error):
                raise
            return refused(error, stopwatch.seconds)
        taken = stopwatch.seconds
        message = f"the API server admitted a test {body['kind']} (a dry run) in {units.format_seconds(taken)}"
        message += over_limit(taken, limit)
        return ProbeOutcome(taken <= limit, message, taken, limit, symptom=Symptom.ADMISSION if taken > limit else None)

    try:
        return patiently(time_one_try)
    except ApiError as error:
        if error.status != 500:
            raise
        return refused(error, None)  # it lasts, as when a webhook's patch does not apply


@probe(TO_READ_WORKLOADS)
def no_failed_creates(
    ctx: Context,
    ns: Namespace = "default",
    label_selector: Selector = EVERYTHING,
    within: Seconds = 45,
    look_back: Duration | None = None,
) -> ProbeOutcome:
    """True if no selected workload has failed to create a pod (`FailedCreate`) during the run, or in the last
    `look_back`.

    While a workload lacks pods, it waits up to `within`, and is false if they have still not been created.
    """

    def judge(selection: Selection, events: list[Json]) -> ProbeOutcome:
        if not selection.controllers:
            return nothing_to_check(
                f"no Deployment, StatefulSet or other workload matches {selection_name(ns, label_selector)}. Check "
                "the probe's `ns` and `label_selector`"
            )
        failures = {
            objects.subject_of(event): f"{objects.subject_of(event)}: FailedCreate, {event['message']}"
            for event in selection.concerned_by(events)
            if event.get("reason") == "FailedCreate" and objects.last_seen(event) >= ctx.since(look_back)
        }
        failures = _refused_creates(ctx, ns, selection, ctx.since(look_back)) | failures
        if failures:
            return ProbeOutcome(False, some_of(sorted(failures.values())), symptom=Symptom.ADMISSION)
        if selection.missing:
            return ProbeOutcome(
                False,
                f"the selected workloads still lack {counted(selection.missing, 'pod')}, not created yet",
                symptom=Symptom.ADMISSION,
                final=False,
            )
        return ProbeOutcome(
            True, f"no pod creation failed (no FailedCreate from {counted(len(selection.controllers), 'controller')})"
        )

    return settle_selection(ctx.api, ns, label_selector, judge, within)


@probe(needs("cluster", "list", *KINDS.values()) | needs("cluster", "get", kube.NAMESPACES))
def webhook_timeouts_fit(
    ctx: Context,
    ns: Namespace = "default",
    resource: Text = "pods",
    operation: Operation = "CREATE",
    label_selector: Selector = EVERYTHING,
    limit: Duration = DEADLINE,
) -> ProbeOutcome:
    """True if the timeouts of the admission webhooks for one kind of request add up to less than `limit`.

    The request is an `operation` on a `resource` in `ns`, with the labels of `label_selector`. The default `limit` is
    the API server's own. Mutating webhooks are called in turn, so their timeouts add up, twice with
    `reinvocationPolicy: IfNeeded`. Validating ones are called together, so only the longest counts.
    """
    if not (namespace := ctx.api.find(kube.NAMESPACES.at(name=ns))):
        return nothing_to_check(f"the namespace {ns} does not exist")
    served = find_resource(ctx.api, resource)

    def timeouts(kind: str) -> list[tuple[int, str]]:
        return [
            (hook["timeoutSeconds"] * (2 if hook.get("reinvocationPolicy") == "IfNeeded" else 1), hook["name"])
            for configuration in Query(KINDS[kind]).list(ctx.api)
            for hook in configuration.get("webhooks", ())
            if _is_called(hook, served, operation, namespace, label_selector)
        ]

    worst = sorted(timeouts("mutating") + sorted(timeouts("validating"))[-1:], reverse=True)
    total = sum(seconds for seconds, _ in worst)
    message = (
        f"if they all hang, admission webhooks can hold up a request to {operation} {served} in {ns} for {total}s, "
        f"against a limit of {units.format_seconds(limit)}"
    )
    if worst:
        message += f": {some_of([f'{name} {seconds}s' for seconds, name in worst])}"
    return ProbeOutcome(total < limit, message, total, limit, symptom=None if total < limit else Symptom.ADMISSION)


def _refused_creates(ctx: Context, ns: str, selection: Selection, since: float) -> dict[str, str]:
    """Find refused pods by the controllers' status and our own hits, since a controller soon stops sending events."""
    refused, recorded = {}, ctx.history(ns).refused_creates.copy()
    rejected = [
        hit
        for fault in ctx.run.faults
        if fault.mechanism.rejects and (fault.result["ended"] or math.inf) > since
        for hit in fault.hit_on
    ]
    for controller in selection.controllers:
        title, failure = controller.title, objects.condition_of(controller.raw, "ReplicaFailure")
        at, message = recorded.get(controller.uid, (0, ""))
        if controller.revision_label:  # it only repeats what its ReplicaSet says
            continue
        if failure.get("reason") == "FailedCreate" or at + ctx.api.clock_skew >= since:
            refused[title] = f"{title}: FailedCreate, {failure.get('message') or message}"
        elif any(hit.kind == "Pod" and is_reached(controller, hit) for hit in rejected):
            refused[title] = f"{title}: FailedCreate, the webhook that the experiment made fail rejected its pod"
    return refused


def _is_called(hook: Json, served: Served, operation: str, namespace: Json, labels: LabelSelector) -> bool:
    """Return whether the webhook is called.

    Match conditions count as true, and an object selector without labels too.
    """
    scope = "Namespaced" if served.namespaced else "Cluster"
    return (
        any(
            takes_in(rule, served.resource.group, served.rule_name)
            and (operation == "*" or {"*", operation} & set(rule["operations"]))
            and rule.get("scope", "*") in ("*", scope)
            for rule in hook.get("rules", ())
        )
        and (
            not served.namespaced
            or LabelSelector.from_api(hook["namespaceSelector"]).matches(objects.labels_of(namespace))
        )
        and (not labels or LabelSelector.from_api(hook["objectSelector"]).matches(labels.example()))
    )


def _sample_pod(ctx: Context, ns: str, selector: LabelSelector) -> Json:
    pod = canary_pod(ctx, ns, "", {"image": str(ctx.proxy_image)})
    pod["metadata"] = {"labels": selector.example()}
    for workload in Selection.read(ctx.api, ns, selector).workloads if selector else ():
        if not workload.claim_templates:  # the template alone lacks those volumes
            pod |= workload.pod.raw
    return pod | {"metadata": pod["metadata"] | {"name": None, "generateName": "chaoskube-dry-run-"}}
