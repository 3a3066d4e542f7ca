"""Image pulls, as the kubelet's events tell of them."""

import re
from dataclasses import dataclass

from chaoskube_faults._proxies.faultproxy.kube import Json
from chaoskube_faults._proxies.faultproxy.units import parse_seconds

_PULLED = re.compile(r'Successfully pulled image "(?P<image>[^"]+)" in (?P<download>\S+) \((?P<total>\S+) including')
_SIZE = re.compile(r"Image size: (\d+) bytes")


@dataclass(frozen=True)
class FinishedPull:
    image: str
    queued: float
    download: float
    size: int | None


def finished_pull(event: Json) -> FinishedPull | None:
    if not (match := _PULLED.search(event.get("message", ""))):
        return None
    download, total = (0 if text.endswith(("µs", "ns")) else parse_seconds(text) for text in match.groups()[1:])
    size = _SIZE.search(event["message"])
    return FinishedPull(match["image"], max(total - download, 0), download, int(size[1]) if size else None)


def pull_under_way(events: list[Json]) -> Json | None:
    """The `Pulling` event that nothing has answered yet, among one pod's events in order."""
    steps = [event for event in events if event.get("reason") in ("Pulling", "Pulled", "Failed")]
    return steps[-1] if steps and steps[-1]["reason"] == "Pulling" else None
