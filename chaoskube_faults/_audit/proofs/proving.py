"""Has each incident replayed on the workloads that need it, and records the results in their findings."""

import copy
import json
import sys
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

from chaoskube_faults._audit import stated_facts
from chaoskube_faults._audit.audience import Rating
from chaoskube_faults._audit.findings import Finding, breaks, key_of, measured_facts
from chaoskube_faults._audit.fleet import Fleet
from chaoskube_faults._audit.predicting import Predicted, incidents_of, predict
from chaoskube_faults._audit.severity import rating_of_unexplained, worst
from chaoskube_faults._incidents.scenarios import AUDITED
from chaoskube_faults._incidents.shared_steps.replay import CONTROLS, release_of
from chaoskube_faults._incidents.shared_steps.scenario import TwinNeeds
from chaoskube_faults._inputs.phrases import counted
from chaoskube_faults._kube.model import Workload, is_modelled
from chaoskube_faults._kube.model.application import tells_of_callers
from chaoskube_faults._sandbox.application.substitutes import substitute
from chaoskube_faults._sandbox.options import MAX_NODES, Options
from chaoskube_faults._sources import Reading
from chaoskube_faults._sources.manifest import of_kind

from . import batches, cache, controls, planning, twin
from .known_programs import runs_known_programs
from .outcomes import Proved, unproved
from .placing import Pool
from .planning import Case
from .progress import Progress
from .replaying import ReplayRequest
from .running import VERDICTS, Job, Runner
from .simplifying import simplify
from .zoning import ZonedPool

SEEN_IN_REPLAY = "seen-in-replay"  # the cause of a break that no rule explains
_ONLY_IN_THE_PROGRAM = {
    "restarts-with-dependency": "Only the workload's real image can show whether its liveness probe fails with what it "
    "calls. "
    "Give that image with --load."
}
_KUBELET = ("maxPods=250", "serializeImagePulls=false", "registryPullQPS=0")

type Key = tuple[str, str]  # a workload's, and an incident


class Prover:
    def __init__(
        self,
        sandbox: Options,
        tell: Callable[[str], None],
        show_status: Callable[[str], None] = lambda text: None,
        *,
        reuses: bool = True,
    ) -> None:
        """Without `reuses`, each workload gets a replay of its own. Its result is still kept for later runs."""
        self._sandbox = sandbox
        self._tell = tell
        self._show_status = show_status
        self._reuses = reuses
        self._has_real_images = bool(sandbox.archives) or sandbox.images != "stand-in"
        self.interrupted = False

    def prove(self, fleet: Fleet, predicted: Sequence[Predicted], on_progress: Callable[[], None]) -> None:
        cache.remove_unused_entries()
        findings = {key_of(found.finding): found for found in predicted}
        for key, proved in self._replay_all(fleet, findings.keys(), "Replaying", on_progress):
            _record(proved, findings[key].finding)
            _rate(proved, findings[key])
        _size_fixes_from_measurements(fleet, predicted)

    def verify(self, fixed: Fleet, predicted: Sequence[Predicted], incidents: Sequence[str]) -> None:
        """Replay the fleet with its fixes. A fixed workload meets each incident that it withstood or was mended for."""
        mended = [found for found in predicted if found.finding["fix"] and breaks(found.finding)]
        keys = {found.workload.key for found in mended}
        hopeless = {key_of(found.finding) for found in predicted if breaks(found.finding) and not found.finding["fix"]}
        wanted = {
            (found.key, name)
            for found in fixed.workloads
            if found.key in keys
            for name in incidents_of(found)
            if name in incidents
        }
        own = {key_of(found.finding) for found in mended}
        proofs = dict(self._replay_all(fixed, (wanted | own) - hopeless, "Replaying the fixes for", lambda: None))
        for found in () if self.interrupted else mended:
            key, fix = key_of(found.finding), found.finding["fix"]
            assert fix
            harmed = [(key[0], name) for name in incidents if (key[0], name) in proofs.keys() - own]
            doubts = (
                f"{name}: {proofs[at, name].evidence['cause']}"
                for at, name in [key, *harmed]
                if proofs[at, name].verdict != "held"
            )
            fix["doubt"] = next(doubts, None)
            fix["verified"] = not fix["doubt"]
            if all(proofs[one].evidence.get("reused") for one in [key, *harmed]):
                fix["reused"] = True

    def _replay_all(
        self, fleet: Fleet, wanted: Collection[Key], doing: str, on_progress: Callable[[], None]
    ) -> Iterator[tuple[Key, Proved]]:
        manifests, equals = substitute(fleet.manifests, single_pods=True)
        originals = {f"{equal.namespace}/{equal.title}": original for original, equal in equals.items()}
        written_as = {key: f"{one.resource.group}/{one.resource.plural}" for key, one in originals.items()}
        fleet = replace(fleet, manifests=manifests)

        def key_in_findings(key: str) -> str:
            return originals[key].key if key in originals else key

        cases = self._cases(fleet, lambda one, incident: (key_in_findings(one.key), incident) in wanted)
        if self.interrupted:
            return
        for results in self._settle(fleet, cases, doing, written_as):
            for (key, incident), result in results.items():
                proved = result._replace(evidence=result.evidence.copy())
                if original := originals.get(key):
                    proved.evidence["rests_on"] += (
                        f" {original.title} was replayed as {key.partition('/')[2]}, "
                        "the nearest kind whose pods a test cluster can replace."
                    )
                if other := proved.evidence.get("replayed_on"):
                    proved.evidence["replayed_on"] = key_in_findings(other)
                yield (key_in_findings(key), incident), proved
            on_progress()

    def _cases(self, fleet: Fleet, is_wanted: Callable[[Workload, str], bool]) -> list[Case]:
        nodes = [found.content for found in of_kind(fleet.manifests, "Node")]
        together = batches.are_related if self._deploys_all(fleet) else batches.are_related_by_facts
        groups, cases = batches.groups_of(fleet.workloads, together), []
        for incident, scenario in AUDITED.items():
            kind = ZonedPool if scenario.twin.has_zones else Pool
            for group in groups:
                if judged := [one for one in group if is_wanted(one, incident)]:
                    cases.append(Case(incident, kind(group, nodes), judged))
        return cases

    def _settle(
        self, fleet: Fleet, cases: list[Case], doing: str, written_as: dict[str, str]
    ) -> Iterator[dict[Key, Proved]]:
        """Yield the results as they come: first those that need no sandbox, and then those of each sandbox."""
        obstacles = {case: unproved(case.judged, why) for case in cases if (why := self._obstacle(case))}
        cases, kept = [case for case in cases if case not in obstacles], cache.ProofCache(self._sandbox, fleet)
        for case in cases if self._can_reuse(fleet) else ():
            planning.identify(case, fleet, self._needs_of(case.incident), kept, written_as)
        known = dict(planning.from_earlier_runs(cases, kept)) if self._reuses else {}
        chosen = planning.one_of_each([case for case in cases if case not in known]) if self._reuses else cases
        self._tell_savings(cases, known, chosen)
        yield _by_key(obstacles | known)
        progress = Progress(self._tell, self._show_status)
        runner, prepare = Runner(progress, self._pass_on), partial(self._prepare, fleet, written_as)
        is_alone = self._has_real_images or not _runs_only_known_servers(fleet)  # a user's program is being timed
        while chosen and not self.interrupted:
            jobs, chosen = planning.jobs_for(chosen, doing, is_alone=is_alone), []
            progress.expect([job.task for job in jobs])
            for job in runner.run(list(jobs), prepare):
                results, again = planning.read_results(job, jobs[job])
                chosen += again
                for case, proofs in results.items():
                    if case.key and job.is_complete:
                        kept.put(case.key, proofs)
                yield _by_key(results)
            self.interrupted |= runner.was_interrupted
            doing, is_alone = f"Since a replay was inconclusive, {doing.lower()}", True

    def _can_reuse(self, fleet: Fleet) -> bool:
        """A program that the user made of a built-in image may need any workload that happens to share its sandbox."""
        return self._has_real_images or _runs_only_known_servers(fleet)

    def _deploys_all(self, fleet: Fleet) -> bool:
        return self._has_real_images and batches.pods_of(fleet.workloads) <= batches.MAX_PODS

    def _needs_of(self, incident: str) -> TwinNeeds:
        return replace(AUDITED[incident].twin, has_real_images=self._has_real_images)

    def _obstacle(self, case: Case) -> str | None:
        """Return why no sandbox can hold the group."""
        subject = (
            "This workload and the workloads that it must be replayed with need"
            if case.pool.group[1:]
            else "The workload needs"
        )
        if (pods := batches.pods_of(case.pool.group)) > batches.MAX_PODS:
            return f"{subject} {pods} pods, and a test cluster holds {batches.MAX_PODS} at most."
        if case.pool.size > MAX_NODES:
            return f"{subject} {case.pool.size} nodes, and a test cluster has {MAX_NODES} at most."
        return None

    def _tell_savings(self, cases: list[Case], known: Collection[Case], chosen: list[Case]) -> None:
        total, reused = (sum(len(case.judged) for case in some) for some in (cases, known))
        if reused:
            self._tell(f"Reusing {reused} of {counted(total, 'result')} from an earlier run. --no-reuse replays them.")
        if shared := sum(len(case.equals) for case in chosen):
            self._tell(
                f"Workloads that a replay cannot tell apart share one replay, which saves {shared} of {total} replays."
            )

    def _prepare(self, fleet: Fleet, written_as: dict[str, str], job: Job, folder: Path) -> tuple[Options, list[str]]:
        pools, is_whole = job.pools, self._deploys_all(fleet)
        if self._has_real_images and AUDITED[job.incident].twin.serves_requests:
            fleet = replace(fleet, manifests=[*fleet.manifests, *controls.manifests()])
            pools = [*pools, Pool([workload for workload in fleet.workloads if workload.ns == CONTROLS], ())]
        items = [one.content for one in fleet.manifests if is_modelled(one.content) or tells_of_callers(one.content)]
        keys = [workload.key for workload in job.batch]
        neighbours = [workload.key for pool in pools for workload in pool.group if workload.key not in keys]
        verdicts, upgrades = str(folder / VERDICTS), self._upgrades_in(folder)
        order = ReplayRequest(job.incident, keys, neighbours, written_as, items, verdicts, upgrades)
        (order_file := folder / "order.json").write_text(json.dumps(asdict(order), default=str))
        command = [sys.executable, "-m", str(__package__), "replaying", str(order_file)]
        return self._options(fleet, job.incident, job.batch, pools, folder, is_whole=is_whole), command

    def _upgrades_in(self, folder: Path) -> str | None:
        """Return the file of new manifests, if those are applied in place of a restart."""
        return None

    def _options(
        self, fleet: Fleet, incident: str, batch: list[Workload], pools: list[Pool], folder: Path, *, is_whole: bool
    ) -> Options:
        needs, given = self._needs_of(incident), self._sandbox
        manifests = twin.manifests_for(fleet, pools, needs, whole=is_whole)
        present = [workload for pool in pools for workload in pool.group]
        written = {found.identity: copy.deepcopy(found) for found in manifests}
        return replace(
            given,
            nodes=max(pool.size for pool in pools),
            application=Reading(manifests),
            kubelet=_KUBELET,
            limits_downloads=False,  # one workload's slow pull must not hold up another's proof
            adapt=partial(simplify, written=written, needs=needs, workloads=fleet.workloads),
            pulls_proxy_image=needs.runs_proxies or needs.has_real_images or any(map(batches.stated_needs, present)),
            caches_images=needs.caches_images,
            stand_ins_for=(twin.WEBHOOK_IMAGE, twin.VOLUME_IMAGE, controls.IMAGE),
            releases=tuple(map(release_of, batch)) if needs.publishes_releases else (),
        )

    def _pass_on(self, text: str) -> None:
        if text.startswith("Warning"):
            self._tell(text)


def _runs_only_known_servers(fleet: Fleet) -> bool:
    """A Job does not count, since a replay only waits for its pod to start."""
    return all(workload.is_job or runs_known_programs(workload) for workload in fleet.workloads)


def _by_key(results: dict[Case, dict[str, Proved]]) -> dict[Key, Proved]:
    return {(key, case.incident): proved for case, proofs in results.items() for key, proved in proofs.items()}


def _record(proved: Proved, finding: Finding) -> None:
    finding["proved"], finding["evidence"] = proved.verdict, proved.evidence
    if proved.verdict == "deviated":
        finding["affects"] = sorted({*finding["affects"], *proved.affects})
        if finding["predicted"] == "holds":
            finding["causes"], finding["advice"] = [proved.name or SEEN_IN_REPLAY], proved.advice
    elif proved.verdict == "held" and "stand-in" in proved.evidence["rests_on"]:
        for cause in _ONLY_IN_THE_PROGRAM.keys() & finding["causes"]:
            finding["proved"], proved.evidence["cause"] = "inconclusive", _ONLY_IN_THE_PROGRAM[cause]


def _rate(proved: Proved, found: Predicted) -> None:
    """Take the severity from a finding that holds, and raise it where the replay saw more than the rules did."""
    workload, finding = found.workload, found.finding
    if not breaks(finding):
        finding["severity"] = finding["severity_reason"] = None
    elif proved.verdict == "deviated":
        ratings = (
            [Rating("high", "In the replay, requests to this workload's callers failed too.")] if proved.affects else []
        )
        if predicted := finding["severity"]:
            ratings.append(Rating(predicted, finding["severity_reason"] or ""))
        if not predicted or (proved.name and proved.name not in finding["causes"]):
            ratings.append(rating_of_unexplained(workload, finding["incident"]))
        finding["severity"], finding["severity_reason"] = worst(*ratings)


def _size_fixes_from_measurements(fleet: Fleet, predicted: Sequence[Predicted]) -> None:
    """Give each finding that breaks the fix that follows from the facts which were just measured."""
    if not (measured := measured_facts([found.finding for found in predicted])):
        return
    informed = stated_facts.with_measured(fleet, measured)
    incidents = list(dict.fromkeys(found.finding["incident"] for found in predicted))
    anew = {key_of(found.finding): found for found in predict(informed, informed.workloads, incidents)}
    for found in predicted:
        new = anew.get(key_of(found.finding))
        if new and new.changes and breaks(found.finding):
            found.changes[:], found.finding["fix"] = new.changes, new.finding["fix"]
