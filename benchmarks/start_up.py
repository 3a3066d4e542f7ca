"""How soon the command answers, and how soon a cached sandbox runs a pod."""

import statistics
from functools import partial

from support.commands import cli, read_until, start

from . import Row, timed

# Timed once by hand, on the machine that docs/benchmarks.md names: a shell script that boots the same programs.
_BARE_SCRIPT_SECONDS = 6.9


def _until_a_pod_is_ready():
    script = "kubectl run web --image registry.sandbox.test/web:1 && kubectl wait pod/web --for condition=Ready"
    with start("sandbox", "exec", "--nodes", 1, "--", "sh", "-c", script) as process:
        return timed(read_until, process, "condition met")


def measure():
    def median(flag, program):
        return statistics.median(timed(partial(cli, flag, program=program)) for _ in range(9))

    theirs = median("--help", "chaos")
    for flag in ("--help", "--version"):
        ours = median(flag, "chaoskube-faults")
        yield Row(f"`{flag}`", f"`chaos --help`: {theirs:.2f} s", f"{ours:.2f} s", "no slower", ours <= theirs)
    ready = statistics.median(_until_a_pod_is_ready() for _ in range(5))
    baseline = f"a bare script: {_BARE_SCRIPT_SECONDS} s"
    measured = f"{ready:.1f} s, {ready / _BARE_SCRIPT_SECONDS:.2f} times"
    yield Row("Sandbox until a pod is Ready", baseline, measured, "1.5 times", ready <= 1.5 * _BARE_SCRIPT_SECONDS)
