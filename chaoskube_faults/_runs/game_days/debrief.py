"""Divides a run into acts, and says how long the team took in each. All of it is pure."""

import time
from collections.abc import Iterator, Sequence

from chaoskube_faults._faults.lifecycle.fault import FaultResult
from chaoskube_faults._faults.lifecycle.observer import Availability
from chaoskube_faults._faults.steering.steering_log import LogEntry, Mark
from chaoskube_faults._runs.result import Act, Debrief, Result

_STILL_GOING = 1  # an outage that ends this close to the last look had not ended


def debrief_of(result: Result, entries: Sequence[LogEntry], unwatched: Sequence[str], observed_until: float) -> Debrief:
    entries = sorted(entries, key=lambda entry: entry["at"])
    starts = list(_starts(entries, result["faults"], result["ended"]))
    ends = [at for _, at in starts[1:]] + [result["ended"]]
    # A fault bites a moment before its action returns, so an act owns the outages from its step's start on.
    edges = [_step_behind(result, began) for _, began in starts] + [result["ended"]]
    acts = []
    for number, ((name, began), ended) in enumerate(zip(starts, ends, strict=False)):
        outage_ends = _outage_ends(result.get("availability", []), edges[number], edges[number + 1])
        has_recovered = bool(outage_ends) and max(outage_ends) < observed_until - _STILL_GOING
        acts.append(
            Act(
                name=name,
                began=began,
                ended=ended,
                noticed=_marked(entries, "noticed", began, ended),
                diagnosed=_marked(entries, "diagnosed", began, ended),
                fixed=_marked(entries, "fixed", began, ended),
                had_outage=bool(outage_ends),
                recovered=round(max(*outage_ends, began) - began, 3) if has_recovered else None,
            )
        )
        own = [fault for fault in result["faults"] if began <= (fault["began"] or 0) < ended]
        if has_recovered and (reason := _end_before_recovery(own, max(outage_ends))):
            acts[-1]["recovered_only_after"] = reason
    offset = time.localtime(result["started"]).tm_gmtoff
    return Debrief(utc_offset=offset, acts=acts, logbook=entries, unwatched=sorted(unwatched))


def _starts(entries: Sequence[LogEntry], faults: Sequence[FaultResult], end: float) -> Iterator[tuple[str, float]]:
    """Yield each act's name and start, which is when its first fault is in force. Without acts, each fault is one."""
    began = [(fault["summary"], fault["began"]) for fault in faults if fault["began"]]
    if not (named := [entry for entry in entries if entry["kind"] == "act"]):
        yield from began
    for entry, until in zip(named, [*(entry["at"] for entry in named[1:]), end], strict=False):
        yield entry["text"], min((at for _, at in began if entry["at"] <= at < until), default=entry["at"])


def _step_behind(result: Result, began: float) -> float:
    """Return when the step began that put a fault in force at `began`, or that moment itself if no fault began then."""
    if not any(fault["began"] == began for fault in result["faults"]):
        return began
    return max((step["at"] for step in result.get("steps", ()) if step["at"] <= began), default=began)


def _end_before_recovery(faults: Sequence[FaultResult], recovered: float) -> str | None:
    """Return why the last fault ended that was over by the time of recovery. Its end may be all that helped."""
    ends = [(fault["ended"], fault["ended_because"] or "") for fault in faults if fault["ended"]]
    return max((end for end in ends if end[0] < recovered + _STILL_GOING), default=(0, None))[1]


def _marked(entries: Sequence[LogEntry], mark: Mark, began: float, ended: float) -> float | None:
    times = (entry["at"] - began for entry in entries if entry.get("mark") == mark and began <= entry["at"] < ended)
    return next((round(seconds, 3) for seconds in times), None)


def _outage_ends(availability: Sequence[Availability], began: float, ended: float) -> list[float]:
    """Return the ends of the outages that began in that time."""
    return [until for entry in availability for since, until in entry["outages"] if began <= since < ended]
