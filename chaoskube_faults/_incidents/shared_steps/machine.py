"""How busy the machine is that runs a replay's sandbox."""

import os

from chaoskube_faults.traffic._trust import BUSY

_USUAL_LOAD = 8  # for each core, while a sandbox starts many pods at once
_MOST_PATIENCE = 4


def _load_of_a_core() -> float:
    return os.getloadavg()[0] / (os.cpu_count() or 1)


def is_busy() -> bool:
    return _load_of_a_core() >= BUSY


def stretched(seconds: float) -> float:
    """Return how long to wait for something that takes up to `seconds` where a sandbox has the machine to itself."""
    return seconds * min(max(_load_of_a_core() / _USUAL_LOAD, 1), _MOST_PATIENCE)
