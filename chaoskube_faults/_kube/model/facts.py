"""Facts about a workload's program, which no manifest tells. Each is an annotation `chaoskube-faults/NAME`."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from chaoskube_faults._inputs import Refused, suggestion
from chaoskube_faults._inputs.images import Image
from chaoskube_shared import kube
from chaoskube_shared.units import parse_seconds

from .base import Identity

PREFIX = "chaoskube-faults/"
_OTHER_ANNOTATIONS = ("opt-out", "stand-ins", "started-for")
_LONGEST = 24 * 3600
_SERVICE = re.compile(r"(?:(?:(?P<ns>[a-z0-9-]+)/)?(?:services?|svc)/)?(?P<name>[a-z0-9-]+)")


class Request(NamedTuple):
    method: str
    path: str


@dataclass(frozen=True, kw_only=True)
class Facts:
    """None stands for a fact that nobody has stated. Times are in seconds."""

    starts_in: float | None = None  # from a container's start until it serves
    serves_after_sigterm: float | None = None  # for how long it still takes new requests
    longest_request: float | None = None
    finishes_requests: bool | None = None  # those that are in flight when it stops taking new ones
    request: Request | None = None
    at_least: int | None = None
    needs: tuple[Identity, ...] | None = None  # Services; empty if it is known to need none
    singleton: bool | None = None
    measured_on: tuple[Image, ...] = ()


_NONE = Facts()


def _seconds(text: str) -> float:
    if (seconds := parse_seconds(text)) > _LONGEST:
        raise ValueError("a time may be at most 24h")
    return seconds


def _yes_or_no(text: str) -> bool:
    if text.lower() not in ("true", "false"):
        raise ValueError("give true or false")
    return text.lower() == "true"


def _count(text: str) -> int:
    if not re.fullmatch(r"[1-9][0-9]{0,5}", text):
        raise ValueError("give a number of pods, of 1 or more")
    return int(text)


def _request(text: str) -> Request:
    if not (match := re.fullmatch(r"(?:([A-Za-z]+)\s+)?(/[!-~]*)", text)):
        raise ValueError("give a method and a path, such as GET /cart")
    return Request((match[1] or "GET").upper(), match[2])


def _words(text: str) -> list[str]:
    return text.replace(",", " ").split()


def _services(text: str) -> tuple[Identity, ...]:
    """Read Services, with an empty namespace where none is given."""
    matches = [_SERVICE.fullmatch(word.lower()) for word in _words(text) if word != "none"]
    if not all(matches):
        raise ValueError("give Services such as service/redis or NAMESPACE/service/redis, or none")
    return tuple(Identity(match["ns"] or "", kube.SERVICES.kind, match["name"]) for match in matches if match)


_READERS: dict[str, Callable[[str], Any]] = {
    "starts-in": _seconds,
    "serves-after-sigterm": _seconds,
    "longest-request": _seconds,
    "finishes-requests": _yes_or_no,
    "request": _request,
    "at-least": _count,
    "needs": _services,
    "singleton": _yes_or_no,
    "measured-on": lambda text: tuple(map(Image.parse, _words(text))),
}
NAMES = tuple(_READERS)


def read_facts(annotations: Mapping[str, str], ns: str, place: str | None) -> Facts:
    """Read the facts of a workload in `ns`. A bad value is refused by its `place`, or left out if there is none."""
    if not annotations:
        return _NONE
    found: dict[str, Any] = {}
    for name, read in _READERS.items():
        if (text := annotations.get(PREFIX + name)) is not None:
            try:
                found[name.replace("-", "_")] = read(text.strip())
            except ValueError as error:
                if place:
                    raise Refused(f"{place}: {name} cannot be {text[:80]!r}: {error}.") from None
    if "needs" in found:
        found["needs"] = tuple(service._replace(namespace=service.namespace or ns) for service in found["needs"])
    return Facts(**found)


def misspelt(annotations: Mapping[str, str]) -> Iterator[str]:
    """Yield a sentence for each annotation that is written like a fact and is none."""
    for key in map(str, annotations):
        if key.startswith(PREFIX) and (name := key.removeprefix(PREFIX)) not in (*NAMES, *_OTHER_ANNOTATIONS):
            yield f"the annotation {key} is unknown, and has no effect{suggestion(name, NAMES)}"
