"""Journals and results, for the code that reads them."""

from chaoskube_faults._runs.verdicts.judging import judge

from .commands import activity, experiment

START = 1_800_000_000
FAULT = {"name": "f", "action": "throttle_registry", "summary": "slow", "hits": 3, "if_no_hits": "", "notes": []}
FAULT |= {"began": START + 5, "ended": START + 50, "ended_early": False, "ended_because": "the run lifted it"}
FAULT |= {"strength": [{"asked": "512 kbit/s", "measured": "511 kbit/s"}]}
_READY = activity("workload.probes.pods_ready", tolerance=True)
MET = {"activity": _READY, "status": "succeeded", "output": True, "tolerance_met": True}
BROKEN = MET | {"output": False, "tolerance_met": False}
BROKEN |= {"chaoskube": {"message": "pod/a is not ready", "symptom": "pull-queue"}}


def failed(kind):
    return {"activity": _READY | {"type": kind}, "status": "failed", "output": None, "exception": ["no luck"]}


def journal(before=(MET,), during=(), after=(MET,), run=(), **fields):
    states = {"before": {"probes": before}, "during": [{"probes": p} for p in during], "after": {"probes": after}}
    acted = {"activity": activity("actions.wait_for_hits"), "status": "succeeded"}
    return {
        "experiment": experiment(),
        "start": "2027-01-15T08:00:00+00:00",
        "end": "2027-01-15T08:01:00+00:00",
        "status": "completed",
        "steady_states": states,
        "run": [acted, *run],
        "rollbacks": [],
        **fields,
    }


def deviation(pods=1, text="pod"):
    """A result in which `text` stands wherever a user or a cluster has a say."""

    def lane(number):
        times = [START, START + 1, START + 2 + number % 30, START + 40, START + 60]
        spans = zip(times, times[1:], ("scheduling", "queue", "download", "running"), strict=False)
        phases = [{"from": start, "to": end, "phase": phase} for start, end, phase in spans]
        warnings = [{"at": START + 9, "reason": text, "message": text}] if number % 7 == 0 else []
        return {"kind": "pod", "name": f"{text}-{number}", "node": text, "phases": phases, "warnings": warnings}

    broken = BROKEN | {"activity": _READY | {"name": text}, "chaoskube": BROKEN["chaoskube"] | {"message": text}}
    timeline = {"began": START, "ended": START + 60, "lanes": list(map(lane, range(pods))), "omitted": 0}
    content = journal(after=[broken], experiment=experiment(title=text))
    return judge(content, faults=[FAULT | {"summary": text, "notes": [text]}], residue=[], timeline=timeline)
