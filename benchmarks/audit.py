"""How fast the audit proves a fleet, beside a plain rollout and the same proofs one at a time, and after a change.

BENCH_FLEET names the manifests, and each controller there without a Service gets one. Unset: 30 random workloads.
BENCH_FIXES=1 also verifies the fixes, which takes about as long again.
"""

import json
import os
import random
import sys
import tempfile
from pathlib import Path

import yaml

from chaoskube_faults._audit.proofs.cache import FOLDER_VARIABLE
from chaoskube_faults._kube.model import Application
from support.commands import read_until, start
from support.fleets import made, random_fleet, saved_fleet

from . import Row, timed


def audited(folder, path, *arguments):
    """Return the seconds that it took, and the findings. Only earlier runs in `folder` have left results to reuse."""
    own_cache = {FOLDER_VARIABLE: str(folder / "proofs")}
    process = start("audit", path, "--report-dir", folder / "out", *arguments, stdout=sys.stderr, env=own_cache)
    seconds = timed(process.wait)
    assert process.returncode in (0, 1, 3)
    return seconds, json.loads((folder / "out/audit.json").read_text())["findings"]


def _fleet():
    if not (path := os.environ.get("BENCH_FLEET")):
        return random_fleet(30)
    items = list(filter(None, yaml.safe_load_all(Path(path).read_text())))
    lacking = [one for one in Application(items).workloads if not one.is_job and not one.services]
    ports = [{"port": 80, "targetPort": 8080}]
    return items + [
        made("v1", "Service", w.name, w.ns, spec={"selector": w.pod.labels, "ports": ports}) for w in lacking
    ]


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
    """Time one proof of each incident alone, and count it for each of that incident's findings."""
    workloads = list(dict.fromkeys(map(_workload_of, findings)))
    by_incident = {}
    for incident, found in {one["incident"]: one for one in random.Random(1).sample(findings, len(findings))}.items():
        names = [name for name in workloads if (name, incident) in set(map(_key_of, findings))]
        shard = f"{names.index(_workload_of(found)) + 1}/{len(names)}"  # as many as workloads leave one in each
        by_incident[incident] = audited(
            folder, path, "--prove", "--no-reuse", "--shard", shard, "--incident", incident
        )[0]
    return sum(by_incident[found["incident"]] for found in findings)


def _after_a_change(folder, items):
    """Give the first Deployment a new image pull policy, which changes its pods, and prove the fleet again."""
    changed = next(one for one in Application(items).workloads if one.kind == "Deployment" and one.replicas)
    container = changed.pod.containers[0]
    container.raw["imagePullPolicy"] = "IfNotPresent" if container.pull_policy == "Always" else "Always"
    seconds, again = audited(folder, saved_fleet(folder, items), "--prove")
    replayed = [found for found in again if not found["evidence"].get("reused")]
    assert {_key_of(one) for one in again if _workload_of(one) == changed.key} <= set(map(_key_of, replayed))
    return seconds, len(replayed)


def _workload_of(finding):
    return f"{finding['namespace']}/{finding['workload']}"


def _key_of(finding):
    return _workload_of(finding), finding["incident"]


def measure():
    with tempfile.TemporaryDirectory() as temporary:
        path = saved_fleet(folder := Path(temporary), items := _fleet())
        plain = _plain_rollout(path)
        seconds, findings = audited(folder, path, "--prove")
        what = f"{len(set(map(_workload_of, findings)))} workloads"
        measured = f"{seconds:.0f} s, {seconds / plain:.1f} times"
        yield Row(f"Prove {what}", f"one plain rollout: {plain:.0f} s", measured, "15 times", seconds <= 15 * plain)
        yield from _shares(findings, what)

        alone, shared = (
            _one_at_a_time(folder, path, findings),
            sum("replayed_on" in one["evidence"] for one in findings),
        )
        label = f"Their {len(findings)} proofs together, {shared} of them on an equal workload"
        baseline, measured = f"one at a time: {alone:.0f} s", f"{alone / seconds:.1f} times faster"
        yield Row(label, baseline, measured, "20 times", alone >= 20 * seconds)

        again, replayed = _after_a_change(folder, items)
        label = f"Prove again after one workload changed, with {replayed} proofs replayed"
        baseline, measured = f"the whole proof: {seconds:.0f} s", f"{again:.0f} s, {again / seconds:.2f} times"
        yield Row(label, baseline, measured, "a fifth, or 60 s", again <= max(seconds / 5, 60))

        if os.environ.get("BENCH_FIXES"):
            findings = audited(folder, path, "--prove", "--fix-dir", folder / "fixes")[1]
            fixes = [one["fix"]["verified"] for one in findings if one["fix"] and one["fix"]["verified"] is not None]
            yield _share(f"Fixes that verify, {what}", fixes, 95)


def _shares(findings, what):
    yield _share(f"Conclusive proofs, {what}", [found["proved"] != "inconclusive" for found in findings], 95)
    conclusive = [found for found in findings if found["proved"] != "inconclusive"]
    agreeing = [(found["proved"] == "held") == (found["predicted"] == "holds") for found in conclusive]
    yield _share(f"Predictions that their proof confirms, {what}", agreeing, 98)


def _share(label, answers, target):
    share = 100 * sum(answers) / max(len(answers), 1)
    return Row(label, "", f"{sum(answers)} of {len(answers)}, {share:.1f}%", f"{target}%", share >= target)
