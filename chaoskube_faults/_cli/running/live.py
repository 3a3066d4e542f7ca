"""Shows a run as it goes, and lets a facilitator steer it with keys."""

import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from queue import Empty, SimpleQueue

from chaoslib.exceptions import InterruptExecution
from rich.console import RenderableType
from rich.constrain import Constrain
from rich.live import Live
from rich.text import Text

from chaoskube_faults._cli.output.screen import InForce, Screen
from chaoskube_faults._cli.output.terminal import console, say
from chaoskube_faults._faults import log
from chaoskube_faults._faults.lifecycle.run import Run
from chaoskube_faults._faults.steering.pacing import GLANCE_SECONDS, Pacing, StepChoice
from chaoskube_faults._faults.steering.progress import RunSection
from chaoskube_faults._kube import units
from chaoskube_faults._runs.supervisor import Supervisor

from . import keyboard
from .keyboard import END, ENTER

_SECTIONS = {"set-up": "Set-up", "before": "Before", "method": "Method", "after": "After", "rollback": "Rollback"}
_CHOICES = {ENTER: StepChoice.GO, "c": StepChoice.GO, "s": StepChoice.SKIP, "r": StepChoice.REPEAT}
_LIFTING = "l123456789"
_STOP = "Ctrl-C: stop and clean up"
_LIFT = "l: end all faults · 1-9: end one"
_AT_A_CHOICE = "Enter: go on · s: skip it · r: repeat last step · c: run all the rest"
_AT_THE_END = "end the method, and check the steady state"
_LINES_OF_LOG = 3  # that stay in sight above the view
_ECHO = 3  # room for the ^C that a terminal prints, which would wrap and leave a line behind


class Facilitator(Pacing):
    """Prints each step, and with `stepping` waits for a key before it."""

    def __init__(self, *, stepping: bool) -> None:
        self.is_interactive = self._has_keys = stepping
        self.asks_after_last_step = self._is_person = stepping and sys.stdin.isatty()
        self._keys: SimpleQueue[str] = SimpleQueue()
        self._run = Run()
        self._upcoming = ""  # while it waits for a choice
        self._pause_left: float | None = None  # while it sits out a step's pause
        self._is_held = False  # that pause stands still
        self._runs_on = False

    def new_run(self) -> Run:
        self._run, self._runs_on = Run(pacing=self), False
        return self._run

    @contextmanager
    def attending(self) -> Iterator[None]:
        with ExitStack() as stack:
            if self._has_keys:
                stack.enter_context(keyboard.listening(self._press))
            if console.is_terminal:
                stack.enter_context(Live(console=console, get_renderable=self._draw, transient=True))
            yield

    # What the run asks.

    def announce(self, section: RunSection) -> None:
        say(f"  {_SECTIONS[section]}: {self._run.progress.step}")

    def goes_on_after(self, failure: Mapping[str, object] | None) -> bool:
        if self._is_person:
            log.warning("This step failed, and you can repeat it or go on: %s", (failure or {}).get("error"))
            self._runs_on = False
        return self._is_person

    def choose(self, upcoming: str | None) -> StepChoice:
        self._is_held = False
        if self._runs_on:
            return StepChoice.GO
        self._upcoming = _AT_THE_END if upcoming is None else upcoming
        if not console.is_terminal:
            say(f"  Next: {self._upcoming}. {_AT_A_CHOICE} · {_LIFT}")
        try:
            choice = self._await_choice()
        finally:
            self._upcoming = ""
        if choice is StepChoice.SKIP and upcoming is not None:
            say(f"  Skipped: {upcoming}")
        return choice

    def pause(self, seconds: float, is_stopped: Callable[[], object]) -> None:
        self._pause_left, looked = seconds, time.monotonic()
        while self._pause_left > 0 and not is_stopped():
            time.sleep(min(self._pause_left, GLANCE_SECONDS))
            passed, looked = time.monotonic() - looked, time.monotonic()
            if not self._is_held:
                self._pause_left -= passed
        self._pause_left = None

    # The keys.

    def _await_choice(self) -> StepChoice:
        while not self._run.is_stopped():
            with suppress(Empty):
                if (key := self._keys.get(timeout=GLANCE_SECONDS)) == END:
                    self._keys.put(END)
                    raise InterruptExecution("--step waits for a key before each step, but standard input was closed")
                if key in _CHOICES:
                    self._runs_on = key == "c"
                    return _CHOICES[key]
                self._act_on(key)
        return StepChoice.GO

    def _press(self, key: str) -> None:
        """Handle a key. One that comes early from a terminal is dropped, and one from a pipe waits for its turn."""
        is_its_turn = self._is_person or self._keys.empty()
        if key != END and is_its_turn and self._act_on(key):
            return
        if key == END or self._upcoming or not self._is_person:
            self._keys.put(key)

    def _act_on(self, key: str) -> bool:
        """Act on a key that works at any time, and return False for any other."""
        if key in _LIFTING:
            self._lift(key)
        elif key == "p" and not self._is_held:
            self._is_held, self._runs_on = not self._upcoming, False
        elif self._is_held and key in ("p", "c", ENTER):
            self._is_held, self._runs_on = False, key == "c"
        elif key == "s" and self._pause_left is not None:
            self._pause_left = 0
        else:
            return False
        return True

    def _lift(self, key: str) -> None:
        faults = self._run.in_force()
        if chosen := faults if key == "l" else faults[int(key) - 1 : int(key)]:
            log.warning("Ending %s.", "all faults" if key == "l" else f"this fault: {chosen[0].plan.summary}")
            self._run.lift_and_go_on(chosen)
            log.info(
                "%s",
                " ".join(line for fault in chosen for line in fault.stop()) or "Ended, and nothing was left behind.",
            )

    # The view.

    def _footer(self) -> list[str]:
        if not self._has_keys:
            return [_STOP]
        keys = "p: pause"
        if self._upcoming:
            keys = _AT_A_CHOICE
        elif self._is_held:
            keys = "PAUSED. Enter: go on · c: run all the rest"
        elif (left := self._pause_left) is not None:
            keys = f"Waiting for {units.format_seconds(round(max(left, 0)))}. s: cut it short · p: pause"
        return ["", keys, f"{_LIFT} · {_STOP}"]

    def _draw(self) -> RenderableType:
        if not (supervisor := Supervisor.of(run := self._run)):
            return Text()
        screen = Screen(
            overview=supervisor.recording.timeline,
            served=run.served(),
            footer=self._footer(),
            act=run.progress.act,
            step=f"{run.progress.step} (done)" if self._upcoming and run.progress.step else run.progress.step,
            upcoming=self._upcoming,
            faults=[InForce(f.plan.summary, f.result["hits"], f.seconds_left) for f in run.in_force()],
        )
        return Constrain(screen.draw(console.height - _LINES_OF_LOG), console.width - _ECHO)


class InjectPacing(Facilitator):
    """Holds the one fault of `inject` until it ends, or until Ctrl-C."""

    def __init__(self) -> None:
        super().__init__(stepping=False)
        self.is_interactive = self.asks_after_last_step = True

    def choose(self, upcoming: str | None) -> StepChoice:
        run = self._run
        try:
            if upcoming is None:
                for fault in run.in_force():
                    say(f"    The fault is active, under the name {fault.result['name']}. Ctrl-C ends it.", "dim")
                Pacing.pause(self, float("inf"), lambda: run.is_stopped() or not run.in_force())
        except KeyboardInterrupt:
            log.warning("Ending the fault.")
        run.lift_and_go_on(run.faults)
        return StepChoice.GO
