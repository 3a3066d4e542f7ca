"""How long an answer takes: the demo, a generated gate, and what a run adds to its experiment."""

import statistics
import subprocess
import tempfile
from functools import partial
from pathlib import Path

from support.commands import BIN, ROOT, activity, cli, experiment, results_in, saved

from . import Row, own_cluster, timed

_GATE = ("rollout", "registry-outage", "slow-registry", "slow-webhook", "node-drain", "long-grace")
_APPLICATION = ("--apply", Path(__file__).with_suffix(".yaml"), "--images", "stand-in")
_FAULTS = {
    "webhook": activity("webhook.actions.inject_webhook_latency", ns="default", label_selector="app=web", delay=0.1),
    "registry": activity(
        "registry.actions.fail_registry", registry="registry.sandbox.test", failure="latency", delay=0.1
    ),
}


def demo():
    """`make demo` fails unless the first run deviates and the second holds."""
    make = partial(subprocess.run, cwd=ROOT, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    make(["make", "reports/shop.tar"])
    cli("sandbox", "exec", "--wait", 0, "--apply", ROOT / "examples/shop/chart", "true")  # fills the caches
    seconds = timed(make, ["make", "demo"])
    yield Row("`make demo`, set-up cached", "", f"{seconds:.0f} s", "60 s", seconds <= 60)


def gate():
    """Both ways must exit 0, which is six times `held`."""
    with tempfile.TemporaryDirectory() as folder:
        script = " && ".join(f"{BIN}/chaoskube-faults init {incident} deployment/web" for incident in _GATE)
        cli("sandbox", "exec", *_APPLICATION, "sh", "-c", script, cwd=folder)
        together = timed(cli, "run", "--sandbox", *_APPLICATION, folder)
        in_turn = timed(cli, "run", "--sandbox", *_APPLICATION, folder, "--one-at-a-time")
    what = "A generated gate of six incidents for one Deployment"
    yield Row(what, f"one at a time: {in_turn:.0f} s", f"{together:.0f} s", "90 s", together <= 90)


def _added(folder, fault):
    """All of the command but the time that its fault is in force, and its probes before that."""
    ready = activity("workload.probes.pods_ready", tolerance=True, ns="default", label_selector="app=web")
    evict = activity("workload.actions.evict_pods", ns="default", workload="deployment/web")
    path = saved(folder, experiment(fault, evict, activity("actions.wait_for_hits"), hypothesis=[ready]))
    seconds = timed(cli, "run", path, "--report-dir", folder)
    (result,) = results_in(folder)
    (found,) = result["faults"]
    probes = sum(probe["ended"] - probe["at"] for probe in result["probes"] if probe["section"] == "before")
    return seconds - (found["ended"] - found["began"]) - probes, found["began"] - result["steps"][0]["at"]


def added():
    with own_cluster() as cluster, tempfile.TemporaryDirectory() as folder:
        cluster.kubectl("create", "deployment", "web", "--image", "registry.sandbox.test/web:1")
        always = '[{"op": "add", "path": "/spec/template/spec/containers/0/imagePullPolicy", "value": "Always"}]'
        cluster.kubectl("patch", "deployment/web", "--type=json", "--patch", always)
        for name, fault in _FAULTS.items():
            seconds, inject = map(statistics.median, zip(*(_added(Path(folder), fault) for _ in range(3)), strict=True))
            what = f"What a run adds to its {name} fault's and probes' own time"
            yield Row(what, f"inject alone: {inject:.1f} s", f"{seconds:.1f} s", "5 s", seconds <= 5)


def measure():
    yield from demo()
    yield from gate()
    yield from added()
