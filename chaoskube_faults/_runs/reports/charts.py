"""Works out where things go in the report's timeline and in its plot of trials, in percent of their width."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable
from typing import Any

from chaoskube_faults._kube import units
from chaoskube_faults._runs.observers.lanes import CALM
from chaoskube_faults._runs.observers.timeline import MAX_LANES
from chaoskube_faults._runs.result import LaneResult, Limit, Result, Timeline

from .plots import plots_of

type Drawn = dict[str, Any]  # what a template reads

PHASES = {
    "admission": "admission",
    "scheduling": "scheduling",
    "volume": "waiting for a volume",
    "queue": "pull queue",
    "download": "image download",
    "pulling": "pull not finished",
    "pull-failed": "pull failing",
    "start": "starting",
    "running": "pod Ready",
    "bound": "claim bound",
    "healthy": "node healthy",
    "unhealthy": "not Ready",
    "termination": "terminating",
}
_OPEN_LANES = 40
_TROUBLE = ("pulling", "pull-failed", "unhealthy")
_LONG_WAIT = 10
_LABEL_WIDTH = 7  # percent, as on a phone
_TICKS = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 1800, 3600, 21600, 86400)


def timeline(result: Result) -> Drawn:
    recorded = result["timeline"] or Timeline(began=result["started"], ended=result["ended"], lanes=[], omitted=0)
    began, length = recorded["began"], max(recorded["ended"] - recorded["began"], 0.001)

    def place(at: float) -> float:
        return float(round(min(max((at - began) / length, 0), 1) * 100, 2))

    def bar(start: float, end: float, **fields: object) -> Drawn:
        lasted = units.format_seconds(end - start)
        return {"left": place(start), "width": round(place(end) - place(start), 2), "lasted": lasted, **fields}

    def row(lane: LaneResult) -> Drawn:
        totals = _waits(lane)
        longest = sorted((phase for phase in totals if totals[phase] >= 1), key=lambda phase: -totals[phase])[:2]
        return {
            **lane,
            "bars": [bar(span["from"], span["to"], phase=span["phase"]) for span in lane["phases"]],
            "marks": [{**warning, "left": place(warning["at"])} for warning in lane["warnings"]],
            "waited": sum(totals.values()),
            "summary": ", ".join(f"{PHASES[phase]} {units.format_seconds(totals[phase])}" for phase in longest),
        }

    lanes = sorted(recorded["lanes"], key=lambda lane: (not lane["warnings"], -sum(_waits(lane).values())))
    rows = list(map(row, lanes[:MAX_LANES]))
    step = next((step for step in _TICKS if length / step <= 8), _TICKS[-1])
    warnings = Counter((lane["name"], w["reason"], w["message"]) for lane in rows for w in lane["warnings"])
    steps = [{**found, "left": place(found["at"])} for found in result.get("steps", ())]
    return {
        "faults": [bar(f["began"], f["ended"] or recorded["ended"], fault=f) for f in result["faults"] if f["began"]],
        "plots": list(plots_of(result.get("availability", []), place)),
        "steps": steps,
        "step_labels": _step_labels(steps),
        "open": sorted(rows[:_OPEN_LANES], key=_reading_order),
        "folded": sorted(rows[_OPEN_LANES:], key=_reading_order),
        "omitted": recorded["omitted"] + len(lanes) - len(rows),
        "ticks": [{"left": place(began + at), "text": units.format_seconds(at)} for at in range(0, int(length), step)],
        "legend": [phase for phase in PHASES if any(b["phase"] == phase for lane in rows for b in lane["bars"])],
        "warnings": list(warnings.items()),
    }


def trial_plot(limit: Limit) -> list[Drawn]:
    scale: Callable[[float], float] = math.log if limit["logarithmic"] else float
    values = [scale(trial["number"]) for trial in limit["trials"]]
    low, width = min(values), max(values) - min(values) or 1
    return [
        {**trial, "left": round((at - low) / width * 100, 2)} for trial, at in zip(limit["trials"], values, strict=True)
    ]


def _step_labels(steps: list[Drawn]) -> list[Drawn]:
    """Give steps that are too close for a number each one label, such as 3-5."""
    labels: list[Drawn] = []
    for number, step in enumerate(steps, 1):
        if labels and step["left"] - labels[-1]["left"] < _LABEL_WIDTH:
            labels[-1]["names"].append(step["name"])
            labels[-1]["text"] = f"{labels[-1]['first']}-{number}"
        else:
            labels.append({"left": step["left"], "first": number, "text": str(number), "names": [step["name"]]})
    return labels


def _waits(lane: LaneResult) -> dict[str, float]:
    totals: dict[str, float] = defaultdict(float)
    for span in lane["phases"]:
        if span["phase"] not in CALM:
            totals[span["phase"]] += span["to"] - span["from"]
    return totals


def _reading_order(lane: Drawn) -> tuple[bool, bool, bool, float]:
    """Sort troubled lanes first, and among equals pods before claims and nodes, in the order that they came."""
    first = lane["phases"][0]["from"] if lane["phases"] else 0
    troubled = (
        lane["warnings"] or any(span["phase"] in _TROUBLE for span in lane["phases"]) or lane["waited"] > _LONG_WAIT
    )
    return not troubled, lane["kind"] == "node", lane["kind"] == "claim", first
