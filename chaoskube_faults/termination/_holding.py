"""Holds up deletions with a finalizer."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from chaoskube_faults._faults.activities import guards
from chaoskube_faults._faults.activities.activity import fault
from chaoskube_faults._faults.activities.context import Context
from chaoskube_faults._faults.lifecycle.mechanism import Mechanism
from chaoskube_faults._faults.lifecycle.plan import Plan, Strength, delay_strength, reservation
from chaoskube_faults._inputs import Refused
from chaoskube_faults._inputs.phrases import counted
from chaoskube_faults._inputs.selectors import EVERYTHING
from chaoskube_faults._inputs.values import Duration, Namespace, Selector, Several
from chaoskube_faults._kube import Query, objects, units
from chaoskube_faults._kube.permissions import needs
from chaoskube_faults._kube.workloads import selection_name
from chaoskube_shared.finalizers import HOLDABLE, Holds, finalizer_of
from chaoskube_shared.lines import Totals
from chaoskube_shared.undo import RemoveFinalizer, UndoStep

MAX_HELD = 200
# Across the cluster: a Role would go with its namespace, whose deletion only we could then set free.
_TO_HOLD = needs("cluster", "list watch patch", *HOLDABLE.values())
_SPELLINGS = dict.fromkeys(("po", "pod"), "pods")
_SPELLINGS |= dict.fromkeys(("pvc", "pvcs", "claim", "claims", "persistentvolumeclaim"), "persistentvolumeclaims")
_Held = Annotated[
    Literal["pods", "persistentvolumeclaims"],
    BeforeValidator(lambda text: _SPELLINGS.get(word := str(text).strip().lower(), word)),
]


class _Finalizers(Mechanism):
    rules: Holds

    def undo_steps(self) -> list[UndoStep]:
        return [RemoveFinalizer(ns=self.rules.ns, resources=self.rules.resources, fault=self.location.name)]


@fault(_TO_HOLD)
def hold_deletion(
    ctx: Context,
    ns: Namespace,
    resources: Annotated[Several[_Held], Field(min_length=1)] = ("pods",),
    label_selector: Selector = EVERYTHING,
    delay: Duration | None = None,
    duration: Duration = 600,
) -> Plan:
    """Add a finalizer to pods or PersistentVolumeClaims, so that they stay `Terminating` when they are deleted.

    Each stays for `delay` after its deletion, or without `delay` until the fault ends. The fault itself deletes
    nothing. The result's `hits` counts the objects whose deletion was held up.
    """
    plurals, name = sorted(set(resources)), selection_name(ns, label_selector)
    found = [item for plural in plurals for item in Query(HOLDABLE[plural], ns, str(label_selector)).list(ctx.api)]
    if len(found) > MAX_HELD:
        raise Refused(
            f"hold_deletion would add a finalizer to {len(found)} {' and '.join(plurals)} for {name}, and the "
            f"limit is {MAX_HELD}. Use a narrower `label_selector`."
        )
    location = ctx.new_location()
    mechanism = _Finalizers(
        "holding", location, Holds(ns=ns, resources=list(plurals), labels=str(label_selector), delay=delay)
    )
    mechanism.grants = needs("cluster", "list watch patch", *(HOLDABLE[plural] for plural in plurals))
    mechanism.creates = [f"the finalizer {finalizer_of(location.name)} on each selected object, until the fault ends"]
    how_long = f"for {units.format_seconds(delay)}" if delay else "until the fault ends"

    def held(totals: list[Totals]) -> list[Strength]:
        return [Strength(asked=how_long, measured=counted(mechanism.count(totals), "deletion"))]

    return Plan(
        mechanism=mechanism,
        summary=f"a finalizer keeps deleted {' and '.join(plurals)} for {name} in Terminating {how_long}",
        duration=duration,
        targets=[*map(objects.title_of, found), f"new {' and '.join(plurals)} for {name}"],
        objections=list(guards.of_namespace(ctx, ns, label_selector)),
        exclusive=reservation("deletion", ns, label_selector, resources=list(plurals)),
        strength=delay_strength(delay) if delay else held,
        if_no_hits="None of the selected objects was deleted. During the fault, evict a pod, drain its node or roll "
        "out its workload.",
    )
