"""The time and memory that `report` takes for large journals of several shapes, and how they grow."""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from chaoskube_faults._runs import RESULT_KEY
from support.commands import BIN, activity, experiment, shell
from support.journals import FAULT, MET, deviation, journal

from . import KIB, Row

_MEGABYTE = 1_000_000
_TIMES = {"start": "2027-01-15T08:00:10+00:00", "end": "2027-01-15T08:00:11+00:00", "duration": 1.0}
_SECRETS = {"registry": {f"key-{number}": f"p@ss/w0rd+{number:04}" for number in range(10)}}
# A child's peak memory starts from its parent's, so a small process stands between.
_MEASURED = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:])
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""
_LINEAR = 4 * 1.2  # times the cost, for four times the size


class _Cost(NamedTuple):
    seconds: float
    memory: float


def _with(*runs, **fields):
    injected = {"activity": activity("registry.actions.throttle_registry"), "status": "succeeded", "output": FAULT}
    return journal(run=[injected, *runs], experiment=experiment(secrets=_SECRETS), **fields)


def _probe_run(number):
    return MET | _TIMES | {RESULT_KEY: {"message": f"all {number} pods with app=web in shop are Ready", "ok": True}}


def _output(output):
    return {"activity": shell("kubectl get pods", "probe"), "status": "succeeded", "output": output, **_TIMES}


def _continuous(count):
    return _with(during=[[_probe_run(number)] for number in range(count)])


def _method_probes(count):
    return _with(*map(_probe_run, range(count)))


def _timeline(count):
    return _with(**{RESULT_KEY: deviation(pods=count)})


def _text(count):
    log = "".join(f"10:00:{n % 60:02} GET https://shop.example.test/cart/{n} 200 in 3 ms\n" for n in range(count))
    return _with(_output({"status": 0, "stdout": log, "stderr": ""}))


def _objects(count):
    def pod(number):
        metadata = {"name": f"web-{number}", "namespace": "shop", "labels": {"app": "web"}}
        return {"metadata": metadata, "status": {"phase": "Running", "conditions": [{"type": "Ready"}]}}

    return _with(_output({"status": 200, "body": {"items": list(map(pod, range(count)))}}))


_SHAPES = {
    "runs of a continuous probe": _continuous,
    "probes in the method": _method_probes,
    "pods on the timeline": _timeline,
    "lines that a probe printed": _text,
    "objects that a probe returned": _objects,
}


def _count_for(shape, megabytes):
    """It is saved without indentation, which fits the most into a size."""
    fewer, more = (len(json.dumps(shape(count))) for count in (1000, 2000))
    return round(megabytes * _MEGABYTE * 1000 / (more - fewer))


def _cost(content):
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "journal.json")).write_text(json.dumps(content))
        began = time.monotonic()
        said = subprocess.check_output(
            [sys.executable, "-c", _MEASURED, BIN / "chaoskube-faults", "report", path, "--report-dir", folder],
            text=True,
        )
        assert Path(folder, "report.html").exists(), said
        return _Cost(time.monotonic() - began, int(said.split()[-1]) / KIB)


def measure():
    for name, shape in _SHAPES.items():
        count = _count_for(shape, 20)
        small, large = _cost(shape(count // 4)), _cost(shape(count))
        yield Row(
            f"`report` on 20 MB: {count:,} {name}",
            f"5 MB: {small.seconds:.1f} s, {small.memory:.0f} MiB",
            f"{large.seconds:.1f} s, {large.memory:.0f} MiB",
            "10 s, linear",
            large.seconds <= 10 and all(more <= _LINEAR * less for less, more in zip(small, large, strict=True)),
        )
