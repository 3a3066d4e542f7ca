"""What `--report-dir` adds to an audit, in CPU time, which other load on the machine changes less than the clock."""

import resource
import statistics
import subprocess
import tempfile
from pathlib import Path

from support.commands import start
from support.fleets import random_fleet, saved_fleet

from . import Row


def _cpu_seconds(*arguments):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    assert start("audit", *arguments, stdout=subprocess.DEVNULL).wait() == 1
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def _median(*arguments):
    return statistics.median(_cpu_seconds(*arguments) for _ in range(3))


def measure():
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        path, reports = saved_fleet(folder, random_fleet(1000)), ("--report-dir", folder / "out")
        without, small = _median(path), _median(path, *reports)
        measured = f"{small:.1f} s, {small / without:.1f} times"
        yield Row(
            "Audit 1,000 workloads with reports", f"without: {without:.1f} s", measured, "2 times", small <= 2 * without
        )
        large = _median(saved_fleet(folder, random_fleet(10_000)), *reports)
        measured = f"{large:.1f} s, {large / small:.1f} times"
        yield Row(
            "Audit 10,000 workloads with reports", f"1,000: {small:.1f} s", measured, "linear", large <= 12 * small
        )
