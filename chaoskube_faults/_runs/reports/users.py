"""Puts what users saw into words."""

from collections.abc import Iterator

from chaoskube_faults._faults.lifecycle.observer import Availability
from chaoskube_faults._faults.observers.outages import describe_outage, describe_replacements, outage_in_brief
from chaoskube_faults._inputs.phrases import counted, listed
from chaoskube_faults._kube import units
from chaoskube_faults._runs.result import Result

_TOLD = 10


def seen_by_users(result: Result) -> list[str]:
    """Return a sentence for each workload or Service in trouble, the worst first, and one for all the others."""
    entries = result.get("availability", [])
    troubled = [entry for entry in entries if entry["outages"]]
    lines = [f"{describe_outage(entry)}." for entry in troubled[:_TOLD]]
    if len(troubled) > _TOLD:
        lines.append(f"{len(troubled) - _TOLD} more workloads or Services had an outage. result.json lists them all.")
    if calm := [_calm(entry) for entry in entries if not entry["outages"]]:
        seen = "For the part of the run that could be observed, " if any(entry["blind"] for entry in entries) else ""
        lines.append(f"{seen}{listed(calm, _TOLD)}.")
    costs = list(filter(None, map(describe_replacements, entries)))
    lines += [f"Not counted: {cost}." for cost in costs[:_TOLD]]
    return [*lines, *dict.fromkeys(_blind(entries))]


def headline(result: Result) -> str | None:
    """Return what users saw in few enough words for a table's cell."""
    if not (entries := result.get("availability")):
        return None
    if entries[0]["outages"]:
        return outage_in_brief(entries[0])
    return "part of the run could not be observed" if any(entry["blind"] for entry in entries) else "no outage"


def _calm(entry: Availability) -> str:
    if "requests" in entry:
        return f"{entry['name']} answered all {counted(entry['requests'], 'request')}"
    if not entry["floor"]:
        return f"{entry['name']} was scaled to zero"
    if "replacement_seconds" in entry:
        return f"the fault caused {entry['name']} no outage"
    return f"{entry['name']} kept at least {counted(entry['lowest'], 'Ready pod')}"


def _blind(entries: list[Availability]) -> Iterator[str]:
    for entry in entries:
        if seconds := sum(ended - began for began, ended in entry["blind"]):
            what = f"Requests to {entry['name']}" if "requests" in entry else f"Pods in {entry['namespace']}"
            yield (
                f"{what} could not be observed for {units.format_seconds(seconds)}, so an outage in that time would "
                "have been missed."
            )
