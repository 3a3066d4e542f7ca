"""How often the audit's prediction agrees with its proof, on seeded random workloads."""

import os
import sys
import tempfile
from pathlib import Path

from support.fleets import random_fleet, saved_fleet

from .audit import audited, shares

_WORKLOADS = int(os.environ.get("BENCH_WORKLOADS", "200"))


def measure():
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        _, findings = audited(folder, saved_fleet(folder, random_fleet(_WORKLOADS)), "--prove")
    for found in findings:
        if found["proved"] != {"holds": "held", "breaks": "deviated"}[found["predicted"]]:
            print(*map(found.get, ("workload", "incident", "proved", "reason", "evidence")), file=sys.stderr)
    yield from shares(findings, f"{_WORKLOADS} random workloads")
