"""Writes an incident's experiment for a workload."""

from typing import NamedTuple

from chaoskube_faults._faults.activities.context import Context
from chaoskube_faults._inputs import Refused
from chaoskube_faults._inputs.selectors import EVERYTHING
from chaoskube_faults._inputs.toolkit import Document
from chaoskube_faults._kube import kube, objects
from chaoskube_faults._kube.owners import choose_workload, is_own
from chaoskube_faults._sources import cluster

from . import Incident
from .draft import Draft
from .subject import Subject, subjects_of


class Written(NamedTuple):
    experiment: Document
    notes: list[str]  # what its user should know


def write(incident: Incident, draft: Draft) -> Written:
    if draft.subject.is_job and not incident.takes_jobs:
        raise Refused(f"The {incident.name} incident is about pods that keep running, and {draft.title} has none.")
    incident.write(draft)
    return Written(draft.finish(incident.name, incident.description), draft.notes)


def draft_from_cluster(ctx: Context, ns: str, spelling: str, canary: str | None) -> Draft:
    """What the user may not list is taken to be absent, as for a role that is made for one family."""

    def listed(resources: tuple[kube.Resource, ...], where: str | None) -> list[kube.Json]:
        return list(cluster.listed_if_allowed(ctx.api, resources, where, []))

    workloads = ctx.workloads(ns) + listed((kube.CRON_JOBS,), ns)
    chosen = choose_workload(workloads, ns, spelling)
    # A run meets the replicas that it has now, and not its autoscaler's minimum.
    items = [*workloads, ctx.namespace(ns), *listed((kube.BUDGETS, kube.SERVICES, kube.CLAIMS), ns)]
    items += listed((kube.STORAGE_CLASSES, kube.MUTATING, kube.VALIDATING, kube.POLICIES), None)
    subjects = subjects_of(items, len(ctx.ready_nodes(EVERYTHING)), {item["kind"] for item in workloads})
    subject: Subject = next(found for found in subjects if found.title == objects.title_of(chosen))
    nodes = (pod["spec"].get("nodeName") for pod in listed((kube.PODS,), ns) if is_own(pod, chosen))
    return Draft(subject, canary=canary, node=next(filter(None, nodes), None))
