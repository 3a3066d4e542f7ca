"""Starts a CronJob's or a Job's work out of turn, and sees whether it gets going."""

from chaoskube_faults._faults.activities import guards
from chaoskube_faults._faults.activities.activity import Work, action, probe
from chaoskube_faults._faults.activities.context import Context
from chaoskube_faults._faults.activities.probing import ProbeOutcome, nothing_to_check, settle
from chaoskube_faults._faults.lifecycle.fixtures import RUN_LABEL, TO_CREATE_FIXTURES
from chaoskube_faults._inputs.toolkit import Values
from chaoskube_faults._inputs.values import Duration, Namespace, Text
from chaoskube_faults._kube import Json, Query, kube, objects, pulls
from chaoskube_faults._kube.model import Application, Workload
from chaoskube_faults._kube.owners import choose_workload
from chaoskube_faults._kube.permissions import needs
from chaoskube_faults._kube.pod_state import has_started, state_of
from chaoskube_faults._kube.symptoms import PULL_FAILURES, Symptom
from chaoskube_faults._kube.workloads import event_query

_STARTED_FOR = "chaoskube-faults/started-for"
_GIVEN_BY_THE_CONTROLLER = ("controller-uid", "job-name")
# How long and how often a Job may try. Its other fields say how many pods it has, which ones, and when it goes.
_LIMITS = (
    "activeDeadlineSeconds",
    "backoffLimit",
    "backoffLimitPerIndex",
    "completionMode",
    "podFailurePolicy",
    "podReplacementPolicy",
)
_TO_FIND = needs("target", "list", kube.JOBS, kube.CRON_JOBS)


def _find(ctx: Context, ns: str, spelling: str) -> Workload:
    found = [item for kind in (kube.CRON_JOBS, kube.JOBS) for item in ctx.existing_and_upcoming(Query(kind, ns))]
    return choose_workload(Application(found).controllers, ns, spelling)


def spec_for_one_pod(workload: Workload) -> Json:
    """Return the spec of a Job that runs one of the workload's pods, within the workload's own limits."""
    template, own = workload.pod.raw, objects.field_at(workload.raw, [*workload.template_path[:-1]])
    labels = {
        key: text for key, text in objects.labels_of(template).items() if not key.endswith(_GIVEN_BY_THE_CONTROLLER)
    }
    pod = template | {"metadata": {"labels": labels, "annotations": objects.annotations_of(template)}}
    return {key: own[key] for key in _LIMITS if key in own} | {"completions": 1, "template": pod}


@action(TO_CREATE_FIXTURES | _TO_FIND | needs("target", "create", kube.JOBS))
def start_job(ctx: Context, ns: Namespace, workload: Text) -> Work:
    """Run one pod of a CronJob or a Job now, in a new Job that is removed when the run ends.

    The pod does its real work, with all of its side effects. The new Job keeps the original's deadline and limits on
    retries. `workload` is written as for kubectl, such as `cronjob/backup`.
    """
    found = _find(ctx, ns, workload)
    title, spec = found.title, spec_for_one_pod(found)

    def do() -> Values:
        metadata = {"name": ctx.run.new_name().replace(objects.MANAGER, "job"), "annotations": {_STARTED_FOR: title}}
        (job,) = ctx.fixtures.add([{"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec}], ns)
        ctx.run.changed(ns, title, "job", f"Ran {title} in {ns} one extra time, as {job}.")
        return {"job": job}

    return Work(
        summary=f"run {title} one extra time now, with all of its real side effects",
        targets=[title],
        creates=[f"a Job in {ns}"],
        objections=list(guards.of_place(ctx, ns)),
        do=do,
    )


@probe(_TO_FIND | needs("target", "list watch", kube.JOBS, kube.PODS, kube.EVENTS), find_workload=_find)
def job_starts_within(ctx: Context, ns: Namespace, workload: Text, limit: Duration = 60) -> ProbeOutcome:
    """True if the pod that `start_job` last created for `workload` starts its containers within `limit`."""
    title = _find(ctx, ns, workload).title

    def judge(lists: list[list[Json]]) -> ProbeOutcome:
        if not (jobs := [job for job in lists[0] if objects.annotations_of(job).get(_STARTED_FOR) == title]):
            return nothing_to_check(
                f"this run has started no Job from {title}. Put the action start_job before this probe"
            )
        latest = max(jobs, key=lambda job: int(objects.name_of(job).rpartition("-")[2]))
        uid = latest["metadata"]["uid"]
        pods = [pod for pod in lists[1] if (objects.controller_of(pod) or {}).get("uid") == uid]
        if any(map(has_started, pods)):
            return ProbeOutcome(True, f"the pod of {title} has started")
        if failure := objects.condition_of(latest, "Failed") or objects.condition_of(latest, "FailureTarget"):
            why = f"{failure.get('reason')}, {failure.get('message')}"
            return ProbeOutcome(False, f"the Job that was started from {title} has failed: {why}")
        if not pods:
            refusals = (event["message"] for event in lists[2] if event["involvedObject"].get("uid") == uid)
            return ProbeOutcome(
                False,
                f"the Job that was started from {title} has no pod. {next(refusals, '')}".strip(),
                symptom=Symptom.ADMISSION,
                final=False,
            )
        if error := pulls.pull_error(pods[0], []):
            return ProbeOutcome(
                False,
                f"the pod of {title} cannot pull its image: {error}",
                symptom=PULL_FAILURES[pulls.cause_of(error)],
                final=False,
            )
        return ProbeOutcome(
            False, f"the pod of {title} has not started, and its state is {state_of(pods[0])}", final=False
        )

    queries = (
        Query(kube.JOBS, ns, f"{RUN_LABEL}={ctx.run.id}"),
        Query(kube.PODS, ns),
        event_query(ns, reason="FailedCreate"),
    )
    return settle(ctx.api, queries, judge, max(limit - ctx.waited(), 0))
