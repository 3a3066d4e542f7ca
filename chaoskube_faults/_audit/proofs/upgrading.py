"""Replays a change itself: whether the API server takes each update, and the upgrade from the old pods to the new."""

import json
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from chaoskube_faults._audit.audience import Rating
from chaoskube_faults._audit.change.comparing import Reached
from chaoskube_faults._audit.findings import Evidence
from chaoskube_faults._audit.fleet import Fleet
from chaoskube_faults._audit.remedies import Remedies
from chaoskube_faults._audit.severity import rating_of_unexplained, worst
from chaoskube_faults._incidents.rollout.scenario import ROLLOUT
from chaoskube_faults._incidents.rollout.upgrade import Upgrade
from chaoskube_faults._incidents.shared_steps.replay import tag_of
from chaoskube_faults._inputs.phrases import counted
from chaoskube_faults._kube import Json
from chaoskube_faults._kube.model import Workload, identity_of
from chaoskube_faults._kube.model.base import HOOK_ANNOTATIONS
from chaoskube_faults._sandbox.application.substitutes import substitute
from chaoskube_faults._sandbox.options import MAX_NODES, Options
from chaoskube_faults._sandbox.processes import owner
from chaoskube_faults._sources import Manifest, Reading
from chaoskube_faults._sources.manifest import of_kind

from .outcomes import Proved
from .placing import Pool
from .planning import Case
from .proving import SEEN_IN_REPLAY, Prover
from .running import STOP_SIGNALS, restoring_signals

UPDATE_REFUSED = "update-refused"
_WHEN_REFUSED = (
    "Leave the field that the API server's refusal names as it was, since it cannot be changed on an "
    "existing object. If it must change, give the object a new name, or delete it before the upgrade."
)
_NEW_EACH_TIME = (*HOOK_ANNOTATIONS, "kustomize.toolkit.fluxcd.io/force")
_UPDATED_WITH_IT = ("ConfigMap", "Secret", "Service", "PodDisruptionBudget.policy")


class UpgradeProver(Prover):
    _reached: Sequence[Reached] = ()  # those that are being upgraded, from one environment to one

    def prove_upgrades(self, reached: Sequence[Reached], on_progress: Callable[[], None]) -> list[str]:
        """Record what happens in each workload's finding under `rollout`, and return notes on the rest."""
        updated = [one for one in reached if one.updates]
        notes: list[str] = []
        refused = self._refusals(updated) if updated and not self.interrupted else {}
        for one in updated:
            if proved := refused.get(id(one)):
                _record(one, proved)
        rolling = [one for one in updated if id(one) not in refused and _gets_new_pods(one)]
        for some in _by_environment(rolling).values():
            self._reached, earlier = some, some[0].earlier_fleet
            assert earlier
            by_key = {(one.workload.key, ROLLOUT.name): one for one in self._reached}
            for key, proved in self._replay_all(earlier, set(by_key), "Upgrading from --base, to replay", on_progress):
                if proved.verdict == "deviated" or _held_before(by_key[key]):
                    _record(by_key[key], proved)
                elif proved.verdict == "inconclusive":
                    notes.append(f"The upgrade of {key[0]} was inconclusive: {proved.evidence['cause']}")
        return notes

    def _refusals(self, reached: Sequence[Reached]) -> dict[int, Proved]:
        """Return a verdict for each workload that has an update which is not known to be taken, by its `id`."""
        found = {}
        for some in _by_environment(reached).values():
            updates = {new.identity: (old, new) for one in some for old, new in one.updates if _is_updated(new)}
            answers = self._ask(list(updates.values())) if updates and not self.interrupted else {}
            for one in some:
                own = sorted(answers[new.identity] for _, new in one.updates if new.identity in answers)
                if doubts := [pair for pair in own if pair[0] != "held"]:
                    found[id(one)] = _as_proved(*doubts[0])
        return found

    def _ask(self, updates: Sequence[tuple[Manifest, Manifest]]) -> dict[str, tuple[str, str]]:
        self._tell(f"Asking the API server to update {counted(len(updates), 'object')}")
        with tempfile.TemporaryDirectory(prefix="chaoskube-audit-") as temporary, restoring_signals():
            request, answer, said = (Path(temporary, name) for name in ("updates.json", "answers.json", "said"))
            request.write_text(json.dumps([_as_sent(*pair) for pair in updates], default=str))
            command = [sys.executable, "-m", str(__package__), "updating", str(request), str(answer)]
            options = replace(self._sandbox, nodes=1, archives=())  # without their images, no pod of them starts
            code = owner.run_command(options, command, self._pass_on, failure=said)
            cause = (
                said.read_text()
                if said.exists()
                else f"The program that sends the update to the test cluster stopped with the exit code {code}."
            )
            answers = json.loads(answer.read_text()) if answer.exists() else [["inconclusive", cause]] * len(updates)
        self.interrupted |= code - 128 in STOP_SIGNALS
        pairs = zip(updates, answers, strict=True)
        return {} if self.interrupted else {new.identity: (verdict, why or "") for (_, new), (verdict, why) in pairs}

    def _can_reuse(self, fleet: Fleet) -> bool:
        """An upgrade is between two commits, and the next run is of another."""
        return False

    def _upgrades_in(self, folder: Path) -> str:
        return str(folder / "upgrades.json")

    def _obstacle(self, case: Case) -> str | None:
        if any(pool.size > MAX_NODES for pool in self._later([case.pool])[1]):
            return f"The workload's new pods need more nodes than the {MAX_NODES} that a test cluster can have."
        return super()._obstacle(case)

    def _later(self, pools: Sequence[Pool]) -> tuple[Fleet, list[Pool]]:
        """Return the changed fleet as a sandbox runs it, and the pools of the same workloads in it."""
        fleet = self._reached[0].fleet
        later = replace(fleet, manifests=substitute(fleet.manifests, single_pods=True).manifests)
        nodes = [one.content for one in of_kind(later.manifests, "Node")]
        by_key = {one.key: one for one in later.workloads}
        groups = ([by_key[one.key] for one in pool.group if one.key in by_key] for pool in pools)
        return later, [Pool(group, nodes) for group in groups if group]

    def _options(
        self, fleet: Fleet, incident: str, batch: list[Workload], pools: list[Pool], folder: Path, *, is_whole: bool
    ) -> Options:
        """Have the sandbox prepare the new workloads beside the old, under other names, and then leave them out."""
        later, own_pools = self._later(pools)
        upgraded = {one.identity: one for one in later.workloads if one.key in {old.key for old in batch}}
        equals = substitute(self._reached[0].fleet.manifests, single_pods=True).equals
        old = super()._options(fleet, incident, batch, pools, folder, is_whole=is_whole)
        new = super()._options(later, incident, list(upgraded.values()), own_pools, folder, is_whole=is_whole)
        present = {one.identity: one for one in old.application.manifests}
        added = [one for one in new.application.manifests if one.identity not in present and (is_whole or not one.pod)]
        successors = {key: one for one in new.application.manifests if (key := identity_of(one.content)) in upgraded}
        written_as = {original.identity: identity_of(equal.content) for original, equal in equals.items()}
        reached = {written_as.get(one.workload.identity, one.workload.identity): one for one in self._reached}

        def rename(*, apart: bool) -> None:
            for key, manifest in successors.items():
                manifest.content["metadata"]["name"] = f"next-{tag_of(upgraded[key])}" if apart else key.name

        def adapt(twin: list[Manifest]) -> None:
            old.adapt([one for one in twin if one.identity in present])
            rename(apart=False)
            new.adapt([*successors.values(), *added])
            rename(apart=True)

        def upgrade_of(workload: Workload, successor: Manifest) -> Upgrade:
            changed = {one.identity for _, one in reached[workload.identity].updates if one.kind in _UPDATED_WITH_IT}
            changed = (changed | {f"Service/{workload.ns}/{tag_of(workload)}"}) & present.keys()
            after = [*(one for one in new.application.manifests if one.identity in changed), successor]
            return Upgrade(
                before=[present[one.identity].content for one in after],
                after=[one.content for one in after],
                floor=workload.floor,
                judges_requests=_held_before(reached[workload.identity]),
            )

        def hold_back(twin: list[Manifest]) -> None:
            names = {one.identity for one in successors.values()}
            twin[:] = [one for one in twin if one.identity not in names]
            rename(apart=False)
            upgrades = {upgraded[key].key: upgrade_of(upgraded[key], one) for key, one in successors.items()}
            Path(self._upgrades_in(folder)).write_text(json.dumps(upgrades, default=str))

        rename(apart=True)
        everything = Reading([*old.application.manifests, *added, *successors.values()])
        return replace(old, nodes=max(old.nodes, new.nodes), application=everything, adapt=adapt, hold_back=hold_back)


def _by_environment(reached: Sequence[Reached]) -> dict[object, list[Reached]]:
    groups: dict[object, list[Reached]] = {}
    for one in reached:
        groups.setdefault((id(one.earlier_fleet), id(one.fleet)), []).append(one)
    return groups


def _is_updated(manifest: Manifest) -> bool:
    """Tell it from an object that is made anew for each release, or that only its own controller knows."""
    is_forced = "Force=true" in str(manifest.annotations.get("argocd.argoproj.io/sync-options"))
    is_passing = manifest.annotations.keys() & _NEW_EACH_TIME or "ttlSecondsAfterFinished" in manifest.spec
    return not (is_forced or is_passing)


def _as_sent(old: Manifest, new: Manifest) -> list[Json]:
    """A claim can grow once it is bound, and none is bound here."""
    if new.kind == "PersistentVolumeClaim":
        return [old.content, new.content | {"spec": new.spec | {"resources": old.spec.get("resources")}}]
    return [old.content, new.content]


def _as_proved(verdict: str, why: str) -> Proved:
    now, is_refused = time.time(), verdict == "deviated"
    cause = f"The API server {'refuses' if is_refused else 'could not be asked for'} the update: {why}"
    met, rests_on = (
        "The workload's objects were created as in --base, and then updated.",
        "The workload's manifests were used as they are written.",
    )
    evidence = Evidence(cause=cause, met=met, rests_on=rests_on, warnings=[], availability=[], began=now, ended=now)
    return (
        Proved("deviated", evidence, _WHEN_REFUSED, UPDATE_REFUSED) if is_refused else Proved("inconclusive", evidence)
    )


def _gets_new_pods(reached: Reached) -> bool:
    """Tell whether the change rolls it out, and whether the base's own findings leave something to learn from that."""
    workload, fleet = reached.workload, reached.earlier_fleet
    earlier = next((one for one in fleet.workloads if one.identity == workload.identity), None) if fleet else None
    if not (fleet and earlier) or workload.is_job or workload.is_a_single_pod or earlier.pod.raw == workload.pod.raw:
        return False
    return all(cause.fails_callers for cause in Remedies(fleet.application).causes_of(earlier)[ROLLOUT.name].values())


def _held_before(reached: Reached) -> bool:
    return ROLLOUT.name not in reached.earlier or reached.earlier[ROLLOUT.name]["predicted"] == "holds"


def _record(reached: Reached, proved: Proved) -> None:
    """The upgrade can break a finding or put it in doubt. It cannot clear one, since it stops only the old pods."""
    finding = reached.under_rollout().finding
    if proved.verdict == "deviated":
        cause, broke = proved.name or SEEN_IN_REPLAY, finding["severity"]
        is_explained = finding["change"] and finding["proved"] != "held" and cause != UPDATE_REFUSED
        if not is_explained:
            ratings = [Rating(broke, finding["severity_reason"] or "")] if broke else []
            if cause == UPDATE_REFUSED:
                ratings.append(Rating("medium", "The workload cannot be upgraded."))
            else:
                ratings.append(rating_of_unexplained(reached.workload, ROLLOUT.name))
            finding["severity"], finding["severity_reason"] = worst(*ratings)
            kept = [pair for pair in zip(finding["causes"], finding["reasons"], strict=False) if broke]
            finding["causes"] = [cause, *(name for name, _ in kept)]
            if finding["predicted"] == "breaks":
                finding["reasons"] = [proved.evidence["cause"], *(reason for _, reason in kept)]
            finding["fix"], finding["advice"] = None, proved.advice
            reached.under_rollout().changes.clear()
        if _held_before(reached):
            finding["change"] = "new"
        elif not is_explained:
            finding["change"], finding["worse_because"] = "worse", f"it now has {cause}"
        finding["affects"] = sorted({*finding["affects"], *proved.affects})
    elif finding["proved"] == "deviated" or (proved.verdict == "held" and (finding["proved"] or finding["change"])):
        return
    finding["proved"], finding["evidence"] = proved.verdict, proved.evidence
