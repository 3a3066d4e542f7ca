"""Image pulls, as the kubelet's events tell of them."""

import re
from dataclasses import dataclass

from chaoskube_faults._kube.symptoms import Symptom
from chaoskube_shared.kube import Json
from chaoskube_shared.units import format_seconds, format_size, parse_seconds

from .pod_state import failed_pulls, waiting_since

_PULLED = re.compile(r'Successfully pulled image "(?P<image>[^"]+)" in (?P<download>\S+) \((?P<total>\S+) including')
_SIZE = re.compile(r"Image size: (\d+) bytes")
_PREAMBLE = re.compile(
    r'rpc error: code = \w+ desc = |failed to (pull and unpack image|resolve reference|resolve image)( "[^"]*")?: '
)
_FIRST_BACK_OFF, _LONGEST_BACK_OFF = 10, 300
# The first that fits wins. Status codes are matched with their text, because digests and ports are full of digits.
_CAUSES = {
    "rate-limit": r"429 too many|toomanyrequests|pull qps exceeded",
    "auth": r"401 unauthorized|403 forbidden|authorization failed|access denied|unauthorized:|denied:|no basic auth",
    "missing": r": not found|404 not found|manifest unknown|name unknown|invalid reference|not present with pull",
    "corrupt": r"unexpected commit digest|failed (size|digest) validation|invalid checksum|invalid tar|gzip:|flate:",
    "server": r"\b5\d\d [a-z]",
}


@dataclass(frozen=True)
class FinishedPull:
    image: str
    queued: float
    download: float
    size: int | None

    @property
    def symptom(self) -> Symptom:
        return Symptom.PULL_QUEUE if self.queued > self.download else Symptom.SLOW_PULL

    def __str__(self) -> str:
        what = f"{self.image} ({format_size(self.size)})" if self.size else self.image
        return f"queued for {format_seconds(self.queued)}, then pulled {what} in {format_seconds(self.download)}"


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


def is_failure(event: Json) -> bool:
    return event.get("reason") == "Failed" and event.get("message", "").startswith("Failed to pull image")


def own_pull_error(pod: Json) -> str | None:
    """What its status says of the cause. In back-off, kubelets before 1.32 say only that they back off."""
    messages = (state.get("message") or state["reason"] for state in failed_pulls(pod))
    causes = (message for message in messages if not re.fullmatch(r'Back-off pulling image "[^"]*"', message))
    return next((_PREAMBLE.sub("", cause) for cause in causes), None)


def pull_error(pod: Json, events: list[Json], remembered: str | None = None) -> str | None:
    """Why the pod has no image now. Its status decides whether it has none, and all else only explains."""
    if not (states := failed_pulls(pod)):
        return None
    told = [_PREAMBLE.sub("", event["message"]) for event in events if is_failure(event)]
    return own_pull_error(pod) or remembered or (told[-1] if told else states[0].get("message") or states[0]["reason"])


def cause_of(error: str) -> str:
    unquoted = re.sub(r'"[^"]*"|https?://\S+', "", error.lower())  # an image may be called anything
    return next((cause for cause, pattern in _CAUSES.items() if re.search(pattern, unquoted)), "network")


def longest_back_off(pod: Json, until: float) -> float:
    """How long the kubelet may still wait before its next pull, if the pod's pulls failed `until` then.

    The wait starts at 10 s and doubles, so it is at most 10 s more than all the earlier ones together.
    """
    if not failed_pulls(pod):
        return 0
    return min(max(until - waiting_since(pod), 0) + _FIRST_BACK_OFF, _LONGEST_BACK_OFF)
