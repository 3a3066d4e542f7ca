"""How often the audit's prediction agrees with its replay, on generated workloads and on those of public charts.

BENCH_WORKLOADS is how many to generate, from BENCH_SEED on. BENCH_CHARTS is a folder of Helm charts, which stays
outside the project. BENCH_KEEP is a folder for the inputs and the reports. With BENCH_SAMPLE=1, each input of
generated workloads meets only two of the seven incidents, taken in turn, which needs about a quarter of the time.
"""

import json
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from support.commands import start
from support.fleets import saved_fleet

from .. import Row
from .charts import chart_inputs
from .generator import generated_inputs

_AT_ONCE = int(os.environ.get("BENCH_AT_ONCE", "2"))  # replays mostly wait

# Those with the most rules come twice as often.
_FOR_MOST_WORKLOADS = ("rollout", "node-drain", "registry-outage", "node-drain", "rollout", "slow-registry")
_FOR_SOME = ("slow-volume", "webhook-outage", "long-grace", "slow-volume")


def _incidents_for(name):
    source, _, number = name.partition("-")
    if source != "generated" or not os.environ.get("BENCH_SAMPLE"):
        return []
    return [f"--incident={group[int(number) % len(group)]}" for group in (_FOR_MOST_WORKLOADS, _FOR_SOME)]


def _replayed(folder, name, items):
    path, reports = saved_fleet(folder, items, f"{name}.yaml"), folder / name
    with (folder / f"{name}.log").open("w") as log:
        arguments = [path, "--prove", "--report-dir", reports, *_incidents_for(name)]
        code = start("audit", *arguments, stdout=log, stderr=subprocess.STDOUT).wait()
    assert code in (0, 1, 3), (folder / f"{name}.log").read_text()
    findings = json.loads((reports / "audit.json").read_text())["findings"]
    for found in findings:
        if found["proved"] != {"holds": "held", "breaks": "deviated"}[found["predicted"]]:
            told = (found["namespace"], found["workload"], found["incident"], found["predicted"], found["proved"])
            print(name, *told, found["causes"], (found["evidence"] or {}).get("cause"), file=sys.stderr)
    return findings


def rows_for(findings, source):
    what = f"{len({(found['namespace'], found['workload']) for found in findings})} {source}"
    conclusive = [found for found in findings if found["proved"] in ("held", "deviated")]
    agreeing = [found for found in conclusive if (found["proved"] == "held") == (found["predicted"] == "holds")]
    missed = sum((found["predicted"], found["proved"]) == ("holds", "deviated") for found in findings)
    yield Row(f"Predicted to hold, and broke in the replay, {what}", "", str(missed), "0", not missed)
    for label, part, whole, target in [
        ("Predictions that their replay confirms", agreeing, conclusive, 99),
        ("Conclusive replays", conclusive, findings, 95),
    ]:
        share = 100 * len(part) / max(len(whole), 1)
        yield Row(f"{label}, {what}", "", f"{len(part)} of {len(whole)}, {share:.1f}%", f"{target}%", share >= target)


def measure():
    seed, count = int(os.environ.get("BENCH_SEED", "0")), int(os.environ.get("BENCH_WORKLOADS", "450"))
    charts = os.environ.get("BENCH_CHARTS")
    sources = {
        "workloads of public charts": chart_inputs(Path(charts)) if charts else {},
        "generated workloads": generated_inputs(seed, count),
    }
    with tempfile.TemporaryDirectory() as temporary, ThreadPoolExecutor(_AT_ONCE) as pool:
        (folder := Path(os.environ.get("BENCH_KEEP", temporary))).mkdir(parents=True, exist_ok=True)
        replay = partial(_replayed, folder)
        results = {source: pool.map(replay, inputs, inputs.values()) for source, inputs in sources.items() if inputs}
        for source, parts in results.items():
            yield from rows_for([found for findings in parts for found in findings], source)
