"""How fast the audit predicts, beside `chaos --help` and PyYAML's C loader, and how its time and memory grow.

Times are of whole commands, in CPU time. The commands of a row take turns, so that the machine's load meets them alike.
"""

import compileall
import json
import statistics
import subprocess
import sys
import tempfile
from itertools import count, islice
from pathlib import Path
from typing import NamedTuple

import yaml

from support.commands import BIN, ROOT
from support.fleets import WEBHOOKS, random_workload, sound

from . import KIB, Row

_IN_A_NAMESPACE = 25
_LOADER = "import sys, yaml; list(yaml.load_all(open(sys.argv[1], 'rb'), yaml.CSafeLoader))"
# A child's peak memory is never less than its parent's, so a small process starts each command.
_METER = """
import os, subprocess, sys
_, status, used = os.wait4(subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL).pid, 0)
print(os.waitstatus_to_exitcode(status), used.ru_utime + used.ru_stime, used.ru_maxrss)
"""


class Cost(NamedTuple):
    seconds: float
    mebibytes: float


def _deployments(sound_every):
    """Yield Deployments with their Service and other objects. Most of those that are not made sound break."""
    made = 0
    for seed in count():
        ns = f"team-{made // _IN_A_NAMESPACE}"
        items = random_workload(seed, ns) if made % sound_every else sound(f"app-{seed}", ns)
        if [item["kind"] for item in items[:2]] == ["Deployment", "Service"]:
            made += 1
            yield items


def _saved_fleet(folder, size, sound_every=3):
    items = [*WEBHOOKS, *(item for some in islice(_deployments(sound_every), size) for item in some)]
    without_aliases = json.loads(json.dumps(items))
    (path := folder / f"{size}-{sound_every}.yaml").write_text(yaml.dump_all(without_aliases, Dumper=yaml.CSafeDumper))
    return path


def _cost_of(command):
    done = subprocess.run([sys.executable, "-S", "-c", _METER, *command], capture_output=True, text=True, check=True)
    code, seconds, kibibytes = done.stdout.split()
    assert code in ("0", "1"), done.stderr
    assert not done.stderr, done.stderr
    return Cost(float(seconds), int(kibibytes) / KIB)


def _medians(turns, *commands):
    costs = [list(map(_cost_of, commands)) for _ in range(turns)]
    return [Cost(*map(statistics.median, zip(*runs, strict=True))) for runs in zip(*costs, strict=True)]


def _ratio(what, name, baseline, measured, most, unit="s"):
    def shown(amount):
        return f"{amount:.2f} s" if unit == "s" else f"{amount:.0f} {unit}"

    times = measured / baseline
    target = "no slower" if most == 1 else f"{most:g} times"
    return Row(what, f"{name}: {shown(baseline)}", f"{shown(measured)}, {times:.2f} times", target, times <= most)


def measure():
    for package in ("chaoskube_faults", "proxies"):  # as an installation does, and as `chaos` is
        assert compileall.compile_dir(ROOT / package, quiet=1)
    with tempfile.TemporaryDirectory() as folder:
        few, many, most = (_saved_fleet(Path(folder), size) for size in (3, 1000, 10_000))
        audit = [BIN / "chaoskube-faults", "audit"]
        theirs, ours = _medians(21, [BIN / "chaos", "--help"], [*audit, few])
        yield _ratio("Predict 3 workloads", "`chaos --help`", theirs.seconds, ours.seconds, 1)
        all_sound = _saved_fleet(Path(folder), 1000, sound_every=1)
        for which, path in (("a third of them sound", many), ("all sound, so with no fix to check", all_sound)):
            loader, ours = _medians(5, [sys.executable, "-c", _LOADER, path], [*audit, path])
            what = f"Predict 1,000 Deployments with Services, {which}"
            yield _ratio(what, "PyYAML's C loader", loader.seconds, ours.seconds, 2.5)
        small, large = _medians(3, [*audit, many], [*audit, most])
        yield _ratio("Predict 10,000: time", "1,000", small.seconds, large.seconds, 11)
        yield _ratio("Predict 10,000: memory", "1,000", small.mebibytes, large.mebibytes, 11, "MiB")
