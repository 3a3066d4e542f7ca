"""Puts what users saw into words."""

from collections.abc import Iterator

from chaoskube_faults._faults.lifecycle.observer import Availability
from chaoskube_faults._inputs.phrases import counted, listed
from chaoskube_faults._kube import units
from chaoskube_faults._runs.result import Result

_TOLD = 10
_FEW = 5


def seen_by_users(result: Result) -> list[str]:
    """Return a sentence for each workload or Service in trouble, the worst first, and one for all the others."""
    entries = result.get("availability", [])
    troubled = [entry for entry in entries if entry["outages"]]
    lines = [_outage(entry) for entry in troubled[:_TOLD]]
    if len(troubled) > _TOLD:
        lines.append(f"{len(troubled) - _TOLD} more were down for a time.")
    if calm := [_calm(entry) for entry in entries if not entry["outages"]]:
        seen = "In what was seen, " if any(entry["blind"] for entry in entries) else ""
        lines.append(f"{seen}{listed(calm, _TOLD)}.")
    return [*lines, *dict.fromkeys(_blind(entries))]


def headline(result: Result) -> str | None:
    """Return what users saw in few enough words for a table's cell."""
    if not (entries := result.get("availability")):
        return None
    if entries[0]["outages"]:
        return _outage_and_detail(entries[0])[0]
    return "not all was seen" if any(entry["blind"] for entry in entries) else "no outage"


def _outage(entry: Availability) -> str:
    what, detail = _outage_and_detail(entry)
    return f"{what} ({detail})." if detail else f"{what}."


def _outage_and_detail(entry: Availability) -> tuple[str, str | None]:
    name, lasted = entry["name"], units.format_seconds(entry["outage_seconds"])
    if "requests" in entry:
        kinds = ", ".join(f"{count} {kind}" for kind, count in entry["failures"].items())
        detail = f"{kinds}, of {entry['requests']} in all"
        if entry["failed"] < _FEW:  # their share of so short a time would only alarm
            return f"{name} failed {counted(entry['failed'], 'request')}", detail
        share = f"{entry['failed_share']:.0%}" if entry["failed_share"] >= 0.01 else "under 1%"
        return f"{name} failed {share} of requests for {lasted}", detail
    if entry["floor"] == 1:
        return f"{name} had no Ready pod for {lasted}", None
    return f"{name} was below its floor of {entry['floor']} Ready pods for {lasted}", f"down to {entry['lowest']}"


def _calm(entry: Availability) -> str:
    if "requests" in entry:
        return f"{entry['name']} answered all {counted(entry['requests'], 'request')}"
    if not entry["floor"]:
        return f"{entry['name']} wanted no pod"
    return f"{entry['name']} kept at least {counted(entry['lowest'], 'Ready pod')}"


def _blind(entries: list[Availability]) -> Iterator[str]:
    for entry in entries:
        if seconds := sum(ended - began for began, ended in entry["blind"]):
            what = f"Requests to {entry['name']}" if "requests" in entry else f"Pods in {entry['namespace']}"
            yield f"{what} could not be observed for {units.format_seconds(seconds)}."
