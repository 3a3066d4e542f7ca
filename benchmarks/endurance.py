"""One run of the command for half an hour: endpoints lag, rollouts keep meeting the lag, and requests keep coming."""

import json
import os
import statistics
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from chaoskube_faults._kube import kube
from support.cluster import PROXIES, Cluster
from support.commands import activity, cli, experiment, read_until, results_in, saved, start

from . import Row, own_cluster, proxy_totals, resident_memory

_MINUTES = float(os.environ.get("BENCH_MINUTES", "30"))
_RATE = 100
_ROLLOUT_SECONDS = 20
_FLAT_MIB = 2
_CONTAINER = {
    "readinessProbe": {"httpGet": {"port": 8080}, "periodSeconds": 1},
    "lifecycle": {"preStop": {"sleep": {"seconds": 6}}},  # outlasts the lag
}


class _Sample(NamedTuple):
    hits: int
    memory: dict[str, float]


def _experiment(ns):
    hypothesis = [
        activity("workload.probes.stays_available", tolerance=True, ns=ns, workload="deployment/web"),
        activity("traffic.probes.requests_succeed", tolerance=True, ns=ns, service="web", rate=_RATE, at_least=0.99),
    ]
    seconds = _MINUTES * 60
    lag = activity("traffic.actions.delay_endpoints", ns=ns, service="web", delay=2, duration=seconds + 300)
    return experiment(lag | {"pauses": {"after": seconds + _ROLLOUT_SECONDS}}, hypothesis=hypothesis)


def _running(arguments):
    """The processes whose command line ends in these arguments. A pod's hold the random name of its record."""
    ending, found = "\0".join([*arguments, ""]).encode(), []
    for file in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):
            if file.read_bytes().endswith(ending):
                found.append(int(file.parent.name))
    return found


def _processes(cluster, runner):
    (watchdog,) = (
        int(pid) for file in Path(f"/proc/{runner.pid}/task").glob("*/children") for pid in file.read_text().split()
    )
    found = {"Runner": runner.pid, "Watchdog": watchdog}
    for pod in Cluster(cluster.sandbox, PROXIES).list(kube.PODS):
        program, *arguments = pod["spec"]["containers"][0]["command"]
        (found["Proxy" if program == "mitmdump" else "Traffic client"],) = _running(arguments)
    return found


def _samples(cluster, processes):
    """One after each rollout."""
    began = time.monotonic()
    for number in range(1, round(_MINUTES * 60 / _ROLLOUT_SECONDS) + 1):
        template = {"metadata": {"annotations": {"rollout": str(number)}}}
        cluster.api.patch(kube.DEPLOYMENTS.at(cluster.ns, "web"), {"spec": {"template": template}})
        time.sleep(max(began + number * _ROLLOUT_SECONDS - time.monotonic(), 0))
        sample = _Sample(proxy_totals(cluster)["hits"], {name: resident_memory(pid) for name, pid in processes.items()})
        print(f"{number * _ROLLOUT_SECONDS} s, {sample.hits} hits, MiB: {sample.memory}", file=sys.stderr, flush=True)
        yield sample


def _memory_row(name, samples):
    """The first sixth is warm-up."""
    sizes, sixth = [sample.memory[name] for sample in samples], max(len(samples) // 6, 1)
    early, late = statistics.median(sizes[sixth : 2 * sixth]), statistics.median(sizes[-sixth:])
    return Row(
        f"{name} memory after {_MINUTES:g} minutes of a fault with traffic",
        f"after {_MINUTES / 3:.0f} minutes: {early:.1f} MiB",
        f"{late:.1f} MiB, at most {max(sizes):.1f} MiB",
        f"flat, within {_FLAT_MIB} MiB",
        late <= early + _FLAT_MIB,
    )


def measure():
    with own_cluster() as cluster, tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        cluster.workload(replicas=3, container=_CONTAINER)
        cluster.service()
        cluster.ready(count=3)
        files = cluster.node_files()
        with start("run", saved(folder, _experiment(cluster.ns)), "--report-dir", folder) as runner:
            try:
                read_until(runner, "In force")
                processes = _processes(cluster, runner)
                samples = list(_samples(cluster, processes))
            except BaseException:
                runner.terminate()
                raise
            finally:
                print(runner.communicate()[0], file=sys.stderr)
        (result,) = results_in(folder)
        left = [*cluster.ours(), *result["residue"], *json.loads(cli("status", "--json"))["faults"]]
        left += [name for name, pid in processes.items() if Path(f"/proc/{pid}").exists()]
        left += ["a node's files"] if cluster.node_files() != files else []
    (served,) = (found for found in result["availability"] if found["name"] == "service/web")
    met = sum(now.hits > before.hits for before, now in zip([_Sample(0, {}), *samples], samples, strict=False))
    yield Row(
        f"Endpoints lag for {_MINUTES:g} minutes, at {_RATE} requests a second",
        f"{len(samples)} rollouts",
        f"{result['verdict']}: {result['faults'][0]['hits']:,} hits in {met} rollouts, "
        f"{served['failed']:,} of {served['requests']:,} requests failed",
        "holds, hit in each",
        result["verdict"] == "held" and met == len(samples),
    )
    yield from (_memory_row(name, samples) for name in sorted(processes))
    yield Row("What remains after it", "", ", ".join(map(str, left)) or "nothing", "nothing", not left)
