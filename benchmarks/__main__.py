"""Prints the table of docs/benchmarks.md. A missed target is marked, and does not change the exit code."""

import importlib
import os
import subprocess
import sys
import tempfile

_ALL = (
    *("throttle", "pulls", "memory", "admission", "holds", "life_cycle", "start_up", "probes", "traffic", "calls"),
    *("verdicts", "predictions", "audit", "audit_reports", "repositories", "agreement", "answers", "steering"),
    *("reports", "endurance"),
)
# These take long or need inputs, so they run only when they are asked for. Each has its module here.
_ON_REQUEST = {"programs": "programs.comparison", "busy": "programs.busy", "values": "values"}
_CHILD = "--alone"


def main(names):
    if names[:1] == [_CHILD]:
        for row in importlib.import_module(f"benchmarks.{_ON_REQUEST.get(names[1], names[1])}").measure():
            print("|", " | ".join([*row[:4], "met" if row.met else "**missed**"]), "|", flush=True)
        return
    if unknown := set(names) - {*_ALL, *_ON_REQUEST}:
        sys.exit(f"No benchmark is called {', '.join(unknown)}. There are: {', '.join([*_ALL, *_ON_REQUEST])}")
    print("| What | Baseline | Measured | Target | |\n| --- | --- | --- | --- | --- |", flush=True)
    own = {key: value for key, value in os.environ.items() if not key.startswith(("KUBE", "CHAOSKUBE_"))}
    for name in names or _ALL:
        with tempfile.TemporaryDirectory() as proofs:  # no earlier proof may be reused
            environment = own | {"CHAOSKUBE_PROOF_CACHE": proofs}
            subprocess.run([sys.executable, "-m", "benchmarks", _CHILD, name], env=environment, check=True)


main(sys.argv[1:])
