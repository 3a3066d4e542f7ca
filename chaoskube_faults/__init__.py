"""Replays Kubernetes incidents as Chaos Toolkit activities.

The public surface is each family's `actions` and `probes`, `actions`, `control` and the `chaoskube-faults` command.
Every module whose name starts with an underscore is private.
"""

import sys
from typing import Any

from ._inputs.folders import PROXIES

__all__ = ["discover"]

# The runner imports `chaoskube_shared` from the folder that the pods get, since a wheel may have one top-level package.
sys.path.append(str(PROXIES))


def discover(discover_system: bool = True) -> dict[str, Any]:
    """List every activity, for `chaos discover`."""
    # Imported here so that `chaoskube-faults --help` does not pay for them.
    from importlib.metadata import version

    from chaoslib.discovery.discover import discover_actions, discover_probes, initialize_discovery_result

    from chaoskube_faults._families import MODULES

    result: dict[str, Any] = initialize_discovery_result("chaoskube-faults", version("chaoskube-faults"), "kubernetes")
    for module in MODULES:
        find = discover_probes if module.endswith("probes") else discover_actions
        result["activities"] += find(f"{__name__}.{module}")
    return result
