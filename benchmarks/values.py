"""Fixes as Helm values, on the charts in the folder BENCH_CHARTS, which stays outside the project.

Each file of values is checked with plain `helm template -f`. Whether a finding that stays a patch could have been
mended by values takes a person who reads its template, so those are listed on standard error. A file NAME.yaml beside
a chart holds values that it needs, and BENCH_KEEP is a folder for the results.
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import yaml
from click.testing import CliRunner

from chaoskube_faults._cli import main
from chaoskube_faults._sources.programs import find_program
from support.commands import start

from . import Row

_SECONDS = 30
_RELEASE, _NAMESPACE = "live", "apps"


def _audit(*arguments, **options):
    process = start("audit", *arguments, "-n", _NAMESPACE, "--json", stderr=subprocess.PIPE, **options)
    printed, errors = process.communicate()
    assert process.returncode in (0, 1, 3), errors
    assert "Traceback" not in errors, errors
    return json.loads(printed)["findings"]


def _causes_with_plain_helm(chart, values, into):
    """Return the causes of each finding, and the workloads, when helm itself renders the chart."""
    command = [find_program("helm"), "template", _RELEASE, chart, "-n", _NAMESPACE, "--kube-version=1.34.0"]
    command.append("--api-versions=policy/v1/PodDisruptionBudget")  # or some charts pick a version that is long gone
    into.write_bytes(
        subprocess.run([*command, *(f"-f{one}" for one in values)], capture_output=True, check=True).stdout
    )
    printed = CliRunner().invoke(main, ["audit", str(into), "-n", _NAMESPACE, "--json"], catch_exceptions=False).stdout
    causes = {(one["workload"], one["incident"]): set(one["causes"]) for one in json.loads(printed)["findings"]}
    items = filter(None, yaml.load_all(into.read_bytes(), yaml.CBaseLoader))
    named = {f"{item['kind'].lower()}/{item['metadata'].get('name')}": item for item in items}
    return causes, {name: named[name]["spec"] for name, _ in causes if name in named}


def _faults_of(chart, own, folder, fixed):
    """Yield what plain helm shows to be wrong with the file of values."""
    (before, old), (_, again) = (_causes_with_plain_helm(chart, own, folder / "before.yaml") for _ in range(2))
    after, new = _causes_with_plain_helm(chart, [*own, *folder.glob("fixes/*.values.yaml")], folder / "after.yaml")
    for found in fixed:
        if not found["fix"]["without_value"] and after[found["workload"], found["incident"]]:
            yield f"{found['workload']} still breaks under {found['incident']}"
    yield from (f"{key} got worse" for key in after if after[key] > before.get(key, set()))
    for name in old.keys() - {found["workload"] for found in fixed}:
        if old[name] == again.get(name) != new.get(name):
            yield f"{name} changed"


def _cpu_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure():
    programs = os.pathsep.join([*(str(Path(find_program(name)).parent) for name in ("helm", "kustomize")), os.defpath])
    charts = sorted(path.parent for path in Path(os.environ["BENCH_CHARTS"]).absolute().glob("*/Chart.yaml"))
    mended, patched, faults, times = 0, 0, [], []
    with tempfile.TemporaryDirectory() as temporary:
        for chart in charts:
            (folder := Path(os.environ.get("BENCH_KEEP", temporary), chart.name)).mkdir(parents=True)
            own = list(filter(Path.exists, [chart.with_name(f"{chart.name}.yaml")]))
            cold = {"PATH": programs, "XDG_CACHE_HOME": f"{temporary}/cache-{chart.name}"}
            options = ["--release", _RELEASE, "--fix-dir", folder / "fixes", *(f"--values={one}" for one in own)]
            began = time.monotonic(), _cpu_seconds()
            findings = _audit(chart, *options, env=cold, cwd=chart.parent)
            times.append((time.monotonic() - began[0], _cpu_seconds() - began[1]))
            (folder / "findings.json").write_text(json.dumps(findings))
            fixed = [found for found in findings if found["fix"] and found["fix"].get("values")]
            left = [found for found in findings if found["fix"] and found["fix"].get("without_value", True)]
            wrong = list(_faults_of(chart, own, folder, fixed)) if fixed else []
            mended += (whole := sum(found not in left for found in fixed))
            patched, faults = patched + len(left), faults + wrong
            lines = [f"{chart.name}: {whole} by values, {times[-1][0]:.1f} s, {times[-1][1]:.1f} s of CPU", *wrong]
            lines += (f"{one['workload']}, {one['incident']}: {one['fix'].get('without_value')}" for one in left)
            print(*lines, sep="\n  ", file=sys.stderr, flush=True)
    what = f"Findings that values mend, in {len(charts)} charts"
    yield Row(what, f"{patched} more need a patch", str(mended), "no fault with plain helm", not faults)
    for what, slowest in zip(("time", "CPU time"), map(max, zip(*times, strict=True)), strict=True):
        yield Row(f"The slowest chart's {what}", "", f"{slowest:.1f} s", f"{_SECONDS} s", slowest <= _SECONDS)
