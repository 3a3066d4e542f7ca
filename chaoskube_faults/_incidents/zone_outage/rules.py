"""Why the loss of one zone takes a workload below its floor. It loses the zone that has the most of its pods."""

import math
from dataclasses import replace

from chaoskube_faults._inputs.phrases import counted
from chaoskube_faults._kube.model import Workload
from chaoskube_faults._kube.model.nodes import ZONE
from chaoskube_faults._kube.model.placement import PodTerm
from chaoskube_faults._kube.model.zones import USUAL_ZONES, pods_by_zone

from ..shared_rules import floor
from ..shared_rules.changes import patch_pods
from ..shared_rules.prediction import Cause, Prediction
from ..shared_rules.room import own_spreads
from ..shared_rules.scheduling import why_tied_to_one_node
from .scenario import ZONE_OUTAGE

_REPLACE_THE_PODS = "Its spread was not kept. Give each zone room for it, and then replace its pods with a rollout."
_MOVE_THE_VOLUMES = "Each pod stays in the zone of its volume. Give it a spread, and move members to new volumes."
_NARROW_THE_SPREAD = f"Give its constraint on {ZONE} maxSkew: 1."


def one_replica(workload: Workload) -> Cause | None:
    if workload.replicas > 1:
        return None
    reason = f"{workload.replicas_field}, so it has no pod once the zone of that one is lost."
    return replace(floor.with_a_pod_to_spare(workload, reason), fails_callers=True)


def tied_to_one_zone(workload: Workload) -> Cause | None:
    if not (why := _why_tied(workload)):
        return None
    return Cause(f"{why}, so none can run elsewhere.", advice="Let it run in several zones.", fails_callers=True)


def volume_in_one_zone(workload: Workload) -> Cause | None:
    if not (claim := next((one for one in workload.shared_claims if one.spec and one.is_for_one_node), None)):
        return None
    reason = f"Each of its pods needs the claim {claim.name}, whose volume is in one zone, so none can run elsewhere."
    return Cause(
        reason, advice="Use storage that spans zones, or give each pod a volume of its own.", fails_callers=True
    )


def pods_share_a_zone(workload: Workload) -> Cause | None:
    left = _pods_left(workload)
    if _cannot_spread(workload) or left >= min(workload.floor, _left_if_even(workload)):
        return None
    if zones := pods_by_zone(workload):
        ((zone, most),) = zones.most_common(1)
        where = f"{most} of its {zones.total()} pods are in {zone}"
    else:
        most = workload.replicas - left
        where = f"{workload.pod.field} lets {most} of its {workload.replicas} pods run in the same zone"
    cause = _with_a_spread(workload, f"{where}. The loss of that zone leaves {_below_its_floor(workload, left)}.")
    return replace(cause, fails_callers=left < workload.pods_needed)


def no_zone_to_spare(workload: Workload) -> Cause | None:
    if _cannot_spread(workload) or (left := _left_if_even(workload)) >= workload.floor:
        return None
    reason = (
        f"Even with its pods spread evenly over {_zones_for(workload)} zones, the loss of one leaves "
        f"{_below_its_floor(workload, left)}."
    )
    advice = "Run more replicas, or use more zones. Or let its budget allow for as many pods as one zone has."
    return Cause(reason, advice=advice, fails_callers=left < workload.pods_needed)


def has_the_usual_zones(workload: Workload) -> str | None:
    if workload.application.neighbours.nodes:
        return None
    return "The cluster has three zones, each with room for its pods."


def preference_is_kept(workload: Workload) -> str | None:
    if pods_by_zone(workload) or not _prefers_to_spread(workload):
        return None
    return "The scheduler keeps its preferred spread over the zones."


def pods_stay_apart(workload: Workload) -> str | None:
    if len(pods_by_zone(workload)) < 2 or _most_in_a_zone(workload) < workload.replicas:
        return None
    return "Its pods stay in their present zones. Nothing in its manifest keeps new ones apart."


def volumes_are_zonal(workload: Workload) -> str | None:
    if not volume_in_one_zone(workload):
        return None
    return "A volume that only one node can mount is in one zone, as a cloud's disk is."


def lost_pods_can_wait(workload: Workload) -> str | None:
    if _pods_left(workload) < workload.floor or _cannot_spread(workload):
        return None
    if workload.has_numbered_pods:
        return f"Its other pods are enough until the zone is back, since a {workload.kind} does not replace the lost."
    if any(spread.topology_key == ZONE and not spread.honors_taints for spread in own_spreads(workload)):
        return (
            "Its other pods are enough until the zone is back. Without nodeTaintsPolicy: Honor, its spread still "
            "counts that zone, so replacements can stay Pending."
        )
    return None


def _why_it_holds(workload: Workload) -> str:
    return f"The loss of any one zone leaves {counted(_pods_left(workload), 'pod')} Ready."


def _below_its_floor(workload: Workload, left: int) -> str:
    return f"{counted(left, 'pod')} Ready, below {workload.floor_explanation}" if left else "no pod"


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
            return f"{placement.field_for_nodes} ties its pods to one zone"
        return "The nodes that take its pods are all in one zone"
    if term := next((one for one in placement.affinity if one.topology_key == ZONE and one.picks(own, own)), None):
        return f"{term.field} puts each of its pods in the zone of the others"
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
        return Cause(reason, advice=_MOVE_THE_VOLUMES)
    if workload.replicas - _most_in_a_zone(workload) >= _left_if_even(workload):
        return Cause(reason, advice=_REPLACE_THE_PODS)
    if any(one["topologyKey"] == ZONE for one in written):
        return Cause(reason, advice=_NARROW_THE_SPREAD)
    spread = {"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "ScheduleAnyway"}
    spread |= {"labelSelector": workload.written_selector}
    if workload.revision_label:  # or else old pods would count in a rollout, and leave the new ones uneven
        spread["matchLabelKeys"] = [workload.revision_label]
    summary = "Spread its pods over the zones, with whenUnsatisfiable: ScheduleAnyway."
    cost = "Traffic between zones. The scheduler may still crowd one zone if the others are full."
    return Cause(
        reason, [patch_pods(workload, "zones", {"topologySpreadConstraints": [*written, spread]}, summary, cost)]
    )


PREDICTION = Prediction(
    scenario=ZONE_OUTAGE,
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
