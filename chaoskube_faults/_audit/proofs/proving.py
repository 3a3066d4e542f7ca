"""Boots a sandbox for each incident and batch, has it replayed there, and reads the verdicts."""

import copy
import json
import signal
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from chaoskube_faults._audit import stated_facts
from chaoskube_faults._audit.audience import Rating
from chaoskube_faults._audit.findings import Evidence, Finding, Verdict, breaks, key_of, measured_facts
from chaoskube_faults._audit.fleet import Fleet
from chaoskube_faults._audit.predicting import Predicted, incidents_of, predict
from chaoskube_faults._audit.severity import rating_of_unexplained, worst
from chaoskube_faults._faults.activities.probing import Stopwatch
from chaoskube_faults._incidents.scenarios import AUDITED
from chaoskube_faults._incidents.shared_steps.replay import CONTROLS, release_of
from chaoskube_faults._inputs.phrases import counted
from chaoskube_faults._kube import units
from chaoskube_faults._kube.model import Workload, is_modelled
from chaoskube_faults._kube.model.application import tells_of_callers
from chaoskube_faults._sandbox.application.substitutes import substitute
from chaoskube_faults._sandbox.options import MAX_NODES, Options
from chaoskube_faults._sandbox.processes import owner
from chaoskube_faults._sources import Reading
from chaoskube_faults._sources.manifest import of_kind

from . import batches, controls, twin
from .placing import Pool
from .replaying import ReplayRequest
from .simplifying import simplify
from .zoning import ZonedPool

SEEN_IN_REPLAY = "seen-in-replay"  # the cause of a break that no rule explains
_ONLY_IN_THE_PROGRAM = {"restarts-with-dependency": "A stand-in cannot show what its liveness probe needs."}
_KUBELET = ("maxPods=250", "serializeImagePulls=false", "registryPullQPS=0")
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class Proved(NamedTuple):
    verdict: Verdict
    evidence: Evidence
    advice: str | None = None
    name: str | None = None  # of its cause
    affects: Sequence[str] = ()


class Prover:
    def __init__(self, sandbox: Options, tell: Callable[[str], None]) -> None:
        self._sandbox = sandbox
        self._tell = tell
        self._has_real_images = bool(sandbox.archives) or sandbox.images != "stand-in"
        self.interrupted = False
        self.upgrades: str | None = None  # the file of new manifests, if those are applied in place of a restart

    def prove(self, fleet: Fleet, predicted: Sequence[Predicted], on_progress: Callable[[], None]) -> None:
        findings = {key_of(found.finding): found for found in predicted}
        for key, proved in self._replay_all(fleet, set(findings), "Replaying", on_progress):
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

    def _replay_all(
        self, fleet: Fleet, wanted: set[tuple[str, str]], doing: str, on_progress: Callable[[], None]
    ) -> Iterator[tuple[tuple[str, str], Proved]]:
        manifests, equals = substitute(fleet.manifests, single_pods=True)
        originals = {f"{equal.namespace}/{equal.title}": original for original, equal in equals.items()}
        fleet = replace(fleet, manifests=manifests)

        def key_in_findings(key: str) -> str:
            return originals[key].key if key in originals else key

        written_as = {key: f"{one.resource.group}/{one.resource.plural}" for key, one in originals.items()}
        nodes = [found.content for found in of_kind(fleet.manifests, "Node")]
        together = (
            batches.are_related
            if self._has_real_images and batches.pods_of(fleet.workloads) <= batches.MAX_PODS
            else batches.are_related_by_facts
        )
        every_group, work = batches.groups_of(fleet.workloads, together), []
        for incident in (name for name in AUDITED if name in {name for _, name in wanted}):
            kind = ZonedPool if AUDITED[incident].twin.has_zones else Pool
            judged = {one for one in fleet.workloads if (key_in_findings(one.key), incident) in wanted}
            pools = {group[0]: kind(group, nodes) for group in every_group if judged.intersection(group)}
            needed = pools.values()
            # Few sandboxes need many nodes this way, and one that needs too many spoils no other.
            fitting = [pool.group for pool in sorted(needed, key=lambda pool: pool.size) if pool.size <= MAX_NODES]
            too_large = [[pool.group] for pool in needed if pool.size > MAX_NODES]
            for groups in batches.batches_of(fitting) + too_large:
                batch = [one for group in groups for one in group if one in judged]
                work.append((incident, batch, [pools[group[0]] for group in groups]))
        for number, (incident, batch, own_pools) in enumerate(work, 1):
            if self.interrupted:
                return
            self._tell(f"[{number}/{len(work)}] {doing} {incident} on {counted(len(batch), 'workload')}")
            stopwatch, proofs = Stopwatch(), self._replay(fleet, incident, batch, own_pools, written_as)
            for key, proved in proofs.items():
                if original := originals.get(key):
                    proved.evidence["rests_on"] += (
                        f" {original.title} was replayed as {key.partition('/')[2]}, its nearest equal in a sandbox."
                    )
                yield (key_in_findings(key), incident), proved
            verdicts = [proved.verdict for proved in proofs.values()]
            tally = ", ".join(f"{verdicts.count(word)} {word}" for word in sorted(set(verdicts)))
            self._tell(f"      {tally or 'no verdict'}, in {units.format_seconds(round(stopwatch.seconds))}")
            on_progress()

    def _replay(
        self, fleet: Fleet, incident: str, batch: list[Workload], pools: list[Pool], written_as: dict[str, str]
    ) -> dict[str, Proved]:
        present = [workload for pool in pools for workload in pool.group]
        if (pods := batches.pods_of(present)) > batches.MAX_PODS:
            return unproved(batch, f"It takes {pods} pods, and a sandbox takes {batches.MAX_PODS}.")
        if (nodes := max(pool.size for pool in pools)) > MAX_NODES:
            return unproved(batch, f"It takes {nodes} nodes, and a sandbox has {MAX_NODES} at most.")
        is_whole = self._has_real_images and batches.pods_of(fleet.workloads) <= batches.MAX_PODS
        if self._has_real_images and AUDITED[incident].twin.serves_requests:
            fleet = replace(fleet, manifests=[*fleet.manifests, *controls.manifests()])
            beside = [workload for workload in fleet.workloads if workload.ns == CONTROLS]
            pools, present = [*pools, Pool(beside, ())], present + beside
        with tempfile.TemporaryDirectory(prefix="chaoskube-audit-") as temporary, self._noticing_signals():
            order_file, verdicts, said = (Path(temporary, name) for name in ("order.json", "verdicts", "said"))
            items = [
                one.content for one in fleet.manifests if is_modelled(one.content) or tells_of_callers(one.content)
            ]
            keys, neighbours = [found.key for found in batch], [found.key for found in present if found not in batch]
            order = ReplayRequest(incident, keys, neighbours, written_as, items, str(verdicts), self.upgrades)
            order_file.write_text(json.dumps(asdict(order), default=str))
            verdicts.touch()
            command = [sys.executable, "-m", f"{__package__}.replaying", str(order_file)]
            options = self._options(fleet, incident, batch, pools, is_whole=is_whole)
            code = owner.run_command(options, command, self._pass_on, failure=said)
            lines = [json.loads(line) for line in verdicts.read_text().splitlines(keepends=True) if line.endswith("\n")]
            cause = said.read_text() if said.exists() else f"The replay ended with the exit code {code}."
        self.interrupted |= code - 128 in STOP_SIGNALS
        proofs = {line["key"]: Proved(*(line[field] for field in Proved._fields)) for line in lines}
        return proofs if self.interrupted else unproved(batch, cause) | proofs

    def _options(
        self, fleet: Fleet, incident: str, batch: list[Workload], pools: list[Pool], *, is_whole: bool
    ) -> Options:
        needs, given = replace(AUDITED[incident].twin, has_real_images=self._has_real_images), self._sandbox
        manifests = twin.manifests_for(fleet, pools, needs, whole=is_whole)
        written = {found.identity: copy.deepcopy(found) for found in manifests}
        return replace(
            given,
            nodes=max(pool.size for pool in pools),
            application=Reading(manifests),
            kubelet=_KUBELET,
            limits_downloads=False,  # one workload's slow pull must not hold up another's proof
            adapt=partial(simplify, written=written, needs=needs, workloads=fleet.workloads),
            caches_images=needs.caches_images,
            stand_ins_for=(twin.WEBHOOK_IMAGE, twin.VOLUME_IMAGE, controls.IMAGE),
            releases=tuple(map(release_of, batch)) if needs.publishes_releases else (),
        )

    def _pass_on(self, text: str) -> None:
        if text.startswith("Warning"):
            self._tell(text)

    @contextmanager
    def _noticing_signals(self) -> Iterator[None]:
        """Restore the signal handlers afterwards, since a running sandbox replaces them with its own."""
        before = {number: signal.getsignal(number) for number in STOP_SIGNALS}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)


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
        ratings = [Rating("high", "The replay saw its callers fail.")] if proved.affects else []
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


def unproved(batch: Sequence[Workload], cause: str) -> dict[str, Proved]:
    now = time.time()
    evidence = Evidence(cause=cause, met="", rests_on="", warnings=[], availability=[], began=now, ended=now)
    return {workload.key: Proved("inconclusive", evidence) for workload in batch}
