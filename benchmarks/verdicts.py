"""How often a verdict is wrong, over generated pairs of a workload and an experiment whose answer is known."""

import os
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from chaoskube_faults._kube import kube
from support.commands import cli, results_in, saved, start

from . import Row, own_cluster
from .pairs import generate

_PAIRS = int(os.environ.get("BENCH_PAIRS", "108"))
_TWICE_EVERY = 5
_AT_ONCE = 4


def _verdicts(sandbox_cluster, pair, folder):
    """Through the command, as a user runs it. A second run meets whatever the first one left."""
    cluster, found = sandbox_cluster.namespace(pair.ns), []
    (folder := folder / pair.ns).mkdir()
    pair.create(cluster, folder)
    for _ in range(2 if pair.number % _TWICE_EVERY == 0 else 1):
        pair.settle(cluster)
        path = folder / "experiment.json"
        if isinstance(pair.experiment, str):
            path.unlink(missing_ok=True)
            cli("init", pair.experiment, "web", "-n", pair.ns, "-o", path)
        else:
            saved(folder, pair.experiment)
        settings = [word for variable in pair.variables for word in ("--var", variable)]
        start("run", path, *settings, "--report-dir", folder).communicate()
        (result,) = results_in(folder)
        found.append((pair.right, result["verdict"]))
        wrong = "" if result["verdict"] == pair.right else f", not {pair.right}: {pair}\n  {result['cause']}"
        print(f"{pair.ns} {pair.question} {result['verdict']}{wrong}", file=sys.stderr, flush=True)
    pair.release(cluster)
    cluster.api.delete(kube.NAMESPACES.at(name=pair.ns))
    return found


def measure():
    with own_cluster() as cluster, tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(_AT_ONCE) as pool:
        pairs = [generate(number) for number in range(_PAIRS)]
        runs = [run for found in pool.map(lambda pair: _verdicts(cluster, pair, Path(folder)), pairs) for run in found]
    weak = sum(right == "deviated" for right, _ in runs)
    passes, failures = runs.count(("deviated", "held")), runs.count(("held", "deviated"))
    undecided = sum(verdict not in ("held", "deviated") for _, verdict in runs)
    yield Row(
        f"Verdicts of {len(runs)} runs, on {len(pairs)} pairs",
        f"by construction: {len(runs) - weak} hold, {weak} deviate",
        f"{passes} false passes, {failures} false failures, {undecided} undecided",
        "none false",
        not passes and not failures,
    )
