"""Reads the entries of probes and actions in a journal, with secrets hidden."""

from collections.abc import Iterator
from contextlib import suppress

from chaoslib.hypothesis import within_tolerance

from chaoskube_faults._inputs.redaction import OUTPUT
from chaoskube_faults._inputs.toolkit import Document
from chaoskube_faults._kube import objects
from chaoskube_faults._runs import RESULT_KEY
from chaoskube_faults._runs.result import (
    ProbeResult,
    ProbeSection,
)
from chaoskube_faults._runs.steps import is_ours

from .quoting import line_of_error, line_of_output

_WRAPPER = "chaoslib.exceptions.ActivityFailed: "


def checks_during_method(journal: Document) -> list[Document]:
    """Return each check of the hypothesis during the method."""
    return [run for state in journal["steady_states"].get("during") or () for run in (state or {}).get("probes", ())]


def probe_results(journal: Document, first_fault: float) -> Iterator[ProbeResult]:
    def runs(state: Document | None) -> list[Document]:
        return [with_tolerance_applied(run) for run in (state or {}).get("probes", ())]

    def timed(section: ProbeSection, run: Document) -> ProbeResult:
        """Read a probe. One that ended before the first fault began counts as before it, wherever it stands."""
        return _probe("before" if "end" in run and objects.epoch(run["end"]) < first_fault else section, run)

    states = journal["steady_states"]
    yield from (_probe("before", run) for run in runs(states.get("before")))
    yield from (
        timed("method", run) for run in journal["run"] if run["activity"]["type"] == "probe" and "status" in run
    )
    # Of a probe that ran all along, its first failure tells most, or else its last success.
    during: dict[str, ProbeResult] = {}
    for run in map(with_tolerance_applied, checks_during_method(journal)):
        if (name := run["activity"]["name"]) not in during or during[name]["met"] is not False:
            during[name] = timed("during", run)
    yield from during.values()
    yield from (_probe("after", run) for run in runs(states.get("after")))


def with_tolerance_applied(run: Document) -> Document:
    """Apply the tolerance, then hide secrets: once a message is cut short, they can no longer be found in it."""
    met = run.get("tolerance_met")
    if met is None and "tolerance" in run["activity"]:
        met = False
        with suppress(Exception):  # a tolerance that cannot be applied is not met
            met = run["status"] != "failed" and bool(within_tolerance(run["activity"]["tolerance"], run["output"]))
    return (
        run | {key: OUTPUT(run[key], key) for key in ("output", "exception", RESULT_KEY) if key in run} | {"met": met}
    )


def _probe(section: ProbeSection, run: Document) -> ProbeResult:
    activity, note, failed, met = run["activity"], run.get(RESULT_KEY, {}), run["status"] == "failed", run["met"]
    # Other extensions' probes raise ActivityFailed on purpose when what they check is broken.
    on_purpose = activity["provider"]["type"] != "python" or "".join(run.get("exception", ())).count(_WRAPPER) > 1
    return {
        "section": section,
        "name": activity["name"],
        "at": objects.epoch(run["start"]) if "start" in run else None,
        "ended": objects.epoch(run["end"]) if "end" in run else None,
        "met": met,
        "crashed": failed and (is_ours(activity) or not on_purpose or met is None),
        "message": _error(run) if failed else note.get("message") or line_of_output(run["output"]),
        "ok": note.get("ok"),
        "measured": note.get("measured"),
        "limit": note.get("limit"),
        "unit": note.get("unit"),
        "symptom": note.get("symptom"),
        "details": note.get("details"),
    }


def actions_among(runs: list[Document]) -> list[Document]:
    return [run for run in runs if run["activity"]["type"] == "action"]


def failure_of(run: Document) -> str:
    return f'The action "{run["activity"]["name"]}" failed: {_error(run).rstrip(".")}.'


def _error(run: Document) -> str:
    text = run.get(RESULT_KEY, {}).get("error") or (run.get("exception") or [""])[-1].replace(_WRAPPER, "")
    return " ".join((text if is_ours(run["activity"]) else line_of_error(text)).split())[:1000]
