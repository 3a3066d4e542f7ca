"""Works out the fix for a finding, and offers it only if it does no harm. All of it is pure.

A fix must be valid to the API server, mend its finding, and give no workload a cause that it did not have. That is
checked by predicting again, for every workload that the fix can reach.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from chaoskube_faults._incidents.predictions import PREDICTIONS
from chaoskube_faults._incidents.shared_rules.changes import Change, changed_objects
from chaoskube_faults._incidents.shared_rules.prediction import Cause, Rule, id_of
from chaoskube_faults._kube import Json
from chaoskube_faults._kube.model import Application, Identity, Workload, identity_of
from chaoskube_faults._kube.model.refusals import refusals_of_budget, refusals_of_workload

from .reach import is_cluster_wide, reached_by

_ROUNDS = 8
_NO_REMEDY = (
    "The audit found no change to the workload's manifests that fixes this finding without breaking "
    "something else. Fix it by hand, or accept it in a baseline."
)

type Causes = dict[str, dict[str, Cause]]  # by incident, and then by id
type FindingKey = tuple[Identity, str]


class Remedy(NamedTuple):
    changes: Sequence[Change] = ()
    advice: str | None = None  # where there are no changes
    reaches: frozenset[Identity] = frozenset()
    harm: str | None = None  # for which changes are withheld
    withheld: Sequence[Change] = ()


class _Trial(NamedTuple):
    workload: Workload
    changes: list[Change]
    fixed: Application
    causes: Causes  # that it has with those changes


class Remedies:
    def __init__(self, application: Application) -> None:
        self._application = application
        self._causes: dict[Identity, Causes] = {}
        self._last_tried: list[_Trial] = []  # for one workload, whose findings often have the same fix
        self._cluster_wide_harm: dict[str, str | None] = {}

    def causes_of(self, workload: Workload) -> Causes:
        """Return what makes the workload break as it is written."""
        if workload.identity not in self._causes:
            self._causes[workload.identity] = _causes_of(workload)
        return self._causes[workload.identity]

    def for_findings(self, broken: Iterable[tuple[Workload, str]]) -> dict[FindingKey, Remedy]:
        """Return a remedy for each workload and incident. Their changes are also harmless when all are applied."""
        remedies = {(workload.identity, incident): self._for_one(workload, incident) for workload, incident in broken}
        while clash := self._clashes_among(remedies):
            remedies |= clash
        return remedies

    def after(self, items: Sequence[Json], workload: Workload, incident: str) -> Remedy:
        """Return what is left to do once these objects are replaced or added. Any harm that they do counts too."""
        return self._for_one(_in(self._application, workload.identity), incident, items)

    def worsened_by(self, items: Sequence[Json]) -> str | None:
        """Say which finding would gain a cause with these objects, and lose none."""
        changed = self._application.with_objects(items)
        for identity in sorted(set(self._reached(map(identity_of, items), changed))):
            workload = _in(self._application, identity)
            for incident, causes in _causes_of(_in(changed, identity)).items() if workload.replicas else ():
                if causes.keys() > self.causes_of(workload)[incident].keys():
                    return f"{workload.title} would fare worse under {incident}."
        return None

    def _for_one(self, workload: Workload, incident: str, items: Sequence[Json] = ()) -> Remedy:
        changes: dict[object, Change] = {}
        fixed, causes = self._application, self.causes_of(workload)
        if items:
            fixed = self._with([], items)
            causes = _causes_of(_in(fixed, workload.identity))
        for _ in range(_ROUNDS):
            if not (left := list(causes[incident].values()) or self._new_causes(workload, causes)):
                return self._unless_harmful(workload, list(changes.values()), fixed, items)
            if hopeless := [cause.advice or _NO_REMEDY for cause in left if not cause.changes]:
                begun = (f"{change.summary} That alone is not enough." for change in list(changes.values())[:1])
                return Remedy(advice=" ".join([*begun, *dict.fromkeys(hopeless)]))
            changes |= {(change.target, change.topic): change for cause in left for change in cause.changes}
            *_, fixed, causes = self._tried(workload, list(changes.values()), items)
        return Remedy(advice=_NO_REMEDY)

    def _tried(self, workload: Workload, changes: list[Change], items: Sequence[Json]) -> _Trial:
        self._last_tried = [trial for trial in self._last_tried if trial.workload is workload and not items]
        for trial in self._last_tried:
            if trial.changes == changes:
                return trial
        fixed = self._with(changes, items)
        trial = _Trial(workload, changes, fixed, _causes_of(_in(fixed, workload.identity)))
        self._last_tried += [] if items else [trial]
        return trial

    def _unless_harmful(
        self, workload: Workload, changes: list[Change], fixed: Application, items: Sequence[Json]
    ) -> Remedy:
        local = [change.target for change in changes if not is_cluster_wide(change.target)]
        reaches = frozenset({workload.identity, *self._reached([*local, *map(identity_of, items)], fixed)})
        harms = [self._harm_of_cluster_wide(change) for change in changes if is_cluster_wide(change.target)]
        harms += [self._refusal(fixed, reaches), self._harm(fixed, reaches - {workload.identity})]
        if harm := next(filter(None, harms), None):
            return Remedy(advice=_withheld(changes, harm), harm=harm, withheld=changes)
        return Remedy(changes, reaches=reaches)

    def _harm_of_cluster_wide(self, change: Change) -> str | None:
        """Check such a change once, however many workloads it mends."""
        if (key := repr(change.content)) not in self._cluster_wide_harm:
            fixed = self._with([change])
            self._cluster_wide_harm[key] = self._harm(fixed, self._reached([change.target], fixed))
        return self._cluster_wide_harm[key]

    def _clashes_among(self, remedies: Mapping[FindingKey, Remedy]) -> dict[FindingKey, Remedy]:
        """Return advice in place of the fixes that together would harm a workload, or leave it unmended."""
        reaching: dict[Identity, list[FindingKey]] = defaultdict(list)
        for key, remedy in remedies.items():
            for identity in remedy.reaches:
                reaching[identity].append(key)
        together = self._with(change for remedy in remedies.values() for change in remedy.changes)
        withdrawn = {}
        for identity, keys in reaching.items():
            if len(keys) == 1:
                continue
            causes = _causes_of(_in(together, identity))
            unmended = [cause for owner, name in keys if owner == identity for cause in causes[name].values()]
            harm = self._refusal(together, [identity]) or self._told(identity, unmended, causes)
            # Hundreds of fixes may compete for one quota, and each pass predicts them all again.
            for key in keys[-max(len(keys) // 4, 1) :] if harm else ():
                withdrawn[key] = Remedy(advice=_withheld(remedies[key].changes, harm or "", "with the other fixes "))
        return withdrawn

    def _harm(self, fixed: Application, identities: Iterable[Identity]) -> str | None:
        harms = (self._told(identity, [], _causes_of(_in(fixed, identity))) for identity in sorted(identities))
        return next(filter(None, harms), None)

    def _told(self, identity: Identity, unmended: list[Cause], causes: Causes) -> str | None:
        workload = _in(self._application, identity)
        bad = (unmended or self._new_causes(workload, causes)) if workload.replicas and workload.pod.containers else []
        return f"{workload.title} would break: {bad[0].reason}" if bad else None

    def _refusal(self, fixed: Application, identities: Iterable[Identity]) -> str | None:
        def refusals(workload: Workload) -> list[str]:
            of_budgets = (refusal for budget in workload.budgets for refusal in refusals_of_budget(budget))
            return [*refusals_of_workload(workload), *of_budgets]

        for identity in sorted(identities):
            for refusal in refusals(_in(fixed, identity)):
                if refusal not in refusals(_in(self._application, identity)):
                    return f"the API server would refuse it: {refusal}."
        return None

    def _new_causes(self, workload: Workload, after: Causes) -> list[Cause]:
        before = self.causes_of(workload)
        return [cause for name, causes in after.items() for key, cause in causes.items() if key not in before[name]]

    def _reached(self, targets: Iterable[Identity], fixed: Application) -> Iterator[Identity]:
        return (identity for target in targets for identity in reached_by(target, self._application, fixed))

    def _with(self, changes: Iterable[Change], items: Sequence[Json] = ()) -> Application:
        start = self._application.with_objects(items) if items else self._application
        return start.with_objects(changed_objects(start, changes).values())


def _causes_of(workload: Workload) -> Causes:
    """Ask each rule once, although several incidents have it."""
    answers: dict[Rule, Cause | None] = {}
    causes: Causes = {name: {} for name in PREDICTIONS}
    for name, prediction in PREDICTIONS.items():
        for rule in prediction.rules if prediction.applies_to(workload) else ():
            if rule not in answers:
                answers[rule] = rule(workload)
            if cause := answers[rule]:
                causes[name][id_of(rule)] = cause
    return causes


def _in(application: Application, identity: Identity) -> Workload:
    workload = application.workload(identity)
    assert workload, "a fix removes no workload"
    return workload


def _withheld(changes: Sequence[Change], harm: str, how: str = "") -> str:
    summaries = " ".join(dict.fromkeys(change.summary for change in changes))
    return f"{summaries} That is not offered as a fix, because {how}{harm}"
