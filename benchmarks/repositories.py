"""The audit of a Flux repository with 70 releases, against `helm template` for each in turn, and with `--base`."""

import json
import os
import resource
import shutil
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import yaml

from chaoskube_faults._sources.programs import find_program
from support.commands import ROOT, start
from support.repositories import committed, flux_kustomization, git_repository, helm_release, written

from . import Row

_RELEASES, _ROUNDS = 70, 3


def _seconds(work):
    """Return the time on the clock and the CPU time of the processes that `work` starts."""
    before, began = resource.getrusage(resource.RUSAGE_CHILDREN), time.monotonic()
    work()
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.monotonic() - began, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def _repository(folder):
    """As teams keep it: each release has a kustomization and a Flux Kustomization of its own."""
    shutil.copytree(ROOT / "examples/shop/chart", git_repository(folder) / "chart")
    for name in (f"shop-{number}" for number in range(_RELEASES)):
        values = {"team": name}
        files = {
            f"clusters/live/{name}.yaml": flux_kustomization(name, f"./apps/{name}", targetNamespace=name),
            f"apps/{name}/kustomization.yaml": {"resources": ["release.yaml"]},
            f"apps/{name}/release.yaml": helm_release(name, values=values),
        }
        written(folder, files)
    committed(folder)
    release = folder / "apps/shop-7/release.yaml"
    release.write_text(release.read_text() + "    app: {replicas: 1}\n")  # the change of one line
    return folder


def measure():
    helm, kustomize = find_program("helm"), find_program("kustomize")
    with tempfile.TemporaryDirectory() as temporary:
        folder, cache = _repository(Path(temporary, "ops")), Path(temporary, "cache")
        path = os.pathsep.join([str(Path(helm).parent), str(Path(kustomize).parent), os.environ["PATH"]])
        environment = {"XDG_CACHE_HOME": str(cache), "PATH": path}

        def one_by_one():
            for app in (folder / "apps").iterdir():
                release = yaml.load(subprocess.check_output([kustomize, "build", app]), yaml.CSafeLoader)
                command = [helm, "template", app.name, folder / "chart", "-n", app.name, "--values=-"]
                subprocess.run(
                    command, input=yaml.dump(release["spec"]["values"]).encode(), capture_output=True, check=True
                )

        def audit():
            output = start("audit", ".", "--json", cwd=folder, env=environment).communicate()[0]
            assert all(f'"namespace": "shop-{number}"' in output for number in range(_RELEASES)), output[:2000]

        def audit_change():
            shutil.rmtree(cache)
            process = start("audit", ".", "--base", "HEAD", "--json", cwd=folder, env=environment)
            found = [one for one in json.loads(process.communicate()[0])["findings"] if one["change"]]
            assert [(one["namespace"], one["workload"]) for one in found] == [("shop-7", "deployment/app")], found

        rounds = []
        for _ in range(_ROUNDS):
            shutil.rmtree(cache, ignore_errors=True)
            rounds.append([_seconds(work) for work in (one_by_one, audit, audit, audit_change)])
    (wall, cpu), *audits, (change_wall, change_cpu) = (
        [statistics.median(one) for one in zip(*times, strict=True)] for times in zip(*rounds, strict=True)
    )
    for state, (own_wall, own_cpu) in zip(("empty cache", "filled cache"), audits, strict=True):
        yield Row(
            f"Audit a repository of {_RELEASES} releases, {state}",
            f"kustomize and helm, one by one: {wall:.1f} s, CPU {cpu:.1f} s",
            f"{own_wall:.1f} s, {own_wall / wall:.2f} times; CPU {own_cpu:.1f} s, {own_cpu / cpu:.2f} times",
            "1.5 times",
            own_wall <= 1.5 * wall,
        )
    wall, cpu = audits[0]
    yield Row(
        f"`--base` on a change of one line among {_RELEASES} releases, empty cache",
        f"the whole audit: {wall:.1f} s, CPU {cpu:.1f} s",
        f"{change_wall:.1f} s, {change_wall / wall:.2f} times; CPU {change_cpu:.1f} s, {change_cpu / cpu:.2f} times",
        "0.2 times",
        change_wall <= 0.2 * wall,
    )
