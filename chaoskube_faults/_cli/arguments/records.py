"""Finds the run that a command is meant for, among the cluster's fault records."""

from collections.abc import Sequence

from chaoskube_faults._faults.records import inventory
from chaoskube_faults._inputs import Refused
from chaoskube_shared.record import FIXTURES_SUFFIX


def choose_run(found: Sequence[inventory.RecordStatus], wanted: str | None) -> inventory.RecordStatus:
    """Return one record of the wanted run. The run's own is preferred, since it outlasts those of its faults."""
    live = sorted((each for each in found if each.is_live), key=lambda each: each.name.endswith(FIXTURES_SUFFIX))
    runs = {each.run: each for each in live if wanted in (None, each.run, each.name)}
    if len(runs) > 1:
        listing = "".join(f"\n  --run {run}: {each.title}, started by {each.started_by}" for run, each in runs.items())
        raise Refused(
            f"{len(runs)} experiments are running on this cluster. Choose one by adding one of these options:{listing}"
        )
    if not runs:
        raise Refused(
            f"No experiment is running{f' as {wanted}' if wanted else ''} on this cluster that can take a note. A note "
            "goes into the report of a run that is under way. Start one with `chaoskube-faults inject` or "
            "`chaoskube-faults run --step`, or add the note while a fault of another run is active."
        )
    (chosen,) = runs.values()
    require_listening_runner(chosen)
    return chosen


def require_listening_runner(found: inventory.RecordStatus) -> None:
    if not found.listens:
        raise Refused(
            f"{found.name} was started by an older version of chaoskube-faults, which supports neither `adjust` nor "
            "`note`. Upgrade chaoskube-faults there, and start the experiment again."
        )
