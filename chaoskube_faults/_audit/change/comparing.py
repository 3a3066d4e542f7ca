"""Compares the findings of two commits. All of it is pure."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from chaoskube_faults._audit import acceptance
from chaoskube_faults._audit.findings import Finding, NotJudged, breaks, environment_of, rank_of
from chaoskube_faults._audit.fleet import Fleet
from chaoskube_faults._audit.predicting import Predicted, holding, predict
from chaoskube_faults._audit.remedies import Causes
from chaoskube_faults._incidents.audited import ROLLOUT
from chaoskube_faults._kube.model import Identity, Workload, identity_of
from chaoskube_faults._sources import Manifest

from .earlier import Input
from .lost_services import causes_with_its_services
from .matching import Pair, Placed, differs, is_another_version, paired

type _Key = tuple[str | None, Identity]  # with its environment

# To go from one of these causes to one that it hid is a step forward, as from one replica to two.
_HIDDEN_BY = {
    "one-replica": ("pods-share-a-node", "drains-outrun-replacements"),
    "pods-share-a-node": ("drains-outrun-replacements",),
    "no-pre-stop-pause": ("pause-shorter-than-requests",),
}


class Side(NamedTuple):
    fleets: list[Fleet]
    given: Input
    incidents: list[str]


@dataclass
class Reached:
    """A workload whose objects or findings differ."""

    fleet: Fleet
    workload: Workload
    predicted: list[Predicted]
    earlier: dict[str, Finding] = field(default_factory=dict)  # by incident
    earlier_fleet: Fleet | None = None  # if it was there under the same name
    updates: list[tuple[Manifest, Manifest]] = field(default_factory=list)  # its objects that changed, before and after
    dormant: Causes = field(default_factory=dict)  # what it would have with the Services that it has lost

    def under_rollout(self) -> Predicted:
        """Return that finding. A workload that has none, such as a Job, gets one, since its update can be refused."""
        if not any(one.finding["incident"] == ROLLOUT for one in self.predicted):
            self.predicted.insert(0, found := holding(self.fleet, self.workload, ROLLOUT))
            found.finding["change"], found.finding["reason"] = (
                None,
                "The audit has no prediction for an update of this kind of workload.",
            )
        return next(one for one in self.predicted if one.finding["incident"] == ROLLOUT)


def reached_by(pairs: Sequence[Pair[Manifest]], before: Side, after: Side) -> Iterator[Reached]:
    """Yield the workloads that the change reaches, each of whose findings says whether it is new or worse."""
    olds, news = _findings_of(before), _findings_of(after)
    origins = {
        (pair.after.environment, identity_of(pair.after.item.content)): pair.before
        for pair in pairs
        if pair.before and pair.after and not is_another_version(pair)
    }
    changed: dict[tuple[str | None, str], list[Pair[Manifest]]] = {}
    for pair in filter(differs, pairs):
        one = pair.after or pair.before
        assert one
        changed.setdefault((one.environment, one.item.namespace), []).append(pair)
    earlier_fleets = {fleet.environment: fleet for fleet in before.fleets}
    for fleet in after.fleets:
        for workload in fleet.workloads:
            key = fleet.environment, workload.identity
            found = Reached(fleet, workload, news.get(key, []))
            if origin := origins.get(key):
                identity = identity_of(origin.item.content)
                found.earlier = {one.finding["incident"]: one.finding for one in olds.get((origin[0], identity), ())}
                found.earlier_fleet = earlier_fleets[origin.environment] if identity == workload.identity else None
            own = _own(workload, changed.get((fleet.environment, workload.ns), []))
            found.updates = [
                (old.item, new.item) for old, new in own if old and new and old.item.identity == new.item.identity
            ]
            for _, finding, _ in found.predicted:
                earlier = found.earlier.get(finding["incident"])
                finding["change"], finding["worse_because"] = _change_in(finding, earlier)
                if earlier and finding["change"]:
                    acceptance.mark_as_known(finding, earlier["causes"])
            if (has_fewer_causes := bool(mended_in(found))) and found.earlier_fleet:
                found.dormant = causes_with_its_services(workload, fleet, found.earlier_fleet)
            if own or has_fewer_causes or any(one.finding["change"] for one in found.predicted):
                yield found


def _findings_of(side: Side) -> dict[_Key, list[Predicted]]:
    found: dict[_Key, list[Predicted]] = {}
    for fleet in side.fleets:
        for one in predict(fleet, fleet.workloads, side.incidents):
            found.setdefault((fleet.environment, one.workload.identity), []).append(one)
    acceptance.accept((one for some in found.values() for one in some), side.given.baseline)
    return found


def _own(workload: Workload, changed: Sequence[Pair[Manifest]]) -> list[Pair[Manifest]]:
    """Return the changes to the workload, to what selects or scales it, and to what its pods name."""
    if not changed:
        return []
    parts = (workload, workload.template_source, workload.autoscaler, *workload.services, *workload.budgets)
    identities, spec = {part.identity for part in parts if part}, json.dumps(workload.pod.spec, default=str)

    def is_own(item: Manifest) -> bool:
        is_named = item.kind in ("ConfigMap", "Secret", "PersistentVolumeClaim") and f'"{item.name}"' in spec
        return is_named or identity_of(item.content) in identities

    return [pair for pair in changed if any(is_own(one.item) for one in pair if one)]


def _change_in(finding: Finding, earlier: Finding | None) -> tuple[Literal["new", "worse"] | None, str | None]:
    """Return whether it is new or worse, and in what way it is worse."""
    if not breaks(finding):
        return None, None
    if not earlier or not breaks(earlier):
        return "new", None
    gone = set(earlier["causes"]) - set(finding["causes"])
    known = set(earlier["causes"]).union(*(_HIDDEN_BY.get(cause, ()) for cause in gone))
    if causes := [cause for cause in finding["causes"] if cause not in known]:
        return "worse", f"it now has {' and '.join(causes)}"
    if rank_of(finding) < rank_of(earlier):
        return "worse", f"its severity was {earlier['severity']}"
    return ("worse", "it is no longer accepted") if earlier["accepted"] and not finding["accepted"] else (None, None)


def mended_in(reached: Reached) -> dict[str, list[str]]:
    """Return the causes that are gone, by incident.

    Nothing is mended in a finding that got worse, or by a lost Service.
    """
    now = {one.finding["incident"]: one.finding["causes"] for one in reached.predicted}
    worse = {one.finding["incident"] for one in reached.predicted if one.finding["change"]}
    gone = {
        name: [
            cause for cause in earlier["causes"] if cause not in (*now.get(name, ()), *reached.dormant.get(name, ()))
        ]
        for name, earlier in reached.earlier.items()
    }
    return {name: causes for name, causes in gone.items() if causes and name not in worse}


def newly_not_judged(
    pairs: Sequence[Pair[Manifest]],
    before: Side,
    after: Side,
    lasting: set[str | None],
    earlier_name: Callable[[str], str],
) -> tuple[list[NotJudged], list[NotJudged]]:
    """Return what is newly not judged, and what only the base did not judge. Names of paths go by `earlier_name`."""
    olds, news = (acceptance.not_judged(side.fleets, side.given.baseline) for side in (before, after))
    # A release that lacked a dependency before, and no longer renders at all, has the same name in both.
    removed = (pair.before.item for pair in pairs if pair.before and not pair.after)
    lost = {item.release.asked_by.title for item in removed if item.pod and item.release and item.release.asked_by}
    matches = paired(
        [Placed(environment_of(entry) or None, entry) for entry in olds],
        [Placed(environment_of(entry) or None, entry) for entry in news],
        lambda entry: (entry["namespace"], entry["name"] if entry["namespace"] else earlier_name(entry["name"])),
        lambda old, new: (old["reason"] == new["reason"],),
        lasting,
    )
    new = [
        now.item
        for old, now in matches
        if now
        if not old
        or (old.item["accepted"] and not now.item["accepted"])
        or (now.item["name"] in lost and old.item["reason"] != now.item["reason"])
    ]
    return new, [old.item for old, now in matches if old and not now]


def only_in(side: Side, environments: set[str | None]) -> Side:
    return side._replace(fleets=[fleet for fleet in side.fleets if fleet.environment in environments])
