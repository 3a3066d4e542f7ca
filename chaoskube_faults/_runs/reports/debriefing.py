"""Puts a game day's acts and its log into words, by the facilitator's local time."""

from collections.abc import Iterator
from datetime import datetime, timedelta, timezone
from typing import NamedTuple

from chaoskube_faults._faults.lifecycle.fault import BY_FACILITATOR
from chaoskube_faults._kube import units
from chaoskube_faults._runs.result import Act, Result

_MOST_OUTAGES = 20  # of each workload or Service


class Moment(NamedTuple):
    at: float
    kind: str
    text: str
    by: str = ""


def is_a_game_day(result: Result) -> bool:
    """Return whether people took part in the run, so that running it again would not bring its report back."""
    return "debrief" in result and bool(result["debrief"]["acts"] or result["debrief"]["logbook"])


def clock(result: Result, at: float) -> str:
    return _local(result, at).strftime("%H:%M:%S")


def zone(result: Result) -> str:
    return _local(result, result["started"]).strftime("%Z")


def taken(seconds: float | None) -> str:
    return "not marked" if seconds is None else units.format_seconds(round(seconds))


def recovery(act: Act) -> str:
    if act["recovered"] is not None:
        return taken(act["recovered"]) + _only_after(act)
    return "not before the run ended" if act["had_outage"] else "no outage seen"


def _only_after(act: Act) -> str:
    if not (reason := act.get("recovered_only_after")):
        return ""
    if reason == BY_FACILITATOR.text:
        return ", but only once the facilitator had ended the fault"
    return f", once the fault had ended ({reason})"


def acts_told(result: Result) -> Iterator[str]:
    for act in result["debrief"]["acts"] if "debrief" in result else ():
        times = {"noticed": act["noticed"], "diagnosed": act["diagnosed"], "marked as fixed": act["fixed"]}
        parts = [f"{word} after {taken(seconds)}" for word, seconds in times.items() if seconds is not None]
        if act["recovered"] is None:
            parts.append("not recovered" if act["had_outage"] else "no outage seen")
        else:
            parts.append(f"recovered after {recovery(act)}")
        yield f"{clock(result, act['began'])} {act['name']}: {', '.join(parts)}"


def log_of(result: Result) -> list[Moment]:
    moments = [Moment(step["at"], "step", step["name"]) for step in result.get("steps", ())]
    kinds = {"skip": "skipped", "adjustment": "adjusted", "change": "team"}
    for entry in result["debrief"]["logbook"]:
        kind = entry.get("mark") or kinds.get(entry["kind"], entry["kind"])
        moments.append(Moment(entry["at"], kind, entry["text"], entry.get("by", "")))
    for fault in result["faults"]:
        first = next((made["was"] for made in fault.get("adjustments", ()) if made["was"]), fault["summary"])
        moments.append(Moment(fault["began"] or 0, "fault", first))
        if fault["ended"]:
            moments.append(Moment(fault["ended"], "ended", f"{fault['action']}: {fault['ended_because']}"))
    for found in result.get("availability", ()):
        what = "failed requests" if "requests" in found else "had too few Ready pods"
        for began, ended in found["outages"][:_MOST_OUTAGES]:
            moments.append(Moment(began, "outage", f"{found['name']} {what} for {units.format_seconds(ended - began)}"))
    return sorted(moments)


def _local(result: Result, at: float) -> datetime:
    return datetime.fromtimestamp(at, timezone(timedelta(seconds=result["debrief"]["utc_offset"])))
