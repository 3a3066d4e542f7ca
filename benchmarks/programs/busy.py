"""Repeats the proof of the real programs while every core is kept busy. BENCH_REPEATS says how often."""

import os
import subprocess
import sys
from contextlib import ExitStack, contextmanager

from .. import Row
from .comparison import REPORTS, chosen_programs, counted, mistakes, prove, verdicts
from .truth import truth_of

_REPEATS = int(os.environ.get("BENCH_REPEATS", "10"))
_LOOPS_PER_CORE = 2
_UNTIL_ORPHANED = "import os, sys\nwhile os.getppid() == int(sys.argv[1]): pass"


@contextmanager
def _busy_cores():
    """Each loop has a session of its own, since Linux may share the CPUs out by session."""
    with ExitStack() as stack:
        for _ in range(_LOOPS_PER_CORE * len(os.sched_getaffinity(0))):
            command = [sys.executable, "-c", _UNTIL_ORPHANED, str(os.getpid())]
            stack.callback(stack.enter_context(subprocess.Popen(command, start_new_session=True)).kill)
        yield


def measure():
    truth = truth_of(programs := chosen_programs())
    wrong, inconclusive = [], 0
    for repeat in range(1, _REPEATS + 1):
        with _busy_cores():
            findings = prove(programs, REPORTS / f"busy-{repeat}")
        false_holds, false_breaks, undecided = mistakes(verdicts(programs, findings, "proved"), truth)
        print(f"Repeat {repeat}: {false_holds=}, {false_breaks=}, {undecided=}", file=sys.stderr)
        wrong += [*false_holds, *false_breaks]
        inconclusive += len(undecided)
    measured = f"{counted(wrong, _REPEATS * len(programs))}; {inconclusive} inconclusive"
    yield Row(f"Wrong verdicts in {_REPEATS} proofs with every core busy", "", measured, "none", not wrong)
