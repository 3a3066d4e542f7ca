"""How long `adjust` takes, from the command's start until the proxy follows the new rules."""

import statistics

from chaoskube_faults.registry.actions import throttle_registry
from chaoskube_faults.webhook.actions import inject_webhook_latency
from support.cluster import REGISTRY
from support.commands import cli

from . import Row, own_cluster, timed

_TARGET_SECONDS = 2
_CHANGES = {"inject_webhook_latency": "delay={}s", "throttle_registry": "bandwidth={}MB/s"}


def measure():
    with own_cluster():
        inject_webhook_latency("default", 1)
        throttle_registry(REGISTRY, "1MB/s")
        listing = statistics.median(timed(cli, "status") for _ in range(5))
        for action, change in _CHANGES.items():
            taken = statistics.median(timed(cli, "adjust", action, change.format(n)) for n in range(2, 7))
            baseline, target = f"`status`: {listing:.1f} s", f"{_TARGET_SECONDS} s"
            yield Row(f"`adjust {action}`", baseline, f"{taken:.1f} s", target, taken <= _TARGET_SECONDS)
