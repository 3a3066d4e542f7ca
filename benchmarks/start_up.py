"""How soon the command answers, and how soon a cached sandbox runs a pod or an application."""

import json
import statistics
import tempfile
from functools import partial
from pathlib import Path

from support.commands import cli, read_until, start

from . import Row, timed


def _until_a_pod_is_ready():
    script = "kubectl run web --image registry.sandbox.test/web:1 && kubectl wait pod/web --for condition=Ready"
    with start("sandbox", "exec", "--nodes", 1, "--", "sh", "-c", script) as process:
        return timed(read_until, process, "condition met")


def _until_stand_ins_are_ready(deployments, replicas):
    def deployment(name):
        probe = {"httpGet": {"port": 8080}, "periodSeconds": 1}
        container = {"name": "main", "image": f"images.example.test/{name}:1", "readinessProbe": probe}
        template = {"metadata": {"labels": {"app": name}}, "spec": {"containers": [container]}}
        spec = {"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": template}
        return {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name}, "spec": spec}

    with tempfile.TemporaryDirectory() as folder:
        items = [deployment(f"app-{number}") for number in range(deployments)]
        Path(folder, "fleet.json").write_text(json.dumps({"kind": "List", "items": items}))
        with start("sandbox", "exec", "--images", "stand-in", "--apply", folder, "true") as process:
            return timed(read_until, process, "All workloads are Ready")


def measure():
    def median(flag, program):
        return statistics.median(timed(partial(cli, flag, program=program)) for _ in range(9))

    theirs = median("--help", "chaos")
    for flag in ("--help", "--version"):
        ours = median(flag, "chaoskube-faults")
        yield Row(f"`{flag}`", f"`chaos --help`: {theirs:.2f} s", f"{ours:.2f} s", "no slower", ours <= theirs)
    ready = statistics.median(_until_a_pod_is_ready() for _ in range(5))
    yield Row("Sandbox until a pod is Ready", "", f"{ready:.1f} s", "10 s", ready <= 10)
    fleet = _until_stand_ins_are_ready(30, 2)
    yield Row("Sandbox until 60 stand-ins are Ready", f"one pod: {ready:.1f} s", f"{fleet:.1f} s", "60 s", fleet <= 60)
