"""Why the loss of one zone takes a workload below its floor. It loses the zone that has the most of its pods."""

import math
from dataclasses import replace

from chaoskube_faults._inputs.phrases import counted
from chaoskube_faults._kube.model import Workload
from chaoskube_faults._kube.model.nodes import ZONE
from chaoskube_faults._kube.model.placement import PodTerm
from chaoskube_faults._kube.model.zones import USUAL_ZONES, pods_by_zone

from ..audited import ZONE_OUTAGE
from ..shared_rules import floor
from ..shared_rules.changes import patch_pods
from ..shared_rules.prediction import Cause, Prediction
from ..shared_rules.room import own_spreads
from ..shared_rules.scheduling import why_tied_to_one_node
from ..shared_rules.words import too_few_pods


def one_replica(workload: Workload) -> Cause | None:
    if workload.replicas > 1:
        return None
    reason = f"{workload.title} has only one pod, so losing that pod's zone takes it down ({workload.replicas_field})."
    return replace(floor.with_a_pod_to_spare(workload, reason), fails_callers=True)


def tied_to_one_zone(workload: Workload) -> Cause | None:
    if not (why := _why_tied(workload)):
        return None
    return Cause(
        f"{workload.title} stays down for as long as its zone is lost, because {why}.",
        advice=f"Loosen the node selector or affinity of {workload.title}, or add nodes that fit them in other zones.",
        fails_callers=True,
    )


def volume_in_one_zone(workload: Workload) -> Cause | None:
    if not (claim := next((one for one in workload.shared_claims if one.spec and one.is_for_one_node), None)):
        return None
    reason = (
        f"{workload.title} stays down for as long as its zone is lost, because all its pods need the "
        f"PersistentVolumeClaim {claim.name}, whose volume is in that one zone."
    )
    advice = f"Move {workload.title} to storage that is replicated across zones, or give each pod a volume of its own."
    return Cause(reason, advice=advice, fails_callers=True)


def pods_share_a_zone(workload: Workload) -> Cause | None:
    left = _pods_left(workload)
    if _cannot_spread(workload) or left >= min(workload.floor, _left_if_even(workload)):
        return None
    if zones := pods_by_zone(workload):
        ((zone, most),) = zones.most_common(1)
        where = f"{most} of its {zones.total()} pods are in {zone}"
    else:
        most = workload.replicas - left
        pods = f"{most} of its {workload.replicas} pods" if left else "all its pods"
        where = f"its manifest lets {pods} run in the same zone ({workload.pod.field}.topologySpreadConstraints)"
    reason = f"Losing one zone can leave {workload.title} with {too_few_pods(workload, left)}, because {where}."
    cause = _with_a_spread(workload, reason)
    return replace(cause, fails_callers=left < workload.pods_needed)


def no_zone_to_spare(workload: Workload) -> Cause | None:
    if _cannot_spread(workload) or (left := _left_if_even(workload)) >= workload.floor:
        return None
    reason = (
        f"Losing one zone leaves {workload.title} with {too_few_pods(workload, left)}, even if its "
        f"{workload.replicas} pods are spread evenly over {_zones_for(workload)} zones."
    )
    advice = (
        f"Run more replicas of {workload.title}, or use more zones. If it is only a PodDisruptionBudget that asks for "
        "so many pods, loosen that to allow for the loss of one zone's pods."
    )
    return Cause(reason, advice=advice, fails_callers=left < workload.pods_needed)


def has_the_usual_zones(workload: Workload) -> str | None:
    if workload.application.neighbours.nodes:
        return None
    return f"The cluster has three zones, each with room for the pods of {workload.title}."


def preference_is_kept(workload: Workload) -> str | None:
    if pods_by_zone(workload) or not _prefers_to_spread(workload):
        return None
    return f"The scheduler spreads the pods of {workload.title} evenly over the zones, which its manifest only prefers."


def pods_stay_apart(workload: Workload) -> str | None:
    if len(pods_by_zone(workload)) < 2 or _most_in_a_zone(workload) < workload.replicas:
        return None
    return (
        f"The pods of {workload.title} stay in the zones where they run now. Nothing in its manifest keeps future pods "
        "from all landing in one zone."
    )


def volumes_are_zonal(workload: Workload) -> str | None:
    if not volume_in_one_zone(workload):
        return None
    return f"The ReadWriteOnce volume of {workload.title} exists in only one zone, as a cloud disk usually does."


def lost_pods_can_wait(workload: Workload) -> str | None:
    if _pods_left(workload) < workload.floor or _cannot_spread(workload):
        return None
    enough = f"The remaining pods of {workload.title} can carry the load until a lost zone is back"
    if workload.has_numbered_pods:
        return f"{enough}. A {workload.kind} does not replace pods on nodes that are unreachable."
    if any(spread.topology_key == ZONE and not spread.honors_taints for spread in own_spreads(workload)):
        return (
            f"{enough}. Replacements can stay Pending, because without nodeTaintsPolicy: Honor its spread constraint "
            "still counts the lost zone."
        )
    return None


def _why_it_holds(workload: Workload) -> str:
    return (
        f"Whichever zone is lost, {workload.title} keeps {counted(_pods_left(workload), 'pod')} Ready, which is enough."
    )


def _zones_for(workload: Workload) -> int:
    """Return how many zones are open to it. Nodes without a zone are taken to share one."""
    neighbours = workload.application.neighbours
    if neighbours.nodes:
        return max(len(neighbours.nodes_for(workload).domains(ZONE)), len(pods_by_zone(workload)), 1)
    return min(len(workload.placement.values_allowed(ZONE) or range(USUAL_ZONES)), USUAL_ZONES)


def _why_tied(workload: Workload) -> str | None:
    placement, own = workload.placement, workload.pod_labels
    if _zones_for(workload) == 1:
        if placement.field_for_nodes:
            return f"its pods may run in only one zone ({placement.field_for_nodes})"
        return "the nodes that accept its pods are all in one zone"
    if term := next((one for one in placement.affinity if one.topology_key == ZONE and one.picks(own, own)), None):
        return f"its pods must all run in the same zone ({term.field})"
    return why_tied_to_one_node(workload)


def _cannot_spread(workload: Workload) -> bool:
    return bool(one_replica(workload) or _why_tied(workload) or volume_in_one_zone(workload))


def _pods_left(workload: Workload) -> int:
    return workload.replicas - max(pods_by_zone(workload).values(), default=_most_in_a_zone(workload))


def _left_if_even(workload: Workload) -> int:
    return workload.replicas - math.ceil(workload.replicas / _zones_for(workload))


def _most_in_a_zone(workload: Workload) -> int:
    """Return how many of its pods its manifest lets one zone have."""
    pods, zones, own = workload.replicas, _zones_for(workload), workload.pod_labels
    skews = [spread.max_skew for spread in own_spreads(workload) if spread.topology_key == ZONE]
    apart = (term for term in workload.placement.anti_affinity if term.looks_in(workload.namespace_labels))
    if _prefers_to_spread(workload) or any(term.topology_key == ZONE and term.picks(own, own) for term in apart):
        skews.append(1)
    skew = min(skews, default=pods)
    return min((pods + (zones - 1) * skew) // zones, pods)  # each other zone has at most `skew` fewer


def _prefers_to_spread(workload: Workload) -> bool:
    spec, own = workload.pod.spec, workload.pod_labels
    soft = [
        one for one in spec.get("topologySpreadConstraints", ()) if one.get("whenUnsatisfiable") == "ScheduleAnyway"
    ]
    weighted = (
        spec.get("affinity", {}).get("podAntiAffinity", {}).get("preferredDuringSchedulingIgnoredDuringExecution")
    )
    terms = (PodTerm(raw, "", workload.ns) for raw in [*soft, *(one["podAffinityTerm"] for one in weighted or ())])
    return any(
        one.topology_key == ZONE and one.looks_in(workload.namespace_labels) and one.picks(own, own) for one in terms
    )


def _with_a_spread(workload: Workload, reason: str) -> Cause:
    written = workload.pod.spec.get("topologySpreadConstraints", [])
    if pods_by_zone(workload) and workload.claim_templates:
        advice = (
            f"Give {workload.title} a topology spread constraint over zones, and then move some of its pods to new "
            "volumes in other zones. A pod always stays in the zone of its volume."
        )
        return Cause(reason, advice=advice)
    if workload.replicas - _most_in_a_zone(workload) >= _left_if_even(workload):
        advice = (
            f"The manifest of {workload.title} asks for a spread over zones, but its running pods do not follow it. "
            "Make sure that each zone has room, and then replace them with kubectl rollout restart."
        )
        return Cause(reason, advice=advice)
    if any(one["topologyKey"] == ZONE for one in written):
        return Cause(reason, advice=f"Set maxSkew: 1 on the spread constraint of {workload.title} for {ZONE}.")
    spread = {"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "ScheduleAnyway"}
    spread |= {"labelSelector": workload.written_selector}
    if workload.revision_label:  # or else old pods would count in a rollout, and leave the new ones uneven
        spread["matchLabelKeys"] = [workload.revision_label]
    summary = (
        f"Add a topology spread constraint over zones to {workload.title}, with whenUnsatisfiable: ScheduleAnyway."
    )
    cost = "More traffic crosses zones. The scheduler may still put most pods in one zone if the others are full."
    return Cause(
        reason, [patch_pods(workload, "zones", {"topologySpreadConstraints": [*written, spread]}, summary, cost)]
    )


PREDICTION = Prediction(
    incident=ZONE_OUTAGE,
    applies_to=lambda workload: (
        workload.application.with_zones
        and workload.is_controller
        and not (workload.is_job or workload.runs_on_every_node)
    ),
    rules=[one_replica, tied_to_one_zone, volume_in_one_zone, pods_share_a_zone, no_zone_to_spare],
    why_it_holds=_why_it_holds,
    assumptions=[
        has_the_usual_zones,
        preference_is_kept,
        pods_stay_apart,
        volumes_are_zonal,
        lost_pods_can_wait,
        floor.needs_a_quorum,
    ],
)
