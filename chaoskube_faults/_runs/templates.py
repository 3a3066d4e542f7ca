"""Writes an incident's experiment for a workload that runs in the cluster."""

from typing import NamedTuple

from chaoskube_faults._activities import guards
from chaoskube_faults._activities.context import Context
from chaoskube_faults._activities.draft import Draft
from chaoskube_faults._activities.family import Incident
from chaoskube_faults._cluster import Json
from chaoskube_faults._inputs.toolkit import Document


class Written(NamedTuple):
    experiment: Document
    notes: list[str]  # what its user should know


def write(ctx: Context, incident: Incident, workload: Json, canary: str | None) -> Written:
    blocked = any(guards.of_evictions(ctx, workload["metadata"]["namespace"], workload))
    draft = Draft(workload, may_evict=not blocked, canary=canary)
    incident.write(ctx, draft)
    return Written(draft.finish(incident.name, incident.description), draft.notes)
