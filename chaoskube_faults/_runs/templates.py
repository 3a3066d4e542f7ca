"""Writes an incident's experiment for a workload that runs in the cluster."""

from typing import NamedTuple

from chaoskube_faults._activities.context import Context
from chaoskube_faults._activities.draft import Draft
from chaoskube_faults._activities.family import Incident
from chaoskube_faults._cluster import Json, limits, tolerating
from chaoskube_faults._cluster.workloads import wanted_replicas
from chaoskube_faults._inputs.toolkit import Document


class Written(NamedTuple):
    experiment: Document
    notes: list[str]  # what its user should know


def write(ctx: Context, incident: Incident, workload: Json, canary: str | None) -> Written:
    ns, demand = workload["metadata"]["namespace"], 0
    with tolerating(403):
        demand = limits.budget_floor(workload, ctx.budgets(ns), ctx.workloads(ns))
    draft = Draft(workload, may_evict=not demand or demand < wanted_replicas(workload), canary=canary)
    incident.write(ctx, draft)
    return Written(draft.finish(incident.name, incident.description), draft.notes)
