"""Draws the live view. It fits 80 by 24, and says each state in a word, since a projector washes colours out."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from rich.console import Group, RenderableType
from rich.panel import Panel
from rich.table import Table
from rich.text import Text

from chaoskube_faults._faults.lifecycle.run_observers import SERVED_SECONDS
from chaoskube_faults._inputs.phrases import counted
from chaoskube_faults._inputs.printing import printable
from chaoskube_faults._kube import objects, record, units
from chaoskube_faults._runs.observers.overview import Endpoints, Overview

_LABEL = 9
_WARNING_SECONDS = 120
_MOST_WARNINGS = 5
_STATES = {"DOWN": "bold white on red", "FAILING": "bold red", "DEGRADED": "bold yellow", "UP": "bold green"}


class InForce(NamedTuple):
    summary: str
    hits: int | None
    seconds_left: float


class _ServiceRow(NamedTuple):
    name: str
    state: str
    pods: str
    requests: str


@dataclass(kw_only=True)
class Screen:
    overview: Overview | None
    served: Sequence[record.RequestCounts] = ()
    footer: Sequence[str] = ()  # the last goes on the frame
    for_players: bool = False  # symptoms only: none of the fields below is shown
    act: str = ""
    step: str = ""
    upcoming: str = ""
    faults: Sequence[InForce] = field(default_factory=list)

    def draw(self, height: int) -> RenderableType:
        services, head = self._services(), [*self._story(), *self._counts()]
        foot = [Text(line, no_wrap=True, overflow="ellipsis") for line in self.footer[:-1]]
        # What the frame, the fixed lines, and the gap and heading of each of the three lists leave.
        room = max(height - 2 - len(head) - len(foot) - 6, 3)
        faults = [] if self.for_players else self.faults
        fault_rows = min(len(faults), max(room - min(len(services), 4) - 1, 1))
        service_rows = min(len(services), max(room - fault_rows - 2, 1))
        warnings = self._warnings(min(room - fault_rows - service_rows, _MOST_WARNINGS))
        parts = [head, _service_table(services, service_rows), warnings]
        if not self.for_players:
            parts.append(_fault_table(faults, fault_rows))
        lines = [line for part in parts if part for line in (Text(), *part)][1:]
        is_troubled = any(service.state != "UP" for service in services)
        return Panel(
            Group(*lines, *foot),
            title=_text(" · ".join([time.strftime("%H:%M:%S"), *(self.overview.namespaces if self.overview else ())])),
            title_align="left",
            subtitle=_text(self.footer[-1]) if self.footer else None,
            subtitle_align="left",
            border_style="red" if is_troubled else "",
        )

    def symptoms(self) -> object:
        """Return a value that changes when the symptoms do, and not with the clock."""
        states = [(service.name, service.state, service.pods) for service in self._services()]
        return states, list(map(str, [*self._counts(), *self._warnings(_MOST_WARNINGS)]))

    def _story(self) -> list[RenderableType]:
        if self.for_players:
            return []
        told = [("Act", self.act), ("Step", self.step or "none"), ("Next", self.upcoming)]
        return [_line(label, text, "bold") for label, text in told if text]

    def _counts(self) -> list[RenderableType]:
        lines: list[RenderableType] = []
        for label, kind, calm in [("Pods", "Pod", "Ready"), ("Nodes", "Node", "healthy")] if self.overview else ():
            counts = self.overview.counts(kind) if self.overview else {}
            text = ", ".join(f"{count} {state}" for state, count in sorted(counts.items()))
            lines.append(_line(label, text or "none", "bold yellow" if counts.keys() - {calm} else "green"))
        if self.overview and (error := self.overview.error):
            lines.append(
                _line("STALE", f"This view may be out of date, since the cluster does not answer: {error}", "bold red")
            )
        return lines

    def _services(self) -> list[_ServiceRow]:
        """Return the Services' rows, with the worst first."""
        served = {(found.ns, found.service): found for found in self.served}
        known = dict.fromkeys(served) | (self.overview.services() if self.overview else {})
        is_one_place = len({ns for ns, _ in known}) == 1
        rows = [
            _service(name if is_one_place else f"{ns}/{name}", endpoints, served.get((ns, name)))
            for (ns, name), endpoints in sorted(known.items())
        ]
        return sorted(rows, key=lambda row: list(_STATES).index(row.state))

    def _warnings(self, most: int) -> list[RenderableType]:
        """Return the recent warnings. Players get only the reason, since a message may name the fault's objects."""
        latest = {}
        for warned in list(self.overview.latest_warnings) if self.overview else ():
            is_secret = self.for_players and warned.subject.partition("/")[2].startswith((objects.MANAGER, "canary-"))
            if time.time() - warned.at < _WARNING_SECONDS and not is_secret:
                latest[warned.subject, warned.reason] = warned
        lines = [
            _line(
                time.strftime("%H:%M:%S", time.localtime(warned.at)),
                f"{warned.subject}: {warned.reason}" + ("" if self.for_players else f", {warned.message}"),
                "yellow",
            )
            for warned in sorted(latest.values(), reverse=True)[: max(most, 0)]
        ]
        return [Text("Warnings", "underline"), *lines] if lines else []


def _service(name: str, endpoints: Endpoints | None, served: record.RequestCounts | None) -> _ServiceRow:
    requests, failed = (served.requests, served.failed) if served else (0, 0)
    state = "UP"
    if (endpoints and not endpoints.ready) or 0 < requests == failed:
        state = "DOWN"
    elif failed:
        state = "FAILING"
    elif endpoints and endpoints.ready < endpoints.known:
        state = "DEGRADED"
    answers = f"{failed} of {requests} failed" if failed else f"all {requests} answered"
    if served and (kind := served.commonest_failure):
        answers += f" (HTTP {kind})" if kind[0].isdigit() else f" ({kind})"
    pods = f"{endpoints.ready} of {endpoints.known}" if endpoints else ""
    return _ServiceRow(name, state, pods, answers if requests else "no data" if served else "")


def _service_table(services: Sequence[_ServiceRow], most: int) -> list[RenderableType]:
    if not services:
        return []
    has_requests = any(service.requests for service in services)
    made = _table("Service", "State", "Ready pods", f"Requests, last {SERVED_SECONDS}s" if has_requests else "")
    shown = services if len(services) <= most else services[: max(most - 1, 1)]
    for service in shown:
        state = Text(service.state, _STATES[service.state])
        made.add_row(_text(service.name), state, service.pods, _text(service.requests))
    if hidden := services[len(shown) :]:
        made.add_row(f"{len(hidden)} more", "", "", f"{sum(service.state == 'UP' for service in hidden)} of them UP")
    return [made]


def _fault_table(faults: Sequence[InForce], most: int) -> list[RenderableType]:
    if not faults:
        return [_line("Faults", "none in force")]
    made = _table("Faults in force", "Took effect", "Time left")
    shown = faults if len(faults) <= most else faults[: max(most - 1, 1)]
    for number, fault in enumerate(shown, 1):
        left = units.format_seconds(round(fault.seconds_left))
        made.add_row(_text(f"[{number}] {fault.summary}", "magenta"), counted(fault.hits or 0, "time"), left)
    if len(shown) < len(faults):
        made.add_row(f"{len(faults) - len(shown)} more")
    return [made]


def _table(*headings: str) -> Table:
    made = Table(box=None, pad_edge=False, header_style="underline", expand=True)
    for number, heading in enumerate(headings):
        made.add_column(heading, no_wrap=True, ratio=None if number else 1)
    return made


def _text(text: str, style: str = "") -> Text:
    return Text(" ".join(printable(text).split()), style, no_wrap=True, overflow="ellipsis")


def _line(label: str, text: str, style: str = "") -> Text:
    return Text.assemble(f"{label:<{_LABEL}}", _text(text, style), no_wrap=True, overflow="ellipsis")
