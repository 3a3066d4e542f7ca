"""Puts an outage into words. Probes, verdicts and reports all use this, so that one outage has one set of figures.

The figures are those of the outage alone. A total for the whole run would depend on the moment of asking.
"""

from chaoskube_faults._faults.lifecycle.observer import Availability
from chaoskube_faults._inputs.phrases import counted
from chaoskube_faults._kube import units

_FEW = 5  # the share of so few requests, in so short a time, would only alarm


def outage_in_brief(entry: Availability) -> str:
    """Say what failed and for how long, in few enough words for a table's cell."""
    name, lasted = entry["name"], units.format_seconds(entry["outage_seconds"])
    if "requests" in entry:
        return f"{name} failed {counted(entry['failed'], 'request')} over {lasted}"
    if entry["floor"] == 1:
        return f"{name} had no Ready pod for {lasted}"
    return f"{name} needs {entry['floor']} Ready pods, and had fewer for {lasted}"


def describe_replacements(entry: Availability) -> str | None:
    """Say what it cost to replace pods for a fault to begin or end. That is real, but no effect of the fault."""
    if seconds := entry.get("replacement_seconds"):
        cost = f"had too few Ready pods for {units.format_seconds(seconds)}"
    elif failed := entry.get("failed_in_replacements"):
        cost = f"failed {counted(failed, 'request')}"
    else:
        return None
    return f"{entry['name']} {cost} while the experiment itself replaced pods to start or end a fault"


def describe_outage(entry: Availability) -> str:
    brief = outage_in_brief(entry)
    if "requests" not in entry:
        return brief if entry["floor"] == 1 else f"{brief} ({entry['lowest']} at the lowest)"
    kinds = ", ".join(
        f"{count} answered with {kind}" if kind[0].isdigit() else f"{count} {kind}"
        for kind, count in entry["failures"].items()
    )
    if entry["failed"] < _FEW:
        return f"{brief} ({kinds})"
    share = f"{entry['failed_share']:.0%}" if entry["failed_share"] >= 0.01 else "under 1%"
    return f"{brief} ({kinds}), which is {share} of those sent in that time"
