"""Counts the connections that the kernel refuses. No program sees those, but the pod's own TCP counters do."""

import asyncio
from pathlib import Path

from chaoskube_shared.lines import HitCounter

_LOOK_SECONDS = 0.05
_OF_OTHER_CONNECTIONS = ("ActiveOpens", "PassiveOpens", "CurrEstab")


async def count_refusals(hits: HitCounter) -> None:
    """Count each reset that is sent, except while one of the proxy's own connections begins or ends."""
    before, was_calm = _counters(), False
    while True:
        await asyncio.sleep(_LOOK_SECONDS)
        now = _counters()
        is_calm = all(now[name] == before[name] for name in _OF_OTHER_CONNECTIONS)
        if is_calm and was_calm:
            hits.count += now["OutRsts"] - before["OutRsts"]
        before, was_calm = now, is_calm


def _counters() -> dict[str, int]:
    lines = Path("/proc/net/snmp").read_text().splitlines()
    names, values = (line.split()[1:] for line in lines if line.startswith("Tcp:"))
    return dict(zip(names, map(int, values), strict=True))
