"""The audit of a Flux repository with 70 releases, against `helm template` for each in turn."""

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
from support.repositories import flux_kustomization, git_repository, helm_release, written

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
    return folder


def measure():
    helm, kustomize = find_program("helm"), find_program("kustomize")
    with tempfile.TemporaryDirectory() as temporary:
        folder, cache = _repository(Path(temporary, "ops")), Path(temporary, "cache")
        path = os.pathsep.join([str(Path(helm).parent), str(Path(kustomize).parent), os.environ["PATH"]])

        def one_by_one():
            for app in (folder / "apps").iterdir():
                release = yaml.load(subprocess.check_output([kustomize, "build", app]), yaml.CSafeLoader)
                command = [helm, "template", app.name, folder / "chart", "-n", app.name, "--values=-"]
                subprocess.run(
                    command, input=yaml.dump(release["spec"]["values"]).encode(), capture_output=True, check=True
                )

        def audit():
            environment = {"XDG_CACHE_HOME": str(cache), "PATH": path}
            output = start("audit", ".", "--json", cwd=folder, env=environment).communicate()[0]
            assert all(f'"namespace": "shop-{number}"' in output for number in range(_RELEASES)), output[:2000]

        rounds = []
        for _ in range(_ROUNDS):
            shutil.rmtree(cache, ignore_errors=True)
            rounds.append([_seconds(work) for work in (one_by_one, audit, audit)])
    (wall, cpu), *audits = (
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
