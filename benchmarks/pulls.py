"""Real pulls, by the time that the kubelet reports."""

import itertools
import random
import statistics
from contextlib import contextmanager

from chaoskube_faults._kube import pulls
from chaoskube_faults.actions import lift_faults
from chaoskube_faults.registry.actions import evict_image, throttle_registry
from chaoskube_shared.units import parse_rate
from support.cluster import REGISTRY

from . import MIB, Row, own_cluster

_numbers = itertools.count()


def _publish(cluster, mebibytes, layers=1):
    """Returns the repository and its size. Its content does not compress."""
    name, chance = f"image-{next(_numbers)}", random.Random(mebibytes)
    ballast = [{f"ballast-{n}": chance.randbytes(mebibytes * MIB // layers)} for n in range(layers)]
    cluster.publish(cluster.sandbox.folder, name, *ballast)
    return name, sum(blob.stat().st_size for blob in (cluster.sandbox.folder / name).iterdir())


@contextmanager
def _throttled(rate, repository):
    throttle_registry(REGISTRY, rate, repositories=repository)
    yield
    lift_faults()


def _pull(cluster, repository):
    cluster.pod(name := f"pull-{next(_numbers):03}", f"{repository}:1")
    seconds = pulls.finished_pull(cluster.event("Pulled", name)).download
    cluster.clear()
    evict_image(f"{REGISTRY}/{repository}:1")
    return seconds


def measure():
    with own_cluster() as cluster:
        small, medium, large = _publish(cluster, 1), _publish(cluster, 20, 4), _publish(cluster, 200, 8)
        for (repository, size), rate in [(small, "512kbit/s"), (medium, "2MiB/s"), (large, "10MiB/s")]:
            with _throttled(rate, repository):
                taken, ideal = _pull(cluster, repository), size / parse_rate(rate)
            error = taken / ideal - 1
            what = f"Pull of {size / MIB:.0f} MiB at {rate}"
            yield Row(what, f"size / rate: {ideal:.2f} s", f"{taken:.2f} s, {error:+.1%}", "3%", abs(error) <= 0.03)
        for layers, (repository, _) in [("8 gzip layers", large), ("1 uncompressed layer", _publish(cluster, 200))]:
            before = [_pull(cluster, repository) for _ in range(3)]
            with _throttled("64KiB/s", "another"):
                proxied = statistics.median(_pull(cluster, repository) for _ in range(5))
            direct = statistics.median([*before, *(_pull(cluster, repository) for _ in range(2))])
            yield Row(
                f"Pull of 200 MiB in {layers} that the rule does not match",
                f"no proxy: {direct:.2f} s",
                f"{proxied:.2f} s, {proxied / direct:.2f} times",
                "1.25 times",
                proxied <= 1.25 * direct,
            )
