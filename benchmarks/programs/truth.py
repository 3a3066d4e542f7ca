"""Measures what each program's callers really get, while plain kubectl does the rollout or the drain.

The product lends only the sandbox. The requests come from sources/caller.py, and the endpoints' lag from lag.py.
`python -m benchmarks.programs.truth` prints the table, and first measures what the cache lacks.
"""

import hashlib
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import yaml

from chaoskube_faults._sources.programs import cache_folder
from support.commands import start

from .catalogue import CONTROL, DRAIN, PROGRAMS, ROLLOUT, manifests
from .images import REGISTRY, archive
from .lag import LAGGING, lagging

_RESULTS = cache_folder() / "bench-programs-truth"
_AT_ONCE = 6
_ROLLOUTS = 2  # one may happen to cut no short request
_START_SECONDS = 300
_HOPELESS_RESTARTS = 3
_AFTERMATH_SECONDS = 5
_LONGEST_REQUEST = 15
_SUCCESSES = ("ok", "crossed")


def truth_of(programs, text=None):
    """Returns each program's result by its name. `text` has the manifests, if they are not the catalogue's own."""
    documents = list(yaml.safe_load_all(text or manifests(programs)))
    _RESULTS.mkdir(exist_ok=True)
    for incident in (ROLLOUT, DRAIN):
        missing = [one.name for one in programs if one.incident == incident and not _file(one.name, documents).exists()]
        if missing:
            with tempfile.NamedTemporaryFile("w") as file:
                yaml.safe_dump_all(documents, file)
                command = [sys.executable, "-m", __spec__.name, file.name, *missing]
                options = ["--load", archive(), "--kubelet", "maxPods=110"]
                assert start("sandbox", "exec", *options, "--", *command, stdout=sys.stderr).wait() == 0
    return {
        one.name: json.loads(_file(one.name, documents).read_text()) | {"incident": one.incident} for one in programs
    }


def breaks(result):
    """A kept connection ends with its pod, whatever the budget. That is how a pod stops, which a rollout judges."""
    ways = ("fresh",) if result["incident"] == DRAIN else ("fresh", "kept")
    failures = (key for key in result["outcomes"] if not key.endswith(_SUCCESSES))
    return not result["started"] or any(key.startswith(ways) for key in failures)


def _file(name, documents):
    """Returns where a program's result is kept. A change to its manifests or images leads to another file."""
    own = [item for item in documents if item["metadata"].get("namespace") == name]
    digest = hashlib.sha256(json.dumps([archive().parent.name, own], sort_keys=True).encode()).hexdigest()
    return _RESULTS / f"{name}-{digest[:12]}.json"


def _kubectl(*arguments, text=None):
    return subprocess.run(["kubectl", *arguments], input=text, stdout=subprocess.PIPE, text=True, check=True).stdout


def _items(kinds):
    return json.loads(_kubectl("get", kinds, "--all-namespaces", "--output=json"))["items"]


def _unsettled(names):
    """Returns the programs that lack a Ready pod of their newest template, or still have another pod."""
    items = [item for item in _items("deployments,statefulsets,pods") if item["metadata"]["namespace"] in names]

    def is_settled(item):
        status = item["status"]
        if item["kind"] == "Pod":
            return "deletionTimestamp" not in item["metadata"]
        counts = {status.get(key) for key in ("replicas", "readyReplicas", "updatedReplicas")}
        return counts == {item["spec"]["replicas"]} and status["observedGeneration"] == item["metadata"]["generation"]

    return {item["metadata"]["namespace"] for item in items if not is_settled(item)}


def _settle(names):
    deadline = time.monotonic() + _START_SECONDS
    while (left := _unsettled(names)) and time.monotonic() < deadline:
        time.sleep(2)
    return left


def _await_start(names):
    """Returns the programs that never get Ready, since their containers keep restarting."""
    deadline = time.monotonic() + _START_SECONDS
    while True:
        restarting = {
            pod["metadata"]["namespace"]
            for pod in _items("pods")
            for status in pod["status"].get("containerStatuses", ())
            if status["restartCount"] >= _HOPELESS_RESTARTS
        }
        if (left := _unsettled(names)) <= restarting:
            return left
        assert time.monotonic() < deadline, f"{left} did not start in time."
        time.sleep(3)


def _roll_out(names):
    for _ in range(_ROLLOUTS):
        for name in names:
            _kubectl("rollout", "restart", "deployment/web", "--namespace", name)
        assert not (left := _settle(names)), f"The rollout did not finish for {left}."


def _drain(names):
    for node in _kubectl("get", "nodes", "--output=name").split():
        _kubectl("drain", node, "--pod-selector=app", "--timeout=300s")
        time.sleep(_AFTERMATH_SECONDS)
        _kubectl("uncordon", node)
        assert not (left := _settle(names)), f"{left} did not come back after the drain."


def _start_caller(programs, service):
    targets = []
    for one in programs:
        _kubectl("wait", "--for=create", f"service/{service}", "--namespace", one.name, "--timeout=60s")
        spec = json.loads(_kubectl("get", f"service/{service}", "--namespace", one.name, "--output=json"))["spec"]
        targets.append(f"{one.name}={one.asked_by}://{spec['clusterIP']}:{spec['ports'][0]['port']}")
    command = ["python3", "caller.py", *targets]
    _kubectl("run", "caller", f"--image={REGISTRY}/python:1", "--restart=Never", "--command", "--", *command)
    _kubectl("wait", "pod/caller", "--for=condition=Ready", "--timeout=300s")


def _requests():
    return [line.split() for line in _kubectl("logs", "caller").splitlines() if line[:1].isdigit()]


def _await_answers(names):
    """Waits until the latest requests to every program succeed, so that no failure is left from its start."""
    for _ in range(60):
        latest = {(name, way): outcome for _, name, way, outcome in _requests()}
        if len(latest) == 2 * len(names) and set(latest.values()) == {"ok"}:
            return
        time.sleep(2)
    raise AssertionError(f"Requests fail before any incident: {latest}")


def _measure(programs, documents):
    names = [program.name for program in programs]
    for name in names:
        _kubectl("create", "namespace", name)
    own = [item for item in documents if item["metadata"].get("namespace") in (None, *names)]
    _kubectl("apply", "--filename=-", text=yaml.safe_dump_all(own))
    never_ready = _await_start(names)
    running = [name for name in names if name not in never_ready]
    is_rollout = programs[0].incident == ROLLOUT
    with lagging(running if is_rollout else []) as lags:
        _start_caller([program for program in programs if program.name in running], LAGGING if is_rollout else "web")
        _await_answers(running)
        began = time.time()
        (_roll_out if is_rollout else _drain)(running)
        ended, load = time.time() + _AFTERMATH_SECONDS, os.getloadavg()[0]
        time.sleep(_AFTERMATH_SECONDS + _LONGEST_REQUEST)
    requests = [request for at, *request in _requests() if began <= float(at) <= ended]
    for name in names:
        outcomes = Counter(f"{way} {outcome}" for asked, way, outcome in requests if asked == name)
        failed = sum(count for key, count in outcomes.items() if not key.endswith(_SUCCESSES))
        assert name in never_ready or outcomes.total() > 9 * (ended - began), f"The caller fell behind: {outcomes}"
        counts = {"sent": outcomes.total(), "failed": failed, "outcomes": outcomes}
        yield (
            name,
            {"started": name in running, **counts, "load": round(load), "longest_lag": round(max(lags, default=0), 1)},
        )
    _kubectl("delete", "pod/caller", "--now")
    _kubectl("delete", "namespace", *names, "--timeout=300s")


def _measure_all(file, *names):
    """Stores what can be trusted. Failures cannot be if the control had some too, and are measured in smaller waves."""
    left = [program for program in PROGRAMS if program.name in names]
    documents = [*yaml.safe_load_all(Path(file).read_text()), *yaml.safe_load_all(manifests([CONTROL]))]
    size = _AT_ONCE
    while left:
        results = dict(_measure([*left[:size], CONTROL], documents))
        is_calm = not results[CONTROL.name]["failed"]
        for name, result in results.items():
            print(name, json.dumps(result), flush=True)
            if name != CONTROL.name and (is_calm or not result["failed"]):
                _file(name, documents).write_text(json.dumps(result, indent=2))
        left = [program for program in left if not _file(program.name, documents).exists()]
        if not is_calm and not (size := size // 2) and left:
            sys.exit("This machine is too busy to measure the truth: a sound control lost requests.")


def _print_table():
    results = truth_of(PROGRAMS)
    print(f"To measure a program again, delete its file in {_RESULTS}.", file=sys.stderr)
    print("| Program | Incident | Failed requests | How |\n| --- | --- | --- | --- |")
    for program in PROGRAMS:
        result = results[program.name]
        how = ", ".join(f"{count} {key}" for key, count in result["outcomes"].items() if not key.endswith(_SUCCESSES))
        failed = f"{result['failed']} of {result['sent']}" if result["started"] else "never Ready"
        print(f"| `{program.name}` | {program.incident} | {failed} | {how} |")


if __name__ == "__main__":
    if sys.argv[1:]:  # this is the command that the sandbox runs
        _measure_all(*sys.argv[1:])
    else:
        _print_table()
