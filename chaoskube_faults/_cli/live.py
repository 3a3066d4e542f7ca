"""The live view of a run, and the facilitator's keys."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from queue import SimpleQueue
from typing import NamedTuple

from chaoslib.exceptions import InterruptExecution
from rich.console import Group, RenderableType
from rich.live import Live
from rich.panel import Panel
from rich.text import Text

from chaoskube_faults._cluster import units
from chaoskube_faults._lifecycle import log
from chaoskube_faults._lifecycle.run import Run
from chaoskube_faults._reports.wording import printable
from chaoskube_faults._runs.overview import Overview
from chaoskube_faults._runs.supervisor import Supervisor

from .terminal import console, say, table

_SECTIONS = {"scene": "Set-up", "before": "Before", "method": "Method", "after": "After", "rollback": "Rollback"}
_KEYS = "l: lift all faults   Ctrl-C: stop and clean up"


class InForce(NamedTuple):
    summary: str
    hits: int | None
    seconds_left: float


def board(step: str, faults: list[InForce], overview: Overview | None, footer: str) -> RenderableType:
    def line(label: str, text: str, style: str = "") -> Text:
        content = (" ".join(printable(text).split()), style)
        return Text.assemble((f"{label:<9}", "dim"), content, no_wrap=True, overflow="ellipsis")

    parts: list[RenderableType] = [line("Step", step or "none", "bold")]
    if overview:
        for label, kind, calm in [("Pods", "Pod", "Ready"), ("Nodes", "Node", "healthy")]:
            counts = overview.counts(kind)
            text = ", ".join(f"{count} {state}" for state, count in sorted(counts.items()))
            parts.append(line(label, text or "none", "yellow" if counts.keys() - {calm} else "green"))
        parts += [line("Warning", warning, "yellow") for warning in list(overview.latest_warnings)[-3:]]
    rows = [(f.summary, f.hits, units.format_seconds(round(f.seconds_left))) for f in faults]
    parts.append(table(("Faults in force", "Hits", "Time left"), rows) if rows else line("Faults", "none in force"))
    return Panel(Group(*parts), subtitle=Text(footer), subtitle_align="left", border_style="red" if rows else "dim")


class Facilitator:
    """Prints each step, and with `stepping` waits for a key before it."""

    def __init__(self, *, stepping: bool) -> None:
        self._stepping = stepping
        self._go: SimpleQueue[bool] = SimpleQueue()  # False once the input has ended
        self._waiting = False
        self._run = Run()

    def new_run(self) -> Run:
        self._run = Run(before_step=self._before_step)
        return self._run

    @contextmanager
    def attending(self) -> Iterator[None]:
        with ExitStack() as stack:
            if self._stepping:
                if sys.stdin.isatty():
                    with suppress(ImportError):  # Windows: a key then counts once Enter follows it
                        stack.enter_context(_single_keys())
                threading.Thread(target=self._listen, daemon=True).start()
            if console.is_terminal:
                stack.enter_context(Live(console=console, get_renderable=self._board, transient=True))
            yield

    def _board(self) -> RenderableType:
        if not (supervisor := Supervisor.of(self._run)):
            return Text()
        faults = [InForce(f.plan.summary, f.result["hits"], f.seconds_left) for f in self._run.in_force()]
        if self._waiting:
            return board(f"next: {self._run.step}", faults, supervisor.recorder, f"Enter: go on   {_KEYS}")
        footer = _KEYS if self._stepping else "Ctrl-C: stop and clean up"
        return board(self._run.step, faults, supervisor.recorder, footer)

    def _before_step(self, section: str) -> None:
        name = self._run.step
        if self._stepping and section in ("method", "after") and not self._run.closed_to_faults:
            if not console.is_terminal:
                say(f"  Next: {name}. Enter: go on   {_KEYS}")
            self._waiting = True
            try:
                if not self._go.get():
                    raise InterruptExecution("--step has no more input")
            finally:
                self._waiting = False
        if not self._run.closed_to_faults or section == "rollback":
            say(f"  {_SECTIONS[section]}: {name}")

    def _listen(self) -> None:
        while key := os.read(sys.stdin.fileno(), 1).lower():
            if key == b"l":
                log.warning("Lifting all faults.")
                self._run.abort("the facilitator lifted all faults")
                if self._waiting:
                    self._go.put(True)
            # A key pressed early in a terminal is a slip. From a pipe it is a script.
            elif key in b"\r\n " and (self._waiting or not sys.stdin.isatty()):
                self._go.put(True)
        self._go.put(False)


@contextmanager
def _single_keys() -> Iterator[None]:
    import termios  # not on Windows
    import tty

    before = tty.setcbreak(sys.stdin)
    try:
        yield
    finally:
        with suppress(termios.error):  # the terminal has hung up
            termios.tcsetattr(sys.stdin, termios.TCSADRAIN, before)
