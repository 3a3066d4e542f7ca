"""Decides which failed requests a busy machine can explain. Those say nothing about the Service.

docs/traffic.md has the rules, and the measurements behind their limits.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from chaoskube_faults._faults import FaultError
from chaoskube_faults._kube import units
from chaoskube_shared import traffic
from chaoskube_shared.traffic import Tally, TrafficRules, Window

from ._departures import Departure

BUSY = 2.5  # from this slowdown on, the machine counts as busy
_USUAL_ROUTING_SECONDS = 1  # on a calm node, kube-proxy follows the endpoints within this
_ROUTING_WORK_SECONDS = 0.3  # this much of that is work, which a busy machine slows down
_NEARBY_SECONDS = 1
_SHORTEST_RACE = 0.5  # a pod that stops must stay among the endpoints for this long, or a loss could go unseen
_BY_LATE_ROUTING = (traffic.REFUSED, traffic.RESET, traffic.TIMED_OUT)


class BusyMachine(FaultError):
    """The probe cannot tell, because of the machine. The same may be conclusive with less running at once."""


class Lagged(NamedTuple):
    departure: Departure
    asked: float  # the lag that a fault asked for at that time, or 0


@dataclass(frozen=True)
class MeasurementCheck:
    rules: TrafficRules
    windows: Sequence[Window]
    departures: Sequence[Lagged]

    def doubt(self, window: Window, outcome: str, tally: Tally) -> str | None:
        """Return why these failed requests may be the machine's doing, or None if they are the Service's."""
        late_routing = self._late_routing(window, tally) if outcome in _BY_LATE_ROUTING else None
        if outcome == traffic.TIMED_OUT:
            return late_routing or self._held_up(window, self.rules.timeout)
        if outcome == traffic.SLOW and self.rules.max_latency:
            return self._held_up(window, self.rules.max_latency)
        return late_routing

    def doubt_of_a_pass(self, stops: Mapping[str, float]) -> str | None:
        """Return why a lag that was asked for tested nothing. `stops` has when a kubelet began to stop each pod."""
        lagged = [(departure, asked) for departure, asked in self.departures if asked]
        busiest = max(self.windows, key=lambda window: window.slowdown, default=None)
        if not lagged or not busiest or busiest.slowdown < BUSY:
            return None
        for departure, asked in lagged:
            stopped = max(stops.get(departure.uid, 0), departure.deleted)
            if departure.deleted + departure.lag - stopped >= min(_SHORTEST_RACE, asked / 4):
                return None
        return (
            f"{_short_of_cpu(busiest)}, so each deleted pod had almost left the Service's endpoints by the time that "
            "it began to stop"
        )

    def _late_routing(self, window: Window, tally: Tally) -> str | None:
        """Explain requests that may have gone to a deleted pod later than the experiment meant them to."""
        routing = 2 * _USUAL_ROUTING_SECONDS + _ROUTING_WORK_SECONDS * window.slowdown  # at worst
        for departure, asked in self.departures:
            meant_until = departure.deleted + asked + _USUAL_ROUTING_SECONDS
            if tally.last <= meant_until or tally.first > departure.deleted + departure.lag + routing:
                continue
            if asked and departure.lag > asked + _USUAL_ROUTING_SECONDS:
                lag, meant = units.format_seconds(departure.lag), units.format_seconds(asked)
                return (
                    f"the endpoints lagged by {lag}, where {meant} was asked for, so requests went to a deleted pod "
                    "for longer than the experiment intended"
                )
            if window.slowdown >= BUSY:
                return f"{_short_of_cpu(window)}, so kube-proxy may still have sent requests to a deleted pod"
        return None

    def _held_up(self, window: Window, limit: float) -> str | None:
        if window.late >= limit / 4:
            return f"the pod that sends the test requests was itself stalled for {units.format_seconds(window.late)}"
        # A server that waits for a CPU gives some late answers too. One that has gone or hangs gives none.
        if window.slowdown >= BUSY and any(
            limit / 2 <= (other.slowest or 0) <= limit * 2
            for other in self.windows
            if other.ended >= window.began - _NEARBY_SECONDS and other.began <= window.ended + _NEARBY_SECONDS
        ):
            return f"{_short_of_cpu(window)}, which may have slowed the server too"
        return None


def _short_of_cpu(window: Window) -> str:
    return f"the node that sends the test requests was short of CPU (work took {window.slowdown:.0f} times as long)"
