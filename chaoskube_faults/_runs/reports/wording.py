"""Writes the sentences that the terminal and every report share."""

import re
from collections.abc import Iterator

from chaoskube_faults._families import ADVICE
from chaoskube_faults._faults.lifecycle.fault import FaultResult
from chaoskube_faults._inputs.phrases import counted, listed
from chaoskube_faults._runs.result import Result

from .debriefing import acts_told
from .users import seen_by_users


def cleanup_of(result: Result) -> str:
    if result["verdict"] == "refused" and not result.get("touched"):
        return "Nothing was touched in the cluster."
    if result["residue"] is None:
        return (
            "Cleanup was not verified, so a fault may still be active in the cluster. Check with `chaoskube-faults "
            "status`."
        )
    left = list(result["residue"])
    if nodes := result.get("left_cordoned"):
        left.append(
            f"These nodes were cordoned during the run, and still are: {', '.join(nodes)}. Run: kubectl uncordon "
            f"{' '.join(nodes)}"
        )
    return " ".join(left) or "Cleanup verified: the faults left nothing behind."


def advice_of(result: Result) -> list[str]:
    """Return what the workload's own spec suggests, or else what is known to help against the symptom."""
    general = ADVICE.get(result["symptom"] or "")
    return result.get("advice") or ([general] if general else [])


def stand_ins_of(result: Result) -> str | None:
    if not (images := result.get("stand_ins")):
        return None
    return (
        f"A small test server ran in place of the real {listed(images, 20)}, so the real start-up and shutdown were "
        "not tested."
    )


def _effect_of(fault: FaultResult) -> str:
    measured = [found["measured"] for found in fault["strength"] if found["measured"]]
    told = [f"{found['told']}." for found in fault["strength"] if "told" in found]
    if fault["hits"] and re.findall(r"\d+", " ".join(measured)) == [str(fault["hits"])]:  # it only counts them
        return " ".join(told) or f"It took effect ({', '.join(measured)})."
    effect = f"took effect {counted(fault['hits'], 'time')}" if fault["hits"] else "never took effect"
    if not fault["hits"] and re.findall(r"\d+", " ".join(measured)) == ["0"]:
        return f"It {effect}."
    return " ".join([f"It {effect}.", *(told or (f"Measured: {text}." for text in measured))])


def explanation(result: Result) -> Iterator[str]:
    """Yield the lines that follow the verdict and its cause."""
    seen = seen_by_users(result)
    untold = [line for line in seen if line.rstrip(".") not in result["cause"]]
    # Where the cause has told of the outage, what is left must not read as all that users saw.
    yield from (f"{'Users' if untold == seen else 'Also'}: {line}" for line in untold)
    for fault in result["faults"]:
        yield f"Fault: {fault['summary']}. {_effect_of(fault)}"
        yield from (f"Note: {note}" for note in fault["notes"])
    for probe in result["probes"]:
        if probe["section"] == "method" and probe["message"] not in result["cause"]:
            yield f"Seen: {probe['message']}"
    if recovery := result["recovery"]:
        yield f"{'Recovered' if recovery['ok'] else 'Not recovered'}: {recovery['message']}"
    yield from (f"Changed by the experiment, and not undone: {change}" for change in result.get("changes", ()))
    yield from (f"Game day act: {line}" for line in acts_told(result))
    yield from (f"Fix: {advice}" for advice in advice_of(result))
    if stand_ins := stand_ins_of(result):
        yield stand_ins
    yield cleanup_of(result)
