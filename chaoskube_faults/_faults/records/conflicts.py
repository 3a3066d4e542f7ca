"""Keeps two faults, of any runs, from acting on the same target."""

from chaoskube_faults._inputs import Refused
from chaoskube_faults._kube import objects, record
from chaoskube_faults._kube.client.connect import Cluster

from .inventory import RECORD_ROLES, describe, holds_record


def check_conflicts(
    api: Cluster, name: str, exclusive: list[record.Reservation], *, among_living: bool = False
) -> None:
    """Refuse if another record reserves the same target.

    Call it again once ours exists, for runs that start together.
    """
    for record_role in filter(holds_record, RECORD_ROLES.list(api) if exclusive else ()):
        if (other_name := objects.name_of(record_role)) == name:
            continue
        if among_living and describe(record_role, api.now()).state in ("abandoned", "ending"):
            continue  # gone by the time that the fault is injected
        remedy = f"Wait until it ends, or end it with: chaoskube-faults cleanup {other_name}"
        try:
            other = record.Record.of(record_role)
        except ValueError as error:
            raise Refused(f"The fault {other_name} may act on the same target, but {error}. {remedy}") from error
        if any(overlap(ours, theirs) for ours in exclusive for theirs in other.exclusive):
            raise Refused(
                f"The fault {other_name}, started by {other.started_by}, already acts on the same target: "
                f"{other.summary}. " + remedy
            )


def overlap(ours: record.Reservation, theirs: record.Reservation) -> bool:
    return all(not ours[key] or not theirs[key] or set(ours[key]) & set(theirs[key]) for key in ours.keys() & theirs)
