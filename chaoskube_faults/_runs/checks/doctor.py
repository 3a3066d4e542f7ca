"""Finds which fault families a cluster supports, and the fix for each that it does not."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from chaoskube_faults._families import CAPABILITIES
from chaoskube_faults._faults import FaultError
from chaoskube_faults._faults.activities import guards
from chaoskube_faults._faults.activities.context import Context
from chaoskube_faults._faults.activities.family import Capability, DoctorCheck
from chaoskube_faults._faults.lifecycle.plan import Plan
from chaoskube_faults._inputs import Refused
from chaoskube_faults._inputs.phrases import listed
from chaoskube_faults._kube import ApiError, tolerating

from .preflight import missing_permissions


@dataclass
class Support:
    family: str
    required: bool
    supported: bool = False
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def examine(ctx: Context, ns: str, names: Sequence[str], *, live: bool) -> Iterator[Support]:
    """Check each family. With `live`, its fault is really injected and undone, on a selection that matches nothing."""
    with tolerating(403):
        ctx.namespace(ns)
    for family in (CAPABILITIES[name] for name in names or CAPABILITIES):
        if doctor_check := family.doctor_check:
            found = Support(family.name, required=bool(names) or not (doctor_check.optional or family.is_apart))
            try:
                _try(ctx, ns, family, doctor_check, found, live=live)
            except (Refused, FaultError, ApiError) as error:
                found.problems.append(str(error))
            found.supported = not found.problems
            yield found


def _try(ctx: Context, ns: str, family: Capability, doctor_check: DoctorCheck, found: Support, *, live: bool) -> None:
    if missing := missing_permissions(ctx, family.needs, ns):
        fix = (
            f"Apply the output of `chaoskube-faults rbac {family.name}`, and name in that "
            "command every other group of faults that you use."
        )
        raise Refused(f"You lack permission to {listed(missing, 6)}. {fix}")
    activity = doctor_check.activity
    plan = activity.prepare(ctx, activity.arguments(doctor_check.arguments(ctx, ns) | {"duration": 60}))
    assert isinstance(plan, Plan)
    if doctor_check.shows_notes:
        found.notes += plan.notes
    if not doctor_check.proves:
        found.notes.append(
            "These faults cannot be tried without doing harm, so only their permissions and preconditions were checked."
        )
    elif live:
        guards.enforce(plan.objections, ctx.allowed)
        fault = ctx.inject("doctor", plan)
        found.notes += [note for note in fault.result["notes"] if note not in plan.notes]
        found.problems += fault.stop()
    else:
        found.notes.append(
            f"Not tested yet: {doctor_check.proves}. To test that with a harmless fault, run `chaoskube-faults doctor "
            "--live`."
        )
