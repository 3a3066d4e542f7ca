"""Decides a run's verdict from its journal. The result's format is described in docs/formats.md."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, cast

from chaoslib.types import Dry

from chaoskube_faults._faults.lifecycle.fault import FaultResult
from chaoskube_faults._inputs import Refused
from chaoskube_faults._inputs.phrases import counted, some_of
from chaoskube_faults._inputs.redaction import OUTPUT
from chaoskube_faults._inputs.toolkit import Document
from chaoskube_faults._kube import objects
from chaoskube_faults._kube.symptoms import Symptom
from chaoskube_faults._runs import EXIT_CODES, RESULT_KEY, RESULT_VERSION
from chaoskube_faults._runs.result import (
    ClusterName,
    ProbeResult,
    Recovery,
    Result,
    Timeline,
    VerdictName,
)
from chaoskube_faults._runs.steps import is_ours

from .journal import actions_among, checks_during_method, failure_of, probe_results, with_tolerance_applied
from .strategies import AFTER_ONLY, BLIND, DURING_ONLY, strategy_of, why_unchecked

INTERRUPTED = "it was interrupted"


class RunVerdict(NamedTuple):
    verdict: VerdictName
    cause: str
    symptom: str | None = None


def result_of(journal: Document) -> Result:
    """Return what our control wrote, or else as much as the journal alone can tell."""
    experiment = journal["experiment"]
    if not (result := journal.get(RESULT_KEY)):
        outputs = [run.get("output") for run in journal["run"] if is_ours(run["activity"])]
        faults = [cast(FaultResult, out) for out in outputs if isinstance(out, dict) and "if_no_hits" in out]
        result = judge(journal, faults=faults)
    if result["version"] > RESULT_VERSION:
        raise Refused(
            f"This journal has result format {result['version']}, which needs a newer chaoskube-faults. Upgrade "
            "chaoskube-faults to read it."
        )
    OUTPUT.learn(experiment.get("secrets") or {}, experiment)
    redacted: Result = OUTPUT(result)
    return redacted


def judge(
    journal: Document,
    *,
    faults: list[FaultResult],
    residue: list[str] | None = None,
    refusal: str | None = None,
    stopped: str | None = None,
    recovery: Recovery | None = None,
    run: str | None = None,
    cluster: ClusterName | None = None,
    timeline: Timeline | None = None,
    ended: float | None = None,
    disturbances: Sequence[str] = (),
) -> Result:
    """Return the result of a run, with its verdict.

    `residue` is None if cleanup was not verified. `stopped` is why the run was cut short, where that is known.

    `disturbances` is what happened to workloads during the method, which counts where no fault of ours was injected.
    """
    OUTPUT.learn(journal["experiment"].get("secrets") or {}, journal["experiment"])
    journal = journal | {key: [with_tolerance_applied(run) for run in journal[key]] for key in ("run", "rollbacks")}
    probes = list(probe_results(journal, min((fault["began"] or 0 for fault in faults), default=0)))
    verdict = _decide(journal, probes, faults, residue or [], refusal, stopped, disturbances)
    if verdict.verdict == "held" and recovery and not recovery["ok"]:
        verdict = RunVerdict(
            "deviated",
            f"Every probe passed, but the pods did not recover after the faults had ended: {recovery['message']}",
        )
    extensions = journal["experiment"].get("extensions") or ()
    return {
        "version": RESULT_VERSION,
        "title": journal["experiment"].get("title", ""),
        "verdict": verdict.verdict,
        "cause": verdict.cause,
        "symptom": verdict.symptom,
        "exit_code": EXIT_CODES[verdict.verdict],
        "expected": next((found.get("expected") for found in extensions if found["name"] == "chaoskube-faults"), None),
        "started": objects.epoch(journal["start"]),
        "ended": ended or objects.epoch(journal.get("end") or journal["start"]),
        "faults": faults,
        "probes": probes,
        "residue": residue,
        "interrupted": stopped == INTERRUPTED,
        "recovery": recovery,
        "run": run,
        "cluster": cluster,
        "timeline": timeline,
        "availability": [],
        "touched": verdict.verdict != "refused" or not refusal,
        "steps": [
            {"name": run["activity"].get("name", ""), "at": objects.epoch(run["start"])}
            for run in journal["run"]
            if "start" in run
        ],
    }


def _decide(
    journal: Document,
    probes: list[ProbeResult],
    faults: list[FaultResult],
    residue: list[str],
    refusal: str | None,
    stopped: str | None,
    disturbances: Sequence[str],
) -> RunVerdict:
    acted = any(run.get("status") == "succeeded" for run in actions_among(journal["run"]))
    failed_rollbacks = [run for run in journal["rollbacks"] if run.get("status") == "failed" and acted]
    if left := residue + [
        f"{failure_of(run)} It is one of the experiment's rollbacks, so undo by hand what it should have undone."
        for run in failed_rollbacks
    ]:
        return RunVerdict("unclean", " ".join(left))
    refusals = [run[RESULT_KEY]["error"] for run in journal["run"] if run.get(RESULT_KEY, {}).get("refused")]
    if refusal or (refusals and not acted):
        return RunVerdict("refused", refusal or refusals[0])
    if doubt := next(_doubts(journal, probes, faults, stopped), None):
        return RunVerdict("inconclusive", doubt)
    if broken := next((probe for probe in probes if probe["met"] is False), None):
        cause = _deviation(journal, broken)
        for fault in (fault for fault in faults if not fault["hits"]):
            cause += f" (the fault {fault['action']} never took effect, so something else caused this)"
        return RunVerdict("deviated", cause, broken["symptom"])
    if not faults and not disturbances:
        return RunVerdict(
            "inconclusive",
            "No fault was injected, and no workload lost a pod, so the run tested nothing. Add a fault, or an action "
            "such as roll_out or evict_pods, to the experiment's method.",
        )
    blind = BLIND.get(strategy_of(journal) or "")
    remark = f" Only the probes in the method were checked, since {blind}." if blind else ""
    if not faults:
        return RunVerdict(
            "held",
            f"Every probe passed while {some_of(disturbances)}. chaoskube-faults itself injected no fault.{remark}",
        )
    which = "The fault" if len(faults) == 1 else f"The {len(faults)} faults"
    times = counted(sum(fault["hits"] for fault in faults), "time")
    cause = f"Every probe passed. {which} took effect {times}: {'; '.join(fault['summary'] for fault in faults)}."
    judged = _first_judged(journal, probes, min(fault["began"] or 0 for fault in faults))
    for fault in () if _has_looked_back(journal) else faults:
        if (fault["ended"] or judged) < judged:
            cause += (
                f" The fault {fault['action']} had ended before any probe ran, so this shows only recovery from it, "
                "and not what happened while it lasted."
            )
    return RunVerdict("held", cause + remark)


def _deviation(journal: Document, broken: ProbeResult) -> str:
    name, strategy = broken["name"], strategy_of(journal)
    checks = [*checks_during_method(journal), *(journal["steady_states"].get("after") or {}).get("probes", ())]
    own = [run for run in checks if run["activity"]["name"] == name]
    has_held = any(run.get(RESULT_KEY, {}).get("held_before") for run in own) or any(
        run["activity"]["name"] == name and run.get("tolerance_met") for run in checks_during_method(journal)
    )
    if broken["section"] == "method" or strategy not in (AFTER_ONLY, DURING_ONLY) or has_held:
        return f'The probe "{name}" failed: {broken["message"]}'
    return (
        f'The probe "{name}" failed: {broken["message"]} (it may have been failing already, since no check showed '
        "that it passed before the fault)"
    )


def _first_judged(journal: Document, probes: list[ProbeResult], first_fault: float) -> float:
    """Return when a probe first judged the fault. `probes` has only the last success of one that ran all along."""
    moments = [probe["at"] or 0 for probe in probes if probe["section"] != "before" and probe["met"]]
    later = (run for run in checks_during_method(journal) if "end" in run and objects.epoch(run["end"]) >= first_fault)
    return min([*moments, *(objects.epoch(run["start"]) for run in later)], default=0)


def _has_looked_back(journal: Document) -> bool:
    """Return whether the last check judged all of the run, and so also the faults that had ended by then."""
    after = (journal["steady_states"].get("after") or {}).get("probes", ())
    return any(run.get(RESULT_KEY, {}).get("looks_back") for run in after)


def _doubts(
    journal: Document, probes: list[ProbeResult], faults: list[FaultResult], stopped: str | None
) -> Iterator[str]:
    for probe in probes:
        if probe["section"] == "before" and probe["met"] is False:
            yield (
                "The steady state did not hold before any fault was injected, so the run tested nothing. The probe "
                f'"{probe["name"]}" failed: {probe["message"]}'
            )
    if stopped:
        yield f"The run was cut short, so it proves nothing: {stopped}."
    yield from (failure_of(run) for run in actions_among(journal["run"]) if run.get("status") == "failed")
    if journal["status"] in ("interrupted", "aborted"):
        yield f"The run was {journal['status']} before its probes had finished, so it proves nothing."
    if (dry := journal["experiment"].get("dry")) and dry not in (Dry.PAUSE, Dry.PAUSE.value):  # that skips only pauses
        yield "This was a dry run. It skipped activities, so it proves nothing about the workloads."
    for probe in probes:
        if probe["crashed"]:
            yield (
                f'The probe "{probe["name"]}" could not tell whether things were healthy, so the run proves nothing: '
                f"{probe['message']}"
            )
        if probe["section"] == "method" and probe["met"] is False and probe["symptom"] == Symptom.NOTHING_MATCHES:
            yield f'The probe "{probe["name"]}" found no object to check, so the run proves nothing: {probe["message"]}'
    is_unchecked = not any(probe["section"] != "before" and probe["met"] is not None for probe in probes)
    if is_unchecked and (why := why_unchecked(strategy_of(journal))):  # first, since a probe may be what hits a fault
        yield f"Nothing was checked during or after the fault: {why}"
    for fault in faults:
        if fault["ended_early"]:
            yield f"The fault {fault['action']} ended early: {fault['ended_because']}. So the run proves nothing."
        if not fault["hits"] and not any(p["met"] is False and p["symptom"] != Symptom.NOTHING_MATCHES for p in probes):
            yield (
                f"The fault {fault['action']} never took effect, so the run tested nothing ({fault['summary']}). "
                f"{fault['if_no_hits']}"
            )
    if is_unchecked:
        yield (
            "Nothing was checked during or after the fault, so the run proves nothing. Add a steady-state hypothesis "
            "with a probe to the experiment."
        )
