"""How fast the audit predicts and proves a fleet, beside a plain rollout and the same proofs one at a time."""

import json
import os
import random
import statistics
import sys
import tempfile
from functools import partial
from pathlib import Path

from support.commands import read_until, start
from support.fleets import random_fleet, saved_fleet

from . import Row, timed


def audited(folder, path, *arguments):
    """Returns the seconds that it took, and the findings."""
    process = start("audit", path, "--report-dir", folder / "out", *arguments, stdout=sys.stderr)
    seconds = timed(process.wait)
    assert process.returncode in (0, 1, 3)
    return seconds, json.loads((folder / "out/audit.json").read_text())["findings"]


def _predictions(folder):
    def seconds_for(count):
        process = partial(start, "audit", saved_fleet(folder, random_fleet(count)), "--json")
        return statistics.median(timed(lambda: process().communicate()) for _ in range(3))

    small, large = seconds_for(1000), seconds_for(10_000)
    yield Row("Predict 1,000 workloads", "", f"{small:.1f} s", "5 s", small <= 5)
    measured = f"{large:.1f} s, {large / small:.1f} times"
    yield Row("Predict 10,000 workloads", f"1,000: {small:.1f} s", measured, "linear", large <= 12 * small)


def _plain_rollout(path):
    script = """
        set -e
        workloads=$(kubectl get deploy,sts,ds -A --no-headers -o custom-columns=N:.metadata.namespace | sort -u)
        echo Begun
        for ns in $workloads; do kubectl rollout restart deploy,sts,ds -n $ns; done
        for ns in $workloads; do kubectl rollout status deploy,sts,ds -n $ns --timeout 5m; done
        echo Ended"""
    with start("sandbox", "exec", "--images", "stand-in", "--apply", path, "--", "sh", "-c", script) as process:
        read_until(process, "Begun")
        return timed(read_until, process, "Ended")


def _one_at_a_time(folder, path, findings):
    """The mean time of a proof alone. As many shards as workloads leave one in each."""
    shuffled = random.Random(1).sample(findings, len(findings))
    by_incident = {}
    for incident, found in {found["incident"]: found for found in shuffled}.items():
        names = [(other["namespace"], other["workload"]) for other in findings if other["incident"] == incident]
        shard = f"{names.index((found['namespace'], found['workload'])) + 1}/{len(names)}"
        by_incident[incident] = audited(folder, path, "--prove", "--shard", shard, "--incident", incident)[0]
    return sum(by_incident[found["incident"]] for found in findings)


def measure():
    with tempfile.TemporaryDirectory() as temporary:
        yield from _predictions(folder := Path(temporary))
        path = os.environ.get("BENCH_FLEET") or saved_fleet(folder, random_fleet(30))
        plain = _plain_rollout(path)
        seconds, findings = audited(folder, path, "--prove")
        what = f"{len({(found['namespace'], found['workload']) for found in findings})} workloads"
        yield Row(f"Prove {what}", f"one plain rollout: {plain:.0f} s", f"{seconds:.0f} s", "300 s", seconds <= 300)
        alone = _one_at_a_time(folder, path, findings)
        baseline, measured = f"one at a time: {alone:.0f} s", f"{alone / seconds:.1f} times faster"
        yield Row(f"Their {len(findings)} proofs together", baseline, measured, "20 times", alone >= 20 * seconds)
        seconds, findings = audited(folder, path, "--prove", "--fix-dir", folder / "fixes")
        yield Row(f"Prove {what} and their fixes", "", f"{seconds:.0f} s", "600 s", seconds <= 600)
        yield from _shares(findings, what)


def _shares(findings, what):
    conclusive = [found for found in findings if found["proved"] in ("held", "deviated")]
    agreeing = [found for found in conclusive if (found["proved"] == "held") == (found["predicted"] == "holds")]
    tried = [found for found in findings if found["fix"] and found["fix"]["verified"] is not None]
    for label, part, whole, target in [
        ("Conclusive proofs", conclusive, findings, 95),
        ("Predictions that their proof confirms", agreeing, conclusive, 98),
        ("Fixes that verify", [found for found in tried if found["fix"]["verified"]], tried, 95),
    ]:
        if whole:
            share = 100 * len(part) / len(whole)
            yield Row(
                f"{label}, {what}", "", f"{len(part)} of {len(whole)}, {share:.1f}%", f"{target}%", share >= target
            )
