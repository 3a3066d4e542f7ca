"""Handles `chaos run --dry`.

With `activities` or `actions` nothing may be touched. With the other modes, actions run.
"""

from chaoslib.types import Dry

from chaoskube_faults._inputs import Refused
from chaoskube_faults._inputs.toolkit import Document
from chaoskube_faults._runs.result import Result


def dry_mode_of(experiment: Document) -> Dry | None:
    if (dry := experiment.get("dry")) and not isinstance(dry, Dry):
        raise Refused(
            "The experiment file sets `dry`, but Chaos Toolkit ignores it there and would really run the actions. "
            "Remove it, and use `chaoskube-faults plan` or `chaos run --dry`."
        )
    return dry or None


def touches_nothing(dry: Dry | None) -> bool:
    return dry in (Dry.ACTIVITIES, Dry.ACTIONS)


def without_unplayed_probes(journal: Document, dry: Dry | None) -> Document:
    """Return the journal without the probes that a dry run skipped, whose empty output would read as a failure."""
    if dry not in (Dry.ACTIVITIES, Dry.PROBES):
        return journal
    actions = [run for run in journal["run"] if run["activity"]["type"] == "action"]
    return journal | {"run": actions, "steady_states": {"before": None, "after": None, "during": []}}


def went_well(journal: Document, result: Result, dry: Dry | None) -> bool:
    """Return whether a dry run is inconclusive only because it proves nothing, which is no failure."""
    if dry in (None, Dry.PAUSE):  # it is judged as any other
        return False
    failed = [run for run in journal["run"] if run.get("status") == "failed"]
    unmet = [probe for probe in result["probes"] if probe["met"] is False or probe["crashed"]]
    return result["verdict"] == "inconclusive" and not failed and not unmet
